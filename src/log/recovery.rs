//! Opening a log. What precedes the recovery point is taken on trust; what follows is read and checked,
//! and only there may a torn tail be cut.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tracing::warn;

use super::files::{naming, unless_gone};
use super::flush::Checkpoint;
use super::index::{ENTRY_BYTES, Entry};
use super::segment::{self, BatchReader, DATA, INDEX, Segment, UNFINISHED};
use super::{FileCache, Log};

impl Log {
    pub fn open(dir: PathBuf, files: Arc<FileCache>) -> io::Result<Self> {
        let Checkpoint { recovery_point, compacted_to, next_horizon_ms, producers } = Checkpoint::load(&dir);
        let mut log = Self { recovery_point, compacted_to, next_horizon_ms, producers, ..Self::empty(dir, files) };
        let bases = list_segments(&log.dir).map_err(|error| naming(&log.dir, &error))?;
        log.start_offset = bases.first().copied().unwrap_or(0);
        let mut is_whole = true;
        for base_offset in bases {
            let end_offset = log.end_offset();
            // Above the recovery point a gap is the work of a power cut, not of compaction.
            is_whole &= recovery_point == 0 || base_offset <= end_offset.max(recovery_point);
            if base_offset < end_offset {
                // Compaction had merged it into the previous one.
                Segment::load(&log.dir, base_offset, 0, &log.files)?.delete()?;
            } else if is_whole {
                is_whole = log.recover_segment(base_offset)?;
            } else {
                let segment = Segment::load(&log.dir, base_offset, 0, &log.files)?;
                set_aside(&segment, fs::metadata(&segment.data.path)?.len())?;
                segment.delete()?;
            }
        }
        if log.end_offset() < recovery_point {
            let message = format!("the records from offset {} to {recovery_point} are missing", log.end_offset());
            return Err(naming(&log.dir, &io::Error::new(io::ErrorKind::InvalidData, message)));
        }
        log.has_new_files = log.has_unflushed();
        Ok(log)
    }

    pub fn has_unflushed(&self) -> bool {
        self.recovery_point < self.end_offset()
    }

    /// Adds a segment to the log, and returns whether all of it was good.
    fn recover_segment(&mut self, base_offset: i64) -> io::Result<bool> {
        let size = fs::metadata(segment::path(&self.dir, base_offset, DATA, ""))?.len();
        let index_size = fs::metadata(segment::path(&self.dir, base_offset, INDEX, "")).map(|found| found.len());
        let found = Segment::load(
            &self.dir,
            base_offset,
            index_size.as_ref().map_or(0, |size| size / ENTRY_BYTES),
            &self.files,
        )?;
        // An entry that was never flushed may read as zeros.
        let is_unsure =
            |entry: &Entry| entry.next_offset > self.recovery_point || !(1..=size).contains(&entry.position);
        let trusted = found.index.search(found.index.start(), u64::MAX, is_unsure)?;
        if trusted.entry.position == size && index_size.is_ok_and(|size| size == trusted.ordinal * ENTRY_BYTES) {
            self.segments.push(found);
            return Ok(true);
        }

        let mut segment = Segment::load(&self.dir, base_offset, trusted.ordinal, &self.files)?;
        segment.index.file.create()?;
        let mut old_entries = found.index.entries(trusted.ordinal).map_while(Result::ok).fuse();
        let mut reader = BatchReader::new(segment.data.range(trusted.entry.position, size)?);
        let (mut last, mut entries) = (trusted.entry, Vec::new());
        while let Some(batch) = reader.next()?.filter(|batch| batch.header.base_offset >= last.next_offset) {
            let header = batch.header;
            let old = old_entries
                .next()
                .filter(|old| (old.position, old.next_offset) == (reader.position, header.next_offset()));
            last = match old {
                Some(old) => old,
                None => {
                    let arrival_ms = if found.first.is_some() { last.arrival_ms } else { header.max_timestamp };
                    last.followed_by(
                        &header,
                        batch.clone().weigh().map_err(io::Error::other)?.payload_bytes,
                        arrival_ms,
                    )
                }
            };
            entries.push(last);
            if header.base_offset >= self.recovery_point {
                self.producers.apply(&batch, header.base_offset, last.arrival_ms);
            }
        }
        let is_whole = last.position == size;
        if !is_whole && last.next_offset < self.recovery_point {
            return Err(segment::damaged(&segment.data.path, last.position));
        }
        segment.note(&entries);
        segment.index.write_out()?;
        segment.index.file.open()?.set_len(segment.index.end().ordinal * ENTRY_BYTES)?;
        if !is_whole {
            set_aside(&segment, size)?;
            segment.data.open()?.set_len(segment.size())?;
        }
        self.segments.push(segment);
        Ok(is_whole)
    }
}

/// The base offsets of the segments in `dir`, once an interrupted compaction is finished or undone.
fn list_segments(dir: &Path) -> io::Result<Vec<i64>> {
    let mut bases = Vec::new();
    for entry in fs::read_dir(dir)? {
        let name = entry?.file_name();
        let Some((base, extension)) = name.to_str().and_then(|name| name.split_once('.')) else { continue };
        let Ok(base) = base.parse() else { continue };
        if extension == DATA {
            bases.push(base);
        } else if extension.ends_with(UNFINISHED) {
            // Renaming the new data file is what commits a compaction.
            let [data, index] = [DATA, INDEX].map(|extension| segment::path(dir, base, extension, UNFINISHED));
            if data.exists() {
                unless_gone(fs::remove_file(index))?;
                fs::remove_file(data)?;
            } else {
                unless_gone(fs::rename(index, segment::path(dir, base, INDEX, "")))?;
            }
        }
    }
    bases.sort_unstable();
    Ok(bases)
}

/// Saves the bytes of the data file that follow the segment's last good batch, before they are cut.
fn set_aside(segment: &Segment, size: u64) -> io::Result<()> {
    let (path, from) = (&segment.data.path, segment.size());
    let copy = path.with_extension(format!("{from}.cut"));
    io::copy(segment.data.range(from, size)?.by_ref(), &mut File::create(&copy)?)?;
    warn!(
        "{}: an unfinished write follows offset {}; its {} bytes were moved to {}",
        path.display(),
        segment.next_offset() - 1,
        size - from,
        copy.display()
    );
    Ok(())
}
