//! A namespace that opens on the fixture of format 1, with one of its files replaced.

use std::fs;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use super::client::block_on;
use super::{batch, served};
use crate::log::simulated::Simulated;
use crate::namespace::{DEFAULT_NAME, Disk, Isolation, Namespace};

const MENDS_CHECKSUMS: u8 = 1;
/// So that everything is read again.
const HAS_ONLY_BATCHES: u8 = 2;

fn logs() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("proto-tests/fixtures/format-1/namespaces/default/logs")
}

/// Each with its path below the logs' directory.
static FILES: LazyLock<Vec<(PathBuf, Vec<u8>)>> = LazyLock::new(|| {
    let list = |dir: PathBuf| fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path());
    let read = |path: PathBuf| (path.strip_prefix(logs()).unwrap().to_owned(), fs::read(path).unwrap());
    let mut files: Vec<_> = list(logs()).flat_map(list).map(read).collect();
    files.sort();
    files
});

thread_local! {
    /// With all files, and with only the batches.
    static DISKS: [Simulated; 2] = [false, true].map(|has_only_batches| {
        let system = Simulated::new(0);
        let files = FILES.iter().filter(|(path, _)| !has_only_batches || is_log(path));
        files.for_each(|(path, sound)| write(&served::disk(system.clone()), path, sound));
        system
    });
}

fn write(disk: &Disk, path: &Path, content: &[u8]) {
    let written = disk.files.call(&disk.dir.logs_of(DEFAULT_NAME).join(path), |system, path| {
        system.create_dir(path.parent().unwrap())?;
        system.create(path)?.write_at(content, 0)
    });
    written.unwrap();
}

/// The first byte chooses the file, the second has the flags above, and the rest is the file's content.
pub fn run(input: &[u8]) {
    let [choice, flags, content @ ..] = input else { return };
    let mut content = content.to_vec();
    if flags & MENDS_CHECKSUMS != 0 {
        batch::mend_checksums(&mut content);
    }
    let disk = served::disk(DISKS.with(|disks| disks[usize::from(flags & HAS_ONLY_BATCHES != 0)].after_kill()));
    write(&disk, &FILES[usize::from(*choice) % FILES.len()].0, &content);
    let Ok(namespace) = Namespace::open(DEFAULT_NAME, &served::settings(served::CHOICES - 1), disk) else { return };
    block_on(async {
        for topic in namespace.topics() {
            for partition in 0..topic.partition_count().min(4) {
                let go_on = ControlFlow::<()>::Continue(());
                let _ = namespace.visit_records((&topic, partition), 0, Isolation::Committed, |_| go_on);
            }
        }
        if served::age(&namespace, input).await {
            namespace.stop();
            // Damage may well fail the last flush.
            let _ = namespace.run().await;
        }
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
