//! What a log's batches up to some offset add up to, so that a start need not read them.
//!
//! The file is a JSON array: the CRC-32C of the text of its second element, and that element.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::files::{FileRange, LazyFile, naming, unless_gone};
use super::{FileCache, Log};
use crate::producer::Producers;

/// The disk has every batch below this one's offset, which is the recovery point.
pub(super) const CHECKPOINT: &str = "checkpoint.json";
/// The operating system has every batch below this one's offset, so it holds until the machine restarts.
pub(super) const BOOKMARK: &str = "bookmark.json";

/// Less is read about as quickly as a bookmark is written.
const MIN_BOOKMARK_BYTES: u64 = 256 << 10;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Summary {
    pub start_offset: i64,
    pub end_offset: i64,
    pub compacted_to: i64,
    pub next_horizon_ms: Option<i64>,
    pub producers: Producers,
    /// Only in a bookmark.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub boot_id: Option<String>,
}

impl Summary {
    /// Without a readable one more of the log is read, which is slow but loses nothing.
    pub fn load(path: &Path, files: &FileCache) -> io::Result<Option<Self>> {
        let text = files.call(path, |system, path| {
            let file = system.open(path)?;
            FileRange { end: file.size()?, start: 0, file }.to_vec()
        })?;
        let checked = serde_json::from_slice::<(u32, &RawValue)>(&text).ok();
        let checked = checked.filter(|(crc, json)| *crc == crc_fast::crc32_iscsi(json.get().as_bytes()));
        Ok(checked.and_then(|(_, json)| serde_json::from_str(json.get()).ok()))
    }
}

/// A summary that is yet to be stored.
pub struct Checkpoint {
    summary: Summary,
    dir: PathBuf,
    files: Arc<FileCache>,
    /// Those since the last recovery point.
    indexes: Vec<Arc<LazyFile>>,
}

impl Checkpoint {
    /// Waits for the disk, which must already have the batches.
    pub fn store(&self) -> io::Result<()> {
        self.indexes.iter().try_for_each(|index| unless_gone(index.try_sync()))?;
        self.write(CHECKPOINT, true)
    }

    /// Does not wait for the disk. Does nothing where a later start could not tell whether the machine has restarted.
    pub fn store_as_bookmark(mut self) -> io::Result<()> {
        self.summary.boot_id = self.files.boot_id();
        if self.summary.boot_id.is_some() { self.write(BOOKMARK, false) } else { Ok(()) }
    }

    fn write(&self, name: &str, syncs: bool) -> io::Result<()> {
        let (json, next) = (serde_json::to_string(&self.summary)?, self.dir.join(format!("{name}.next")));
        let text = format!("[{},{json}]\n", crc_fast::crc32_iscsi(json.as_bytes()));
        let file = self.files.create(&next)?;
        let written = file.write_at(text.as_bytes(), 0).and_then(|()| if syncs { file.sync() } else { Ok(()) });
        written.map_err(|error| naming(&next, &error))?;
        self.files.call(&next, |system, next| system.rename(next, &self.dir.join(name)))
    }
}

impl Log {
    pub fn recovery_point(&self) -> i64 {
        self.recovery_point
    }

    /// The log as of now, if it has files.
    pub fn checkpoint(&mut self) -> io::Result<Option<Checkpoint>> {
        if self.segments.is_empty() {
            return Ok(None);
        }
        let first = self.segments.len() - self.segments_from(self.recovery_point).len();
        for segment in &mut self.segments[first..] {
            segment.index.write_out()?;
            segment.index.shrink();
        }
        // A new segment's index may have been made since the directory was synced for its data.
        self.rolls += u64::from(self.segments[first..].last().is_some_and(|it| it.base_offset >= self.recovery_point));
        let summary = Summary {
            start_offset: self.start_offset,
            end_offset: self.end_offset(),
            compacted_to: self.compacted_to,
            next_horizon_ms: self.next_horizon_ms,
            producers: self.producers.clone(),
            boot_id: None,
        };
        let indexes = self.segments[first..].iter().map(|segment| segment.index.file.clone()).collect();
        Ok(Some(Checkpoint { summary, dir: self.dir.clone(), files: self.files.clone(), indexes }))
    }

    /// The same, if enough has been written since the last bookmark to be worth a file.
    pub fn bookmark(&mut self) -> io::Result<Option<Checkpoint>> {
        if self.unmarked_bytes < MIN_BOOKMARK_BYTES {
            return Ok(None);
        }
        self.unmarked_bytes = 0;
        self.checkpoint()
    }

    pub fn checkpointed(&mut self, checkpoint: &Checkpoint) {
        self.recovery_point = checkpoint.summary.end_offset;
    }

    /// Whether the log in `dir` has ever been flushed.
    pub fn has_checkpoint(dir: &Path, files: &FileCache) -> bool {
        files.call(&dir.join(CHECKPOINT), |system, path| system.size(path)).is_ok()
    }
}
