//! A bug costs the request or the step that meets it, and nothing else.

use std::io;
use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tracing::Dispatch;

use super::*;
use crate::{Server, Settings};

const SESSION: Duration = Duration::from_secs(10);

/// A log with a bug. A rebalance is logged from deep within a join or a timer, under the lock of its group.
struct PanicsOnBadGroup;

impl io::Write for PanicsOnBadGroup {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        // After a panic `tracing` keeps the line, and puts the next one behind it.
        let latest = String::from_utf8_lossy(line).lines().last().unwrap_or_default().to_owned();
        assert!(!latest.contains("\"bad\""), "a bug");
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn plant_bug() -> impl Sized {
    // While there is only one subscriber, `tracing` lets any other test's thread switch a line off for good.
    let second = Dispatch::new(tracing_subscriber::fmt().with_writer(io::sink).finish());
    (second, tracing::subscriber::set_default(tracing_subscriber::fmt().with_writer(|| PanicsOnBadGroup).finish()))
}

fn start() -> Server {
    let (mut settings, any_port) = (Settings::default(), "127.0.0.1:0".parse().ok());
    (settings.server.kafka, settings.server.http, settings.server.ephemeral) = (any_port.clone(), any_port, Some(true));
    Server::start(&settings).unwrap()
}

/// Sends a JoinGroup v0, and returns whether it was answered.
async fn join(stream: &mut TcpStream, group: &[u8; 3]) -> bool {
    let (header, timeout) = (b"\0\x0b\0\0\0\0\0\x01\0\0", (SESSION.as_millis() as u32).to_be_bytes());
    let request = [&header[..], b"\0\x03", group, &timeout, b"\0\0\0\x01t\0\0\0\x01\0\x01p\0\0\0\0"].concat();
    stream.write_all(&[&(request.len() as u32).to_be_bytes(), &request[..]].concat()).await.unwrap();
    stream.read(&mut [0; 1024]).await.is_ok_and(|received| received > 0)
}

async fn until_gone(namespace: &Namespace, group: &str) {
    let wait = async {
        while namespace.inspect_group(group, |group| group.summary().members > 0) == Some(true) {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), wait).await.expect("the timer fires");
}

#[tokio::test]
async fn a_handler_that_panics_costs_only_its_connection() {
    let (server, _bug) = (start(), plant_bug());
    let connect = async || TcpStream::connect(server.kafka_address()).await.unwrap();
    let (mut offender, mut bystander) = (connect().await, connect().await);
    assert!(!join(&mut offender, b"bad").await);
    assert!(join(&mut bystander, b"app").await);

    let namespace = server.default_namespace();
    assert!(namespace.inspect_group("bad", |_| ()).is_some(), "its lock is free");
    assert_eq!(namespace.metrics.connections.get(), 1);
    server.stop().await.unwrap();
}

#[tokio::test]
async fn timers_go_on_after_one_has_panicked() {
    let server = start();
    let (namespace, mut client) =
        (server.default_namespace(), TcpStream::connect(server.kafka_address()).await.unwrap());
    assert!(join(&mut client, b"bad").await && join(&mut client, b"app").await);

    let _bug = plant_bug();
    namespace.clock.advance(2 * SESSION);
    until_gone(namespace, "app").await;
    assert!(join(&mut client, b"new").await);
    namespace.clock.advance(2 * SESSION);
    until_gone(namespace, "new").await;
    server.stop().await.unwrap();
}

#[tokio::test]
async fn a_chore_that_panics_comes_round_again() {
    static RUNS: AtomicUsize = AtomicUsize::new(0);
    let Fixture { namespace, .. } = &Fixture::new();
    let chores = namespace.every(|_| SESSION, |_| panic!("a bug in run {}", RUNS.fetch_add(1, Ordering::Relaxed)));
    let three_runs = async {
        while RUNS.load(Ordering::Relaxed) < 3 {
            namespace.clock.advance(SESSION);
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    };
    tokio::select! {
        () = chores => unreachable!(),
        () = three_runs => {}
    }
}
