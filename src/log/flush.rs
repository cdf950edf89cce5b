//! Getting a log's batches onto the disk. The work is gathered under the log's lock and done outside it.
//!
//! After a failed sync the system may take the pages for written, and the next sync proves nothing. So what has been
//! written since the last good one is read back, checked and written again. If it has left the page cache by then, it
//! is lost, and every sync fails until a restart cuts the log there.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use super::files::{UNSURE, naming};
use super::segment::Segment;
use super::{FileCache, Log};

pub struct Flush {
    dir: PathBuf,
    files: Arc<FileCache>,
    /// Each with the number of its syncs that had failed before this view of it was taken.
    segments: Vec<(Segment, u32)>,
    offsets: std::ops::Range<i64>,
    /// How many segments had been made, if the directory has changed since it was last synced.
    rolls: Option<u64>,
}

impl Flush {
    /// Waits for the disk.
    pub fn run(&self) -> io::Result<()> {
        for (segment, failures) in &self.segments {
            segment.data.make_good(*failures, || self.rewrite(segment))?;
            segment.data.sync()?;
        }
        if self.segments.iter().any(|(_, failures)| *failures > 0) {
            self.files.remove(&self.dir.join(UNSURE))?;
        }
        self.dir.ancestors().take(if self.rolls.is_some() { 2 } else { 0 }).try_for_each(|dir| self.files.sync_dir(dir))
    }

    fn rewrite(&self, segment: &Segment) -> io::Result<()> {
        let lost = |error: io::Error| match error.kind() {
            io::ErrorKind::InvalidData => {
                let message = format!("a failed flush has lost records; restart to go on without them ({error})");
                naming(&self.dir, &io::Error::other(message))
            }
            _ => error,
        };
        let from = segment.seek(self.offsets.start)?;
        segment.batches(from)?.try_for_each(|read| {
            let (entry, batch) = read.map_err(lost)?;
            segment.data.write_at(&batch.bytes, entry.position - batch.bytes.len() as u64)
        })
    }
}

impl Log {
    /// The work that puts every batch written so far on the disk.
    pub fn flush(&self) -> Flush {
        // The last one may have nothing new but the remains of a failed write.
        let has_remains = self.segments.last().is_some_and(|last| last.data.has_remains());
        let unsynced = self.segments_from(self.synced_to).len().max(has_remains.into());
        let segments = &self.segments[self.segments.len() - unsynced..];
        Flush {
            dir: self.dir.clone(),
            files: self.files.clone(),
            segments: segments.iter().map(|segment| (segment.clone(), segment.data.failures())).collect(),
            offsets: self.synced_to..self.end_offset(),
            rolls: (self.synced_rolls < self.rolls).then_some(self.rolls),
        }
    }

    pub fn flushed(&mut self, flush: &Flush) {
        self.synced_to = flush.offsets.end;
        self.synced_rolls = flush.rolls.unwrap_or(self.synced_rolls);
    }
}
