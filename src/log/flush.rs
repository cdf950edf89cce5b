//! Getting a log onto the disk. The work is gathered under the log's lock and done outside it.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::Log;
use super::files::{naming, sync_dir, unless_gone};
use super::segment::Segment;
use crate::producer::Producers;

const CHECKPOINT: &str = "checkpoint.json";
const NEXT_CHECKPOINT: &str = "checkpoint.json.next";

/// What a log's batches up to the recovery point add up to. The disk has all of them.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Checkpoint {
    pub recovery_point: i64,
    pub compacted_to: i64,
    pub next_horizon_ms: Option<i64>,
    pub producers: Producers,
}

impl Checkpoint {
    /// Without a readable checkpoint the whole log is read again, which is slow but loses nothing.
    pub fn load(dir: &Path) -> Self {
        let text = fs::read(dir.join(CHECKPOINT)).ok();
        text.and_then(|text| serde_json::from_slice(&text).ok()).unwrap_or_default()
    }

    fn store(&self, dir: &Path) -> io::Result<()> {
        let mut file = File::create(dir.join(NEXT_CHECKPOINT))?;
        file.write_all(&serde_json::to_vec(self)?)?;
        file.sync_data()?;
        fs::rename(dir.join(NEXT_CHECKPOINT), dir.join(CHECKPOINT))
    }
}

pub struct Flush {
    dir: PathBuf,
    segments: Vec<Segment>,
    has_new_files: bool,
    end_offset: i64,
    checkpoint: Option<Checkpoint>,
}

impl Flush {
    /// Waits for the disk.
    pub fn run(&self) -> io::Result<()> {
        let run = || {
            for segment in &self.segments {
                // Recovery rebuilds the index of whatever follows the checkpoint.
                let sync_data = || segment.data.open()?.sync_data();
                unless_gone(if self.checkpoint.is_some() { segment.sync() } else { sync_data() })?;
            }
            if self.has_new_files {
                self.dir.ancestors().take(2).try_for_each(sync_dir)?;
            }
            self.checkpoint.as_ref().map_or(Ok(()), |checkpoint| checkpoint.store(&self.dir))
        };
        run().map_err(|error| naming(&self.dir, &error))
    }
}

impl Log {
    /// The work that puts every batch written so far on the disk.
    pub fn sync(&self) -> Flush {
        Flush {
            dir: self.dir.clone(),
            segments: self.segments_from(self.recovery_point).to_vec(),
            has_new_files: self.has_new_files,
            end_offset: self.end_offset(),
            checkpoint: None,
        }
    }

    /// The same, and then moves the recovery point to the present end.
    pub fn flush(&mut self) -> io::Result<Flush> {
        if let Some(last) = self.segments.last_mut() {
            last.index.write_out()?;
            last.index.shrink();
        }
        let checkpoint = Checkpoint {
            recovery_point: self.end_offset(),
            compacted_to: self.compacted_to,
            next_horizon_ms: self.next_horizon_ms,
            producers: self.producers.clone(),
        };
        Ok(Flush { checkpoint: Some(checkpoint), ..self.sync() })
    }

    pub fn flushed(&mut self, flush: &Flush) {
        if self.segments.last().is_some_and(|last| last.base_offset < flush.end_offset) {
            self.has_new_files = false;
        }
        if flush.checkpoint.is_some() {
            self.recovery_point = flush.end_offset;
        }
    }
}
