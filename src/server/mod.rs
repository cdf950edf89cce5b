//! A running Penstock: settings in, listeners up, and an orderly stop.

mod amqp;
mod embedded;
mod host;
mod kafka;
mod listen;
mod process;
mod stored;

use std::io;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tracing::warn;

use crate::config::{ClientAuth, FileError, Protocol, ServerSettings, Settings};
use crate::http;
use crate::kafka::Listener;
use crate::log::{DataDir, DataDirError, FileCache};
use crate::namespace::{DEFAULT_NAME, Disk, Namespace, OpenError};
use crate::tasks::Tasks;
use crate::tls::TlsError;
pub use embedded::{Controls, Penstock, Waiting};
use host::Host;
use listen::{ListenError, Listening};
pub use process::{reserve_descriptors, runtime, tune_glibc};

const HTTP_PORT: u16 = 5300;
const DATA_DIR: &str = "penstock-data";

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("--data-dir and --ephemeral contradict each other; give only one")]
    Contradiction,
    #[error("{0}")]
    Flags(String),
    #[error("cannot start the broker's thread: {0}")]
    Runtime(io::Error),
    #[error(transparent)]
    Listen(#[from] ListenError),
    #[error("two listeners are named {0}; write --listener NAME=PROTOCOL://HOST:PORT with another name")]
    ListenerName(String),
    #[error("the brokers take consecutive ports, which must not pass 65535; choose a lower one or fewer --brokers")]
    BrokerPorts,
    #[error(transparent)]
    Tls(#[from] TlsError),
    #[error(transparent)]
    DataDir(#[from] DataDirError),
    #[error(transparent)]
    Namespace(#[from] OpenError),
    #[error("in the namespace {0}: {1}")]
    Named(String, Box<Self>),
    #[error("the default namespace takes its settings from the flags and the top of the file")]
    DefaultName,
    #[error("cannot use {}: {}", .0.display(), .1)]
    Stored(PathBuf, io::Error),
    #[error(transparent)]
    StoredSettings(#[from] FileError),
}

pub struct Server {
    /// That of `--kafka` first.
    listeners: Vec<Arc<Listener>>,
    http_address: SocketAddr,
    amqp_address: Option<SocketAddr>,
    amqps_address: Option<SocketAddr>,
    host: Arc<Host>,
    /// The listeners that belong to no namespace.
    tasks: Tasks,
}

impl Server {
    /// Recovers the data and starts serving on the current Tokio runtime. Clients can connect once this returns.
    pub fn start(settings: &Settings) -> Result<Self, StartError> {
        let given = &settings.server;
        let bound = kafka::bind(given, settings.namespace.broker_count())?;
        let http = Listening::on(given.http.as_ref().unwrap_or(&given.default_address(HTTP_PORT)), "http")?;
        let http_address = http.address;
        let [amqp, amqps] = amqp::bind(given)?;
        let disk = open_disk(given, amqp.is_some() || amqps.is_some())?;
        let host = Arc::new(Host::new(given, &settings.namespace, disk)?);
        let tls = amqps.is_some().then(|| host.tls()).transpose()?;
        host.start(&settings.namespaces, bound)?;

        let (tasks, listeners) = (Tasks::default(), host.listeners(DEFAULT_NAME));
        let amqp_address = amqp.map(|bound| bound.serve(&host.namespaces, None));
        let amqps_address = amqps.map(|bound| bound.serve(&host.namespaces, tls.as_ref()));
        warn_of_idle_security(settings, &listeners, &host.namespaces.default);
        let app = http::App {
            namespaces: host.namespaces.clone(),
            host: host.clone(),
            published: host.published.clone(),
            is_local: http_address.ip().is_loopback(),
        };
        tasks.spawn(http::serve(http.socket, app));
        Ok(Self { listeners, http_address, amqp_address, amqps_address, host, tasks })
    }

    pub fn kafka_address(&self) -> SocketAddr {
        self.listeners[0].address
    }

    /// The Kafka listeners by name, that of `--kafka` first.
    pub fn listeners(&self) -> impl Iterator<Item = (&str, SocketAddr)> {
        self.listeners.iter().map(|listener| (listener.name.as_str(), listener.address))
    }

    pub fn http_address(&self) -> SocketAddr {
        self.http_address
    }

    pub fn amqp_address(&self) -> Option<SocketAddr> {
        self.amqp_address
    }

    /// That of AMQP over TLS.
    pub fn amqps_address(&self) -> Option<SocketAddr> {
        self.amqps_address
    }

    #[cfg(any(test, fuzzing))]
    pub(crate) fn default_namespace(&self) -> &Arc<Namespace> {
        &self.host.namespaces.default
    }

    /// Stops accepting, closes the connections, and flushes everything to the disk.
    pub async fn stop(self) -> io::Result<()> {
        self.tasks.stop().await;
        self.host.stop().await
    }
}

/// Settings that look as if they protected the broker, and do not.
fn warn_of_idle_security(settings: &Settings, listeners: &[Arc<Listener>], namespace: &Namespace) {
    let any = |has: fn(Protocol) -> bool| listeners.iter().any(|listener| has(listener.protocol));
    let (access, tls) = (&settings.namespace.access, &settings.server.tls);
    if (tls.tls_cert.is_some() || tls.client_auth() != ClientAuth::None)
        && !any(Protocol::has_tls)
        && settings.server.amqps.is_none()
    {
        warn!("no Kafka listener has TLS; add --kafka-protocol SSL or SASL_SSL");
    }
    if access.acls == Some(true) && access.super_users().next().is_none() && namespace.config().allow_without_acl {
        warn!("there is no --super-user, so a resource without ACLs is open to everyone");
    }
}

fn open_disk(given: &ServerSettings, serves_arrivals: bool) -> Result<Disk, StartError> {
    let dir = match (given.ephemeral.unwrap_or_default(), &given.data_dir) {
        (true, Some(_)) => return Err(StartError::Contradiction),
        (true, None) => {
            tokio::task::spawn_blocking(DataDir::clear_abandoned);
            DataDir::ephemeral()?
        }
        (false, path) => DataDir::open(path.as_deref().unwrap_or(Path::new(DATA_DIR)))?,
    };
    Ok(Disk {
        dir: Arc::new(dir),
        files: FileCache::for_process(),
        fsync: given.fsync.unwrap_or_default(),
        serves_arrivals,
    })
}
