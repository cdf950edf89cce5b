//! Opening a log. What precedes the recovery point is taken on trust; what follows is read and checked,
//! and only there may an unfinished write be cut off.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use tracing::warn;

use super::checkpoint::{BOOKMARK, CHECKPOINT, Summary};
use super::damage::damaged;
use super::files::{UNSURE, naming};
use super::retention::TRIMMED;
use super::scan::BatchReader;
use super::segment::{DATA, INDEX, Name, Segment, UNFINISHED};
use super::{FileCache, Log};

const COPY_BYTES: u64 = 1 << 20;

impl Log {
    pub fn open(dir: PathBuf, files: Arc<FileCache>) -> io::Result<Self> {
        let mut log = Self::empty(dir, files);
        log.recover()?;
        Ok(log)
    }

    pub fn has_unflushed(&self) -> bool {
        self.recovery_point < self.end_offset()
    }

    /// Cuts off the batch at `offset`, which must not be below the recovery point, and all that follows. Only for a start.
    pub fn cut(&mut self, offset: i64) -> io::Result<()> {
        let doomed = self.segments_from(offset);
        let Some(first) = doomed.first() else { return Ok(()) };
        let later: Vec<_> = doomed[1..].iter().map(Segment::name).collect();
        let why = "what was written from here on rests on writes to other logs that a power cut has lost";
        self.cut_files(first.name(), first.seek(offset)?.entry.position, &later, (offset, why))?;
        let start_offset = self.start_offset;
        self.recover()?;
        self.advance_start(start_offset.min(self.end_offset()));
        Ok(())
    }

    fn recover(&mut self) -> io::Result<()> {
        let listing = self.files.list(&self.dir)?;
        let has = |name: &str| listing.iter().any(|found| found == name);
        let load = |name| if has(name) { Summary::load(&self.dir.join(name), &self.files) } else { Ok(None) };
        let (checkpoint, names) = (load(CHECKPOINT)?.unwrap_or_default(), self.sort_out(&listing)?);
        let is_valid = |bookmark: &Summary| {
            bookmark.end_offset > checkpoint.end_offset && !has(UNSURE) && bookmark.boot_id == self.files.boot_id()
        };
        let bookmark = load(BOOKMARK)?.filter(is_valid);
        (self.recovery_point, self.synced_to) = (checkpoint.end_offset, checkpoint.end_offset);
        // The last process may not have synced the directory.
        self.rolls += 1;
        let starts_late = has(TRIMMED) || has(CHECKPOINT);
        // A bookmark is only a short cut. It is wrong if the disk has gone away under a running system.
        if bookmark.is_none_or(|bookmark| self.read_from(bookmark, &names, starts_late).is_err()) {
            self.read_from(checkpoint, &names, starts_late)?;
        }
        if has(UNSURE) {
            self.segments_from(self.synced_to).iter().for_each(|segment| segment.data.note_failure());
        }
        Ok(())
    }

    /// The segments in order, of each base offset the latest first. Files that belong to none are deleted.
    fn sort_out(&self, listing: &[String]) -> io::Result<Vec<Name>> {
        let files = || listing.iter().filter_map(|file| Name::parse(file));
        let whole: HashSet<_> = files().filter(|(_, extension)| *extension == DATA).map(|(name, _)| name).collect();
        for (name, extension) in files() {
            if extension == UNFINISHED || (extension == INDEX && !whole.contains(&name)) {
                self.files.remove(&name.path(&self.dir, extension))?;
            }
        }
        let mut names = Vec::from_iter(whole);
        names.sort_unstable_by_key(|name| (name.base_offset, Reverse(name.generation)));
        Ok(names)
    }

    fn read_from(&mut self, summary: Summary, names: &[Name], starts_late: bool) -> io::Result<()> {
        let Summary { start_offset, end_offset: known, compacted_to, next_horizon_ms, producers, .. } = summary;
        (self.compacted_to, self.next_horizon_ms, self.producers) = (compacted_to, next_horizon_ms, producers);
        (self.segments, self.retired) = (Vec::new(), Vec::new());
        let first = names.first().map_or(0, |first| first.base_offset);
        self.start_offset = if starts_late && (known == 0 || first <= known) { first } else { 0 };
        let why = "an unfinished write starts here";
        for (at, &name) in names.iter().enumerate() {
            let (mut segment, later) = (Segment::named(&self.dir, name, &self.files), &names[at + 1..]);
            if name.base_offset < self.end_offset() {
                // Compaction has put its batches into the previous one.
                self.retired.push(segment);
                continue;
            }
            if name.base_offset > self.end_offset() {
                if self.end_offset() < known {
                    return Err(self.missing(name.base_offset));
                }
                self.cut_files(name, 0, &names[at..], (self.end_offset(), why))?;
                break;
            }
            let size = segment.data.size()?;
            segment.load(size, known, |batch, entry| {
                if batch.header.base_offset >= known {
                    self.producers.apply(batch, batch.header.base_offset, entry.arrival_ms);
                }
            })?;
            let end = *segment.index.last();
            if end.position < size {
                let is_torn = || {
                    BatchReader::new(&segment.data, end.position, size)?.looks_torn(end.next_offset, later.is_empty())
                };
                if end.next_offset < known || name.generation > 0 || !is_torn()? {
                    return Err(damaged(&segment.data.path, &end, None));
                }
                self.cut_files(name, end.position, later, (end.next_offset, why))?;
            }
            if end.next_offset >= known {
                segment.trim_index()?;
            }
            self.segments.push(segment);
            if end.position < size {
                break;
            }
        }
        if self.end_offset() < known {
            return Err(self.missing(known));
        }
        // Retention may have been interrupted after the summary forgot the aborted transactions of what it deletes.
        self.advance_start(start_offset);
        Ok(())
    }

    fn missing(&self, until: i64) -> io::Error {
        let message = format!("the records from offset {} up to {until} are missing", self.end_offset());
        naming(&self.dir, &io::Error::new(io::ErrorKind::InvalidData, message))
    }

    /// Ends the log at a position of a segment, durably, so that no later power cut can mix old bytes with new ones.
    fn cut_files(&self, name: Name, position: u64, later: &[Name], reason: (i64, &str)) -> io::Result<()> {
        self.files.remove(&self.dir.join(BOOKMARK))?;
        for &name in later.iter().rev() {
            let segment = Segment::named(&self.dir, name, &self.files);
            self.set_aside(&segment, 0, reason)?;
            segment.delete()?;
        }
        self.files.sync_dir(&self.dir)?;
        if !later.contains(&name) {
            let segment = Segment::named(&self.dir, name, &self.files);
            self.set_aside(&segment, position, reason)?;
            segment.data.take_back(position);
            segment.data.clear_remains()?;
        }
        Ok(())
    }

    /// Saves the bytes of a data file from a position on, beside it.
    fn set_aside(&self, segment: &Segment, from: u64, (offset, why): (i64, &str)) -> io::Result<()> {
        let (path, size) = (&segment.data.path, segment.data.size()?);
        if from == size {
            return Ok(());
        }
        let saved = path.with_extension(format!("{from}.cut"));
        let copy = self.files.create(&saved)?;
        for start in (from..size).step_by(COPY_BYTES as usize) {
            let bytes = segment.data.range(start, size.min(start + COPY_BYTES))?.to_vec()?;
            copy.write_at(&bytes, start - from).map_err(|error| naming(&saved, &error))?;
        }
        let (path, saved, count) = (path.display(), saved.display(), size - from);
        warn!(
            "{path}: the log is cut at offset {offset}, since {why}; {count} bytes from byte {from} on were moved to {saved}"
        );
        Ok(())
    }
}
