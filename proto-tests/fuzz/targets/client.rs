//! A connection to a server on the same runtime. It waits for that to fall idle, and never for a time.

use std::net::SocketAddr;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::runtime::{Builder, Runtime};
use tokio::task::{spawn_blocking, yield_now};

/// More than any request goes back and forth between the runtime's thread and the blocking one.
const HAND_OVERS: usize = 6;
/// Enough for bytes to reach the server and its answer to come back.
const TURNS: usize = 4;

thread_local! {
    static RUNTIME: Runtime = Builder::new_current_thread().max_blocking_threads(1).enable_all().build().unwrap();
}

pub fn block_on<T>(work: impl Future<Output = T>) -> T {
    RUNTIME.with(|runtime| runtime.block_on(work))
}

/// Gives `work` up once the server has done all that it can without time passing.
async fn until_idle(work: impl Future) {
    let idle = async {
        for _ in 0..HAND_OVERS {
            for _ in 0..TURNS {
                yield_now().await;
            }
            // The only blocking thread gets to this after all earlier work.
            spawn_blocking(|| ()).await.unwrap();
        }
    };
    tokio::select! {
        biased;
        _ = work => {}
        () = idle => {}
    }
}

pub struct Client(TcpStream);

impl Client {
    pub fn connect(address: SocketAddr) -> Self {
        let stream = std::net::TcpStream::connect(address).unwrap();
        let stream = stream.set_nonblocking(true).and_then(|()| TcpStream::from_std(stream)).unwrap();
        // Thousands of closed connections a second would otherwise use up the ports.
        stream.set_zero_linger().and(stream.set_nodelay(true)).unwrap();
        Self(stream)
    }

    /// Returns what has arrived once there is an answer, the connection has ended or the server is idle.
    pub async fn ask(&mut self, request: &[u8]) -> Vec<u8> {
        let mut answer = Vec::with_capacity(16 << 10);
        until_idle(async { self.0.write_all(request).await.and(self.0.read_buf(&mut answer).await) }).await;
        answer
    }

    /// The same, but it reads on after the first bytes.
    pub async fn ask_until_closed(mut self, request: &[u8]) -> Vec<u8> {
        let mut answer = Vec::new();
        until_idle(async { self.0.write_all(request).await.and(self.0.read_to_end(&mut answer).await) }).await;
        answer
    }

    /// Sends all of `requests`, and then reads until the server is done with them.
    pub async fn tell(mut self, requests: &[u8]) {
        let _ = self.0.write_all(requests).await.and(self.0.shutdown().await);
        let _ = self.0.read_to_end(&mut Vec::new()).await;
    }
}
