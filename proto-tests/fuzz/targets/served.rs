//! A whole server that lives for one input, on loopback, with notifications off.

use std::net::SocketAddr;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::runtime::{Builder, Runtime};
use tokio::time::timeout;

use crate::metrics::Scrape;
use crate::{Server, Settings, Tier};

/// How long a client listens for an answer that may never come.
const PATIENCE: Duration = Duration::from_millis(2);
const DAY: Duration = Duration::from_secs(24 * 3600);

thread_local! {
    static RUNTIME: Runtime = Builder::new_current_thread().enable_all().build().unwrap();
}

pub fn block_on<T>(work: impl Future<Output = T>) -> T {
    RUNTIME.with(|runtime| runtime.block_on(work))
}

pub fn settings() -> Settings {
    let (mut settings, any_port) = (Settings::default(), "127.0.0.1:0".parse().ok());
    let server = &mut settings.server;
    (server.kafka, server.http, server.amqp) = (any_port.clone(), any_port.clone(), any_port);
    (server.ephemeral, server.optional_login) = (Some(true), Some(true));
    settings.namespace.topic = Some(vec!["hub:2".parse().unwrap()]);
    settings
}

/// The input's first byte chooses the server's settings, and `talk` gets the rest.
pub fn serve(input: &[u8], talk: impl AsyncFnOnce(&Server, &[u8])) {
    let Some((choice, rest)) = input.split_first() else { return };
    let mut settings = settings();
    settings.namespace.tier = [None, Some(Tier::Standard), Some(Tier::Premium), None][usize::from(choice & 3)];
    settings.namespace.access.acls = Some(choice & 3 == 3);
    block_on(async {
        let server = Server::start(&settings).unwrap();
        talk(&server, rest).await;
        wind_up(server).await.unwrap();
    });
}

/// Lets the metrics and every timer meet the state that the input has left.
pub async fn wind_up(server: Server) -> std::io::Result<()> {
    let namespace = server.default_namespace();
    namespace.report(&mut Scrape::default(), &[server.kafka_address().into()]);
    for step in [Duration::from_secs(60), Duration::from_secs(3600), 8 * DAY] {
        namespace.clock.advance(step);
        namespace.fire_timers();
        tokio::task::yield_now().await;
    }
    server.stop().await
}

pub struct Client(TcpStream);

impl Client {
    pub async fn connect(address: SocketAddr) -> Self {
        let stream = TcpStream::connect(address).await.unwrap();
        // Thousands of closed connections a second would otherwise use up the ports.
        stream.set_zero_linger().and(stream.set_nodelay(true)).unwrap();
        Self(stream)
    }

    /// Returns what has arrived once there is an answer, the connection has ended or the wait is over.
    pub async fn ask(&mut self, request: &[u8]) -> Vec<u8> {
        let mut answer = Vec::with_capacity(16 << 10);
        let exchange = async { self.0.write_all(request).await.and(self.0.read_buf(&mut answer).await) };
        let _ = timeout(PATIENCE, exchange).await;
        answer
    }

    /// For a request that may be held: the wait ends in any case.
    pub async fn ask_until_closed(mut self, request: &[u8]) {
        let exchange = async { self.0.write_all(request).await.and(self.0.read_to_end(&mut Vec::new()).await) };
        let _ = timeout(50 * PATIENCE, exchange).await;
    }

    /// Sends all of `requests`, and then reads until the server is done with them.
    pub async fn tell(mut self, requests: &[u8]) {
        let _ = self.0.write_all(requests).await.and(self.0.shutdown().await);
        let _ = self.0.read_to_end(&mut Vec::new()).await;
    }
}
