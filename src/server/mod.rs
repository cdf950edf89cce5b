//! A running Penstock: settings in, listeners up, and an orderly stop.

mod kafka;
mod listen;

use std::io;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;

use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tracing::warn;

use crate::config::{ClientAuth, HostPort, Protocol, ServerSettings, Settings};
use crate::http;
use crate::kafka::Listener;
use crate::log::{DataDir, DataDirError, FileCache};
use crate::namespace::{self, Disk, Namespace, OpenError};
use crate::published::Arrival;
use crate::tls::{Tls, TlsError};
use listen::{ListenError, Listening};

const HTTP_PORT: u16 = 5300;
const DATA_DIR: &str = "penstock-data";

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("--data-dir and --ephemeral contradict each other; give only one")]
    Contradiction,
    #[error(transparent)]
    Listen(#[from] ListenError),
    #[error("two listeners are named {0}; write --listener NAME=PROTOCOL://HOST:PORT with another name")]
    ListenerName(String),
    #[error(transparent)]
    Tls(#[from] TlsError),
    #[error(transparent)]
    DataDir(#[from] DataDirError),
    #[error(transparent)]
    Namespace(#[from] OpenError),
}

pub struct Server {
    /// That of `--kafka` first.
    listeners: Vec<Arc<Listener>>,
    http_address: SocketAddr,
    namespace: Arc<Namespace>,
    background: JoinHandle<io::Result<()>>,
    tasks: Tasks,
}

/// The listeners and their connections.
#[derive(Clone, Default)]
struct Tasks {
    tracker: TaskTracker,
    stopping: CancellationToken,
}

impl Tasks {
    fn spawn(&self, task: impl Future<Output: Send> + Send + 'static) {
        self.tracker.spawn(self.stopping.child_token().run_until_cancelled_owned(task));
    }
}

impl Server {
    /// Recovers the data and starts serving on the current Tokio runtime. Clients can connect once this returns.
    pub fn start(settings: &Settings) -> Result<Self, StartError> {
        let given = &settings.server;
        let bound = kafka::bind(given)?;
        let http = Listening::on(given.http.as_ref().unwrap_or(&given.default_address(HTTP_PORT)), "http")?;
        let http_address = http.address;
        let disk = open_disk(given)?;
        let needs_tls = bound.iter().any(|listener| listener.spec.protocol.has_tls());
        let tls = needs_tls.then(|| Tls::open(&given.tls, &disk.dir.tls()).map(Arc::new)).transpose()?;
        let namespace = Namespace::open(namespace::DEFAULT_NAME, &settings.namespace, disk)?;

        let (tasks, published) = (Tasks::default(), Arc::default());
        let listeners: Vec<_> =
            bound.into_iter().map(|bound| bound.serve(&namespace, tls.as_ref(), &published, &tasks)).collect();
        warn_of_idle_security(settings, &listeners, &namespace);
        let app = http::App {
            namespace: namespace.clone(),
            kafka: listeners[0].advertised(Arrival::direct(listeners[0].address.ip())),
            published,
            is_local: http_address.ip().is_loopback(),
            authority: tls.and_then(|tls| tls.authority_pem().map(str::to_owned)),
        };
        let stopping = tasks.stopping.clone().cancelled_owned();
        tasks.spawn(async move { axum::serve(http.socket, http::router(app)).with_graceful_shutdown(stopping).await });
        Ok(Self { listeners, http_address, background: tokio::spawn(namespace.clone().run()), namespace, tasks })
    }

    pub fn kafka_address(&self) -> SocketAddr {
        self.listeners[0].address
    }

    /// The Kafka listeners by name, that of `--kafka` first.
    pub fn listeners(&self) -> impl Iterator<Item = (&str, SocketAddr)> {
        self.listeners.iter().map(|listener| (listener.name.as_str(), listener.address))
    }

    /// Changes the address that a listener gives to its clients. Returns whether there is such a listener.
    pub fn advertise(&self, listener: &str, address: HostPort) -> bool {
        let named = self.listeners.iter().find(|known| known.name.eq_ignore_ascii_case(listener));
        named.map(|listener| listener.advertise(address)).is_some()
    }

    pub fn http_address(&self) -> SocketAddr {
        self.http_address
    }

    /// Stops accepting, closes the connections, and flushes everything to the disk.
    pub async fn stop(self) -> io::Result<()> {
        self.tasks.stopping.cancel();
        self.tasks.tracker.close();
        self.tasks.tracker.wait().await;
        self.namespace.stop();
        self.background.await?
    }
}

/// Settings that look as if they protected the broker, and do not.
fn warn_of_idle_security(settings: &Settings, listeners: &[Arc<Listener>], namespace: &Namespace) {
    let any = |has: fn(Protocol) -> bool| listeners.iter().any(|listener| has(listener.protocol));
    let (access, tls) = (&settings.namespace.access, &settings.server.tls);
    if access.user.is_some() && !any(Protocol::has_sasl) {
        warn!("no Kafka listener asks for a login; add --kafka-protocol SASL_PLAINTEXT or SASL_SSL");
    }
    if (tls.tls_cert.is_some() || tls.client_auth() != ClientAuth::None) && !any(Protocol::has_tls) {
        warn!("no Kafka listener has TLS; add --kafka-protocol SSL or SASL_SSL");
    }
    if access.acls == Some(true) && access.super_users().next().is_none() && namespace.config().allow_without_acl {
        warn!("there is no --super-user, so a resource without ACLs is open to everyone");
    }
}

fn open_disk(given: &ServerSettings) -> Result<Disk, StartError> {
    let dir = match (given.ephemeral.unwrap_or_default(), &given.data_dir) {
        (true, Some(_)) => return Err(StartError::Contradiction),
        (true, None) => {
            tokio::task::spawn_blocking(DataDir::clear_abandoned);
            DataDir::ephemeral()?
        }
        (false, path) => DataDir::open(path.as_deref().unwrap_or(Path::new(DATA_DIR)))?,
    };
    Ok(Disk { dir: Arc::new(dir), files: FileCache::for_process(), fsync: given.fsync.unwrap_or_default() })
}
