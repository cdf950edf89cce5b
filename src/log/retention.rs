//! Dropping the oldest records. Whole segments go, so records can outlive their limit by a segment.

use std::io;
use std::path::PathBuf;

use super::Log;
use super::files::sync_dir;
use super::segment::Segment;
use crate::config::TopicConfig;

/// Segments that have left the log, and whose files are still to be deleted.
#[must_use]
pub struct Retired(pub(super) Vec<Segment>);

impl Retired {
    /// Deletes the oldest first, and only once the disk knows their successor, so that an interruption leaves no gap.
    pub fn delete(self) -> io::Result<()> {
        self.0.first().and_then(|segment| segment.data.path.parent()).map_or(Ok(()), sync_dir)?;
        self.0.iter().try_for_each(Segment::delete)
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

    /// Drops the segments that are too old, that make the log too large, or that lie below its start.
    pub fn expire(&mut self, config: &TopicConfig, now_ms: i64) -> io::Result<Retired> {
        let (mut size, mut count) = (self.size(), 0);
        for (at, segment) in self.segments.iter().enumerate() {
            let next = self.segments.get(at + 1);
            size -= segment.size();
            let is_hidden = next.map_or(segment.next_offset(), |next| next.base_offset) <= self.start_offset;
            let is_old =
                config.retention_ms.is_some_and(|limit| now_ms.saturating_sub(segment.index.last().time()) > limit);
            let is_surplus = config.retention_bytes.is_some_and(|limit| size >= limit as u64);
            let is_unused = next.is_none() && segment.size() == 0;
            if is_unused || !(is_hidden || (config.deletes && (is_old || is_surplus))) {
                break;
            }
            count += 1;
        }
        if count == 0 {
            return Ok(Retired(Vec::new()));
        }
        if count == self.segments.len() {
            // The name of an empty segment is what remembers the end offset.
            self.roll()?;
        }
        let retired = Retired(self.segments.drain(..count).collect());
        self.advance_start(self.segments[0].base_offset);
        self.producers.forget_aborted_below(self.start_offset);
        Ok(retired)
    }

    /// Closes the log's files, and returns the directory to delete if it has one.
    pub fn close(&mut self) -> Option<PathBuf> {
        self.start_offset = self.end_offset();
        self.segments.drain(..).next().map(|_| self.dir.clone())
    }
}
