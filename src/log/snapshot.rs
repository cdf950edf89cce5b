//! A file of batches beside a log, in which the log's owner keeps what it would otherwise replay the log for.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use super::files::LazyFile;
use super::scan::BatchReader;
use super::{FileCache, Log};
use crate::record::Batch;

const SNAPSHOT: &str = "snapshot";
const NEXT_SNAPSHOT: &str = "snapshot.next";

pub struct Snapshot {
    dir: PathBuf,
    files: Arc<FileCache>,
}

impl Log {
    pub fn snapshot(&self) -> Snapshot {
        Snapshot { dir: self.dir.clone(), files: self.files.clone() }
    }
}

impl Snapshot {
    /// Shows `visit` the batches up to the first that is damaged.
    pub fn read(&self, mut visit: impl FnMut(&Batch) -> io::Result<()>) -> io::Result<()> {
        let file = LazyFile::at(self.dir.join(SNAPSHOT), &self.files);
        let mut reader = BatchReader::new(&file, 0, file.size()?)?;
        std::iter::from_fn(|| reader.next().transpose()).try_for_each(|batch| visit(&batch?))
    }

    /// Replaces the file with the batches that `fill` adds, if it succeeds.
    pub fn write(
        &self,
        fill: impl FnOnce(&mut dyn FnMut(&Batch) -> io::Result<()>) -> io::Result<()>,
    ) -> io::Result<()> {
        let (next, mut size) = (LazyFile::at(self.dir.join(NEXT_SNAPSHOT), &self.files), 0);
        let mut add = |batch: &Batch| next.write_at(&batch.bytes, size).map(|()| size += batch.bytes.len() as u64);
        let written = next.create().and_then(|()| fill(&mut add)).and_then(|()| next.try_sync());
        written.inspect_err(|_| drop(self.files.remove(&next.path)))?;
        self.files.call(&next.path, |system, next| system.rename(next, &self.dir.join(SNAPSHOT)))
    }

    pub fn remove(&self) -> io::Result<()> {
        self.files.remove(&self.dir.join(SNAPSHOT))
    }
}
