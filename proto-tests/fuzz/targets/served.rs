//! A namespace that lives for one input, so that a failure needs no other. Its disk is in memory, and it has no ports of
//! its own and no background work, which would take longer than the input.

use std::net::{Ipv4Addr, TcpListener};
use std::sync::Arc;
use std::time::Duration;

use tempfile::TempDir;
use tokio::net::TcpStream;

use super::client::{Client, block_on};
use crate::log::simulated::Simulated;
use crate::log::{DataDir, FileCache};
use crate::metrics::Scrape;
use crate::namespace::{DEFAULT_NAME, Disk, Namespace, Namespaces};
use crate::{NamespaceSettings, Tier};

const HOUR: Duration = Duration::from_secs(3600);
pub const CHOICES: usize = 4;

thread_local! {
    static PORT: TcpListener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    /// Only its format file is real.
    static DIR: (Arc<DataDir>, TempDir) = {
        let root = TempDir::new().unwrap();
        (Arc::new(DataDir::open(root.path()).unwrap()), root)
    };
}

pub fn disk(system: Simulated) -> Disk {
    Disk {
        dir: DIR.with(|(dir, _)| dir.clone()),
        files: FileCache::on(system, 64),
        fsync: false,
        serves_arrivals: true,
    }
}

/// An input's first byte chooses among these. The last has ACLs.
pub fn settings(choice: usize) -> NamespaceSettings {
    let tier = [None, Some(Tier::Standard), Some(Tier::Premium), None][choice % CHOICES];
    let mut settings = NamespaceSettings { tier, topic: Some(vec!["hub:2".parse().unwrap()]), ..Default::default() };
    settings.access.acls = Some(choice % CHOICES == 3);
    settings
}

/// `talk` gets all of the input but its first byte.
pub fn serve(input: &[u8], talk: impl AsyncFnOnce(&Arc<Namespaces>, &[u8])) {
    let Some((&choice, rest)) = input.split_first() else { return };
    let namespace = Namespace::open(DEFAULT_NAME, &settings(choice.into()), disk(Simulated::new(0))).unwrap();
    block_on(async {
        talk(&Arc::new(Namespaces::new(namespace.clone())), rest).await;
        let has_aged = age(&namespace, input).await;
        namespace.clients.stop().await;
        if has_aged {
            namespace.stop();
            namespace.run().await.unwrap();
        }
    });
}

/// Has `serve` take the other end as one of the namespace's clients.
pub fn connect<Task>(namespace: &Namespace, serve: impl FnOnce(TcpStream) -> Task) -> Client
where
    Task: Future<Output = ()> + Send + 'static,
{
    PORT.with(|port| {
        let (client, (stream, _)) = (Client::connect(port.local_addr().unwrap()), port.accept().unwrap());
        stream.set_nonblocking(true).and(stream.set_nodelay(true)).unwrap();
        namespace.clients.spawn(serve(TcpStream::from_std(stream).unwrap()));
        client
    })
}

/// Lets the metrics, every timer and the chores meet the state that an input has left. As that takes longer than the
/// input, only one in eight gets it, by its checksum. Returns whether this one did.
pub async fn age(namespace: &Arc<Namespace>, input: &[u8]) -> bool {
    let is_chosen = crc_fast::crc32_iscsi(input).is_multiple_of(8);
    if is_chosen {
        namespace.report(&mut Scrape::default(), &["localhost:9092".parse().unwrap()]);
        for step in [HOUR / 60, HOUR, 8 * 24 * HOUR] {
            namespace.advance_clock(step).await;
        }
    }
    is_chosen
}
