//! A private broker inside a test's process. It has a thread and a runtime of its own, so it serves whatever the test
//! does with its thread, and dropping that runtime is sure to end every task.

mod controls;
mod failures;
#[cfg(test)]
mod tests;
mod waiting;

use std::net::SocketAddr;
use std::ops::Deref;
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};

use clap::{Args, Command, FromArgMatches};
use tokio::runtime::Handle;
use tokio::sync::oneshot;

use super::host::Host;
use super::{Server, StartError, process};
use crate::config::{NamespaceSpec, Settings};
use crate::control::{ControlError, Outcome};
use crate::http::Host as _;
pub use controls::Controls;
pub use waiting::Waiting;

/// A Penstock for one test, on free ports and throw-away files. It has the [`Controls`] of its default namespace as
/// methods. Dropping it closes its ports, ends its threads and deletes its files.
///
/// ```
/// let penstock = penstock::Penstock::with_flags(&["--topic", "orders:3"])?;
/// penstock.seed("orders", r#"{"key": "ada", "value": {"total": 7}}"#)?;
/// println!("give clients {}", penstock.bootstrap_servers());
/// assert_eq!(penstock.wait_for_records("orders", 1).blocking()?.records, 1);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Penstock {
    // Declared before the thread, so that nothing here keeps the files once that has ended.
    running: Running,
    _thread: Thread,
}

struct Running {
    default: Controls,
    host: Arc<Host>,
    http_address: SocketAddr,
    amqp_address: Option<SocketAddr>,
    /// Dropping it stops the broker.
    _alive: oneshot::Sender<()>,
}

struct Thread(Option<JoinHandle<()>>);

impl Drop for Thread {
    fn drop(&mut self) {
        // A panic there has been printed, and a second one here could abort the test.
        let _ = self.0.take().map(JoinHandle::join);
    }
}

impl Penstock {
    pub fn start() -> Result<Self, StartError> {
        Self::with_settings(Settings::default())
    }

    /// With flags of the `penstock` command, other than `--config`. No `PENSTOCK_*` variable is read.
    pub fn with_flags(flags: &[&str]) -> Result<Self, StartError> {
        Self::with_settings(parse(flags).map_err(StartError::Flags)?)
    }

    /// Where the settings give no address or data directory, it takes a free port or throw-away files.
    pub fn with_settings(mut settings: Settings) -> Result<Self, StartError> {
        let server = &mut settings.server;
        let any_port = server.default_address(0);
        server.kafka.get_or_insert_with(|| any_port.clone());
        server.http.get_or_insert(any_port);
        server.ephemeral.get_or_insert(server.data_dir.is_none());

        let (started, start) = mpsc::sync_channel(1);
        let thread = thread::Builder::new().name("penstock".to_owned()).spawn(move || {
            if let Err(error) = serve(&settings, &started) {
                let _ = started.send(Err(error));
            }
        });
        let _thread = Thread(Some(thread.map_err(StartError::Runtime)?));
        Ok(Self { running: start.recv().expect("the broker's thread panicked")?, _thread })
    }

    /// Where `/metrics` and the control API are.
    pub fn http_address(&self) -> SocketAddr {
        self.running.http_address
    }

    /// With `--amqp 127.0.0.1:0`, where the Azure SDKs connect.
    pub fn amqp_address(&self) -> Option<SocketAddr> {
        self.running.amqp_address
    }

    /// A namespace with a Kafka port of its own. The flags are those of a namespace, such as `--topic` and `--tier`.
    pub fn add_namespace(&self, name: &str, flags: &[&str]) -> Outcome<Controls> {
        let spec = NamespaceSpec { settings: parse(flags).map_err(ControlError::Invalid)?, ..NamespaceSpec::default() };
        let (parsed, host) = (name.parse().map_err(|cause| ControlError::invalid("name", cause))?, self.host());
        self.call(async |_| finish(host.add(parsed, spec)).await.map(drop))?;
        self.namespace(name).ok_or(ControlError::Stopped)
    }

    pub fn namespace(&self, name: &str) -> Option<Controls> {
        Controls::of(&self.running.host, name, self.running.default.runtime.clone())
    }

    /// With its connections, its port and all its data.
    pub fn remove_namespace(&self, name: &str) -> Outcome<()> {
        let unknown = || ControlError::NotFound(format!("there is no namespace {name:?}"));
        let (namespace, host) = (self.running.host.namespaces.get(name).ok_or_else(unknown)?, self.host());
        self.call(async |_| finish(host.remove(namespace)).await)
    }

    fn host(&self) -> Arc<Host> {
        self.running.host.clone()
    }
}

impl Deref for Penstock {
    type Target = Controls;

    fn deref(&self) -> &Controls {
        &self.running.default
    }
}

fn serve(settings: &Settings, started: &mpsc::SyncSender<Result<Running, StartError>>) -> Result<(), StartError> {
    process::runtime(&settings.server).map_err(StartError::Runtime)?.block_on(async {
        let (server, (_alive, dropped)) = (Server::start(settings)?, oneshot::channel());
        let (host, http_address, amqp_address) = (server.host.clone(), server.http_address, server.amqp_address);
        let default = Controls::of(&host, &host.namespaces.default.name, Handle::current()).expect("it is running");
        let _ = started.send(Ok(Running { default, host, http_address, amqp_address, _alive }));
        let _ = dropped.await;
        // A failure has been logged, and nobody is left to tell.
        let _ = server.stop().await;
        Ok(())
    })
}

fn parse<Parsed: Args + FromArgMatches>(flags: &[&str]) -> Result<Parsed, String> {
    let command = Parsed::augment_args(Command::new("penstock").no_binary_name(true)).mut_args(|flag| flag.env(None));
    let parsed = command.try_get_matches_from(flags).and_then(|matches| Parsed::from_arg_matches(&matches));
    parsed.map_err(|error| error.to_string())
}

async fn finish<T>(change: tokio::task::JoinHandle<Outcome<T>>) -> Outcome<T> {
    change.await.or(Err(ControlError::Stopped))?
}
