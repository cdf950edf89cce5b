//! Dropping the oldest records. Whole segments go, so records can outlive their limit by a segment.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use super::segment::Segment;
use super::{FileCache, Log};
use crate::config::TopicConfig;

/// An empty file that says that the log's first segment is gone on purpose.
pub(super) const TRIMMED: &str = "trimmed";

/// Segments that have left the log, and whose files are still to be deleted.
#[must_use]
pub struct Retired {
    dir: PathBuf,
    files: Arc<FileCache>,
    segments: Vec<Segment>,
    is_trimmed: bool,
}

impl Retired {
    /// Deletes them in order, each once the disk knows all that went before, so that no interruption leaves a gap.
    pub fn delete(&self) -> io::Result<()> {
        if self.is_trimmed && !self.segments.is_empty() {
            // It matters only if the checkpoint is lost, and must not keep a full disk from being cleared.
            let _ = self.files.create(&self.dir.join(TRIMMED));
        }
        self.segments.iter().try_for_each(|segment| self.files.sync_dir(&self.dir).and_then(|()| segment.delete()))
    }
}

impl Log {
    /// Hides the records below `offset`. The next [`Log::expire`] frees their space.
    pub fn advance_start(&mut self, offset: i64) {
        self.start_offset = self.start_offset.max(offset);
    }

    pub fn expire_producers(&mut self, silent_since_ms: i64) {
        self.producers.expire(silent_since_ms);
    }

    /// The end of the segments that are too old, that make the log too large, or that lie below its start.
    pub fn expired_until(&self, config: &TopicConfig, now_ms: i64) -> Option<i64> {
        let mut size = self.size();
        let is_expired = |segment: &&Segment| {
            size -= segment.size();
            let is_hidden = segment.next_offset() <= self.start_offset;
            let is_old =
                config.retention_ms.is_some_and(|limit| now_ms.saturating_sub(segment.index.last().time()) > limit);
            let is_surplus = config.retention_bytes.is_some_and(|limit| size >= limit as u64);
            segment.size() > 0 && (is_hidden || (config.deletes && (is_old || is_surplus)))
        };
        self.segments.iter().take_while(is_expired).last().map(Segment::next_offset)
    }

    /// Retires the segments below `offset`, but none that a start would have to read.
    pub fn expire(&mut self, offset: i64) -> io::Result<()> {
        let until = offset.min(self.recovery_point);
        // The name of an empty segment is what remembers the end offset.
        let is_emptied = self.segments.last().is_some_and(|last| last.size() > 0 && last.next_offset() <= until);
        let rolled = if is_emptied { self.roll() } else { Ok(()) };
        let closed = self.segments.split_last().map_or(&[][..], |(_, closed)| closed);
        let count = closed.partition_point(|segment| segment.next_offset() <= until);
        if count > 0 {
            self.retired.extend(self.segments.drain(..count));
            self.advance_start(self.segments[0].base_offset);
            self.producers.forget_aborted_below(self.start_offset);
        }
        rolled
    }

    pub fn retired(&self) -> Option<Retired> {
        let is_trimmed = self.segments.first().filter(|_| !self.retired.is_empty())?.base_offset > 0;
        Some(Retired { dir: self.dir.clone(), files: self.files.clone(), segments: self.retired.clone(), is_trimmed })
    }

    pub fn deleted(&mut self, retired: &Retired) {
        self.retired.drain(..retired.segments.len().min(self.retired.len()));
    }

    /// Closes the log's files, and returns the directory to delete if it has one.
    pub fn close(&mut self) -> Option<PathBuf> {
        self.start_offset = self.end_offset();
        (self.segments, self.retired) = (Vec::new(), Vec::new());
        (self.rolls > 0).then(|| self.dir.clone())
    }
}
