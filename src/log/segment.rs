//! A segment: `<base offset>.log` holds batches exactly as consumers get them, `<base offset>.index` their entries.

use std::fs;
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::files::{FileCache, FileRange, LazyFile, naming, unless_gone};
use super::index::{Boundary, Entry, Index};
use crate::record::{Batch, Header};

pub(super) const DATA: &str = "log";
pub(super) const INDEX: &str = "index";
/// Ends the names of files that are not yet part of the log.
pub(super) const UNFINISHED: &str = ".new";

const READ_BUFFER_BYTES: usize = 64 << 10;

pub(super) fn path(dir: &Path, base_offset: i64, extension: &str, suffix: &str) -> PathBuf {
    dir.join(format!("{base_offset:020}.{extension}{suffix}"))
}

/// A clone is a view of the batches written so far, and can be read without the log's lock.
#[derive(Clone)]
pub(super) struct Segment {
    pub base_offset: i64,
    pub data: Arc<LazyFile>,
    pub index: Index,
    /// The entry of the first batch.
    pub first: Option<Entry>,
}

impl Segment {
    pub fn create(dir: &Path, base_offset: i64, suffix: &str, files: &Arc<FileCache>) -> io::Result<Self> {
        let [data, index] =
            [DATA, INDEX].map(|extension| LazyFile::at(path(dir, base_offset, extension, suffix), files));
        // Data first: recovery takes an unfinished index without its data file for a committed one.
        data.create()?;
        index.create()?;
        Ok(Self { base_offset, data, index: Index::load(index, base_offset, 0)?, first: None })
    }

    /// The segment in `dir` as far as the first `batches` entries of its index describe it.
    pub fn load(dir: &Path, base_offset: i64, batches: u64, files: &Arc<FileCache>) -> io::Result<Self> {
        let [data, index] = [DATA, INDEX].map(|extension| LazyFile::at(path(dir, base_offset, extension, ""), files));
        let index = Index::load(index, base_offset, batches)?;
        Ok(Self { base_offset, data, first: index.entries(0).next().transpose()?, index })
    }

    pub fn next_offset(&self) -> i64 {
        self.index.last().next_offset
    }

    pub fn size(&self) -> u64 {
        self.index.last().position
    }

    pub fn append(&mut self, bytes: &[u8], entries: &[Entry]) -> io::Result<()> {
        self.data.append(self.size(), bytes)?;
        self.note(entries);
        Ok(())
    }

    /// Adds the entries of batches that the data file already has.
    pub fn note(&mut self, entries: &[Entry]) {
        self.first = self.first.or(entries.first().copied());
        self.index.extend(entries);
    }

    /// The boundary before the batch that holds `offset`, or the next one if compaction has removed it.
    pub fn seek(&self, offset: i64) -> io::Result<Boundary> {
        // Batches of one producer are much alike, so this seldom misses by more than a page.
        let share = (offset - self.base_offset) as f64 / (self.next_offset() - self.base_offset) as f64;
        let guess = (share * self.index.end().ordinal as f64) as u64;
        self.index.search(self.index.start(), guess.saturating_sub(8), |entry| entry.next_offset > offset)
    }

    /// The batches after `from`, each with its entry.
    pub fn batches(&self, from: Boundary) -> io::Result<impl Iterator<Item = io::Result<(Entry, Batch)>> + use<>> {
        let (mut reader, data) =
            (BatchReader::new(self.data.range(from.entry.position, self.size())?), self.data.clone());
        Ok(self.index.entries(from.ordinal).map(move |entry| {
            let position = reader.position;
            Ok((entry?, reader.next()?.ok_or_else(|| damaged(&data.path, position))?))
        }))
    }

    pub fn sync(&self) -> io::Result<()> {
        self.data.open()?.sync_data()?;
        self.index.file.open()?.sync_data()
    }

    pub fn delete(&self) -> io::Result<()> {
        unless_gone(fs::remove_file(&self.data.path))?;
        unless_gone(fs::remove_file(&self.index.file.path))
    }
}

pub(super) fn damaged(path: &Path, position: u64) -> io::Error {
    naming(path, &io::Error::new(io::ErrorKind::InvalidData, format!("the batch at byte {position} is damaged")))
}

/// Reads batches in order without trusting the bytes.
pub(super) struct BatchReader {
    source: BufReader<FileRange>,
    /// The end of the last good batch.
    pub position: u64,
    end: u64,
}

impl BatchReader {
    pub fn new(range: FileRange) -> Self {
        let capacity = READ_BUFFER_BYTES.min(range.size());
        Self { position: range.start, end: range.end, source: BufReader::with_capacity(capacity, range) }
    }

    /// `None` if what follows is not a whole, valid batch.
    pub fn next(&mut self) -> io::Result<Option<Batch>> {
        let (mut start, left) = ([0; Header::SIZE], (self.end - self.position) as usize);
        if left < start.len() {
            return Ok(None);
        }
        self.source.read_exact(&mut start)?;
        let Some(header) = Header::parse(&start).ok().filter(|header| header.size <= left) else { return Ok(None) };
        let mut bytes = vec![0; header.size];
        bytes[..Header::SIZE].copy_from_slice(&start);
        self.source.read_exact(&mut bytes[Header::SIZE..])?;
        Ok(Batch::parse(bytes.into()).ok().inspect(|_| self.position += header.size as u64))
    }
}
