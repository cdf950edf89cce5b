//! The log of one partition: a directory of segments, each a file of batches with an index.
//!
//! Offsets only rise. A batch is visible to readers, and may be acknowledged, once the operating
//! system has it; [`Log::flush`] moves the recovery point, below which a restart reads nothing.
//! A log has no files until its first write.

mod append;
mod arrival;
mod compaction;
mod data_dir;
mod files;
mod flush;
mod index;
mod read;
mod recovery;
mod retention;
mod segment;

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

pub use append::AppendError;
pub use arrival::Arrival;
pub use data_dir::{DataDir, DataDirError};
pub use files::{FileCache, FileRange};
pub use flush::Flush;
pub use read::{Found, ReadLimit, Slice};

use crate::producer::Producers;
use segment::Segment;

pub struct Log {
    /// What new batches are stamped with.
    pub leader_epoch: i32,
    dir: PathBuf,
    files: Arc<FileCache>,
    /// Oldest first. Only the last is written to.
    segments: Vec<Segment>,
    start_offset: i64,
    producers: Producers,
    recovery_point: i64,
    /// Compaction has seen every key below this offset.
    compacted_to: i64,
    /// When the first of the tombstones and markers that compaction has kept may go.
    next_horizon_ms: Option<i64>,
    /// Files were created since the directory was last flushed.
    has_new_files: bool,
}

impl Log {
    pub fn empty(dir: PathBuf, files: Arc<FileCache>) -> Self {
        Self {
            leader_epoch: 0,
            dir,
            files,
            segments: Vec::new(),
            start_offset: 0,
            producers: Producers::default(),
            recovery_point: 0,
            compacted_to: 0,
            next_horizon_ms: None,
            has_new_files: false,
        }
    }

    pub fn start_offset(&self) -> i64 {
        self.start_offset
    }

    /// The offset that the next record gets.
    pub fn end_offset(&self) -> i64 {
        self.segments.last().map_or(self.start_offset, Segment::next_offset)
    }

    /// Every transaction that wrote below this offset has ended.
    pub fn stable_offset(&self) -> i64 {
        self.producers.first_open_offset().map_or_else(|| self.end_offset(), |open| open.max(self.start_offset))
    }

    pub fn size(&self) -> u64 {
        self.segments.iter().map(Segment::size).sum()
    }

    pub fn producers(&self) -> &Producers {
        &self.producers
    }

    fn roll(&mut self) -> io::Result<()> {
        match self.segments.last_mut() {
            Some(last) => last.index.write_out()?,
            None => std::fs::create_dir_all(&self.dir)?,
        }
        self.segments.push(Segment::create(&self.dir, self.end_offset(), "", &self.files)?);
        self.has_new_files = true;
        Ok(())
    }

    /// The segments that hold `offset` and all that follows it.
    fn segments_from(&self, offset: i64) -> &[Segment] {
        &self.segments[self.segments.partition_point(|segment| segment.next_offset() <= offset)..]
    }
}

#[cfg(test)]
mod tests;
