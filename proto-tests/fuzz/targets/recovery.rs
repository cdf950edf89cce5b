//! A start on the fixture of format 1, with one of its files replaced.

use std::fs;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use tempfile::TempDir;

use super::{batch, served};
use crate::Server;
use crate::namespace::Isolation;

/// Only logs, whose directories are named by ids. A namespace's settings could name a host or a file.
const LOGS: &str = "namespaces/default/logs";
const MENDS_CHECKSUMS: u8 = 1;
/// So that everything is read again.
const HAS_ONLY_BATCHES: u8 = 2;

fn fixture() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("proto-tests/fixtures/format-1")
}

/// Each with its path below the data directory.
static FILES: LazyLock<Vec<(PathBuf, Vec<u8>)>> = LazyLock::new(|| {
    let list = |dir: PathBuf| fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path());
    let read = |path: PathBuf| (path.strip_prefix(fixture()).unwrap().to_owned(), fs::read(path).unwrap());
    let mut files: Vec<_> = list(fixture().join(LOGS)).flat_map(list).map(read).collect();
    files.sort();
    files
});

/// The first byte chooses the file, the second has the flags above, and the rest is the file's content.
pub fn run(input: &[u8]) {
    let [choice, flags, content @ ..] = input else { return };
    let (dir, mut content) = (TempDir::new().unwrap(), content.to_vec());
    if flags & MENDS_CHECKSUMS != 0 {
        batch::mend_checksums(&mut content);
    }
    fs::write(dir.path().join("penstock.format"), "1\n").unwrap();
    for (at, (path, sound)) in FILES.iter().enumerate() {
        if flags & HAS_ONLY_BATCHES == 0 || is_log(path) {
            fs::create_dir_all(dir.path().join(path).parent().unwrap()).unwrap();
            fs::write(dir.path().join(path), if at == usize::from(*choice) { &content } else { sound }).unwrap();
        }
    }
    let mut settings = served::settings();
    (settings.server.ephemeral, settings.server.data_dir) = (None, Some(dir.path().to_owned()));
    settings.namespace.access.acls = Some(true);
    served::block_on(async {
        let Ok(server) = Server::start(&settings) else { return };
        let namespace = server.default_namespace();
        for topic in namespace.topics() {
            for partition in 0..topic.partition_count().min(4) {
                let go_on = ControlFlow::<()>::Continue(());
                let _ = namespace.visit_records((&topic, partition), 0, Isolation::Committed, |_| go_on);
            }
        }
        // Damage may well fail the last flush.
        let _ = served::wind_up(server).await;
    });
}

fn is_log(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "log")
}

pub fn seeds() -> Vec<Vec<u8>> {
    let variants = |(choice, (path, content)): (u8, &(PathBuf, Vec<u8>))| {
        let flags = if is_log(path) { vec![MENDS_CHECKSUMS, MENDS_CHECKSUMS | HAS_ONLY_BATCHES] } else { vec![0] };
        flags.into_iter().map(|flags| [&[choice, flags], &content[..]].concat()).collect::<Vec<_>>()
    };
    (0..).zip(&*FILES).flat_map(variants).collect()
}
