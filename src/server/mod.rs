//! A running Penstock: settings in, listeners up, and an orderly stop.

mod listen;

use std::io;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;

use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::config::{HostPort, ServerSettings, Settings};
use crate::log::{DataDir, DataDirError, FileCache};
use crate::namespace::{self, Disk, Namespace, OpenError};
use crate::{http, kafka};
use listen::{ListenError, Listening};

const KAFKA_PORT: u16 = 9092;
const HTTP_PORT: u16 = 5300;
const DATA_DIR: &str = "penstock-data";

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("--data-dir and --ephemeral contradict each other; give only one")]
    Contradiction,
    #[error(transparent)]
    Listen(#[from] ListenError),
    #[error(transparent)]
    DataDir(#[from] DataDirError),
    #[error(transparent)]
    Namespace(#[from] OpenError),
}

pub struct Server {
    kafka_address: SocketAddr,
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
        let loopback = |port| HostPort { host: "127.0.0.1".to_owned(), port };
        let kafka = Listening::on(given.kafka.as_ref().unwrap_or(&loopback(KAFKA_PORT)), "kafka")?;
        let twin = given.kafka.is_none().then(|| kafka.ipv6_twin()).flatten();
        let http = Listening::on(given.http.as_ref().unwrap_or(&loopback(HTTP_PORT)), "http")?;
        let (kafka_address, http_address) = (kafka.address, http.address);
        let namespace = Namespace::open(namespace::DEFAULT_NAME, &settings.namespace, open_disk(given)?)?;

        let tasks = Tasks::default();
        let listener = Arc::new(kafka::Listener { advertise: given.advertise.clone() });
        for listening in [kafka].into_iter().chain(twin) {
            let (connections, namespace, listener) = (tasks.clone(), namespace.clone(), listener.clone());
            tasks.spawn(listening.accept_all(move |stream| {
                connections.spawn(kafka::serve(stream, namespace.clone(), listener.clone()))
            }));
        }
        let app = http::App {
            namespace: namespace.clone(),
            kafka: given.advertise.clone().unwrap_or(kafka_address.into()),
            is_local: http_address.ip().is_loopback(),
        };
        let stopping = tasks.stopping.clone().cancelled_owned();
        tasks.spawn(async move { axum::serve(http.socket, http::router(app)).with_graceful_shutdown(stopping).await });
        Ok(Self { kafka_address, http_address, background: tokio::spawn(namespace.clone().run()), namespace, tasks })
    }

    pub fn kafka_address(&self) -> SocketAddr {
        self.kafka_address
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
