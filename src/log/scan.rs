//! Reading a data file's batches in order, without trusting its bytes.

use std::io::{self, Read};
use std::sync::Arc;

use bytes::{Buf, BytesMut};

use super::files::{FileRange, LazyFile, naming};
use crate::record::{Batch, Header};

const READ_BYTES: usize = 128 << 10;
/// The least that a disk writes at once.
const SECTOR_BYTES: usize = 512;
/// Far above any batch that is accepted, so that a damaged length cannot ask for gigabytes.
const MAX_BATCH_BYTES: usize = 4 * crate::limits::DECOMPRESSED_BATCH_BYTES;

pub(super) struct BatchReader {
    file: Arc<LazyFile>,
    unread: FileRange,
    buffer: BytesMut,
}

impl BatchReader {
    pub fn new(file: &Arc<LazyFile>, start: u64, end: u64) -> io::Result<Self> {
        Ok(Self { file: file.clone(), unread: file.range(start, end)?, buffer: BytesMut::new() })
    }

    pub fn position(&self) -> u64 {
        self.unread.start - self.buffer.len() as u64
    }

    /// The next batch, unless what follows is not a whole and valid one. Reading cannot go on after that.
    pub fn next(&mut self) -> io::Result<Option<Batch>> {
        let Some(header) = self.header()? else { return Ok(None) };
        self.up_to(self.position() + header.size as u64)
    }

    /// Reads on to `end`, and gives the bytes if they are one valid batch.
    pub fn up_to(&mut self, end: u64) -> io::Result<Option<Batch>> {
        let size = end.saturating_sub(self.position()) as usize;
        Ok(if self.fill(size)? { Batch::parse(self.buffer.split_to(size).freeze()).ok() } else { None })
    }

    /// Whether the bad bytes where the batch at `offset` should be may be a write that was cut short: either the disk
    /// never got one of their sectors, or no batch comes after them, here or in a later segment.
    pub fn looks_torn(mut self, offset: i64, is_last_segment: bool) -> io::Result<bool> {
        let size = self.header()?.map_or(Header::SIZE, |header| header.size);
        self.fill(size + SECTOR_BYTES)?;
        let is_short = self.buffer.len() < size;
        let in_first = SECTOR_BYTES - self.position() as usize % SECTOR_BYTES;
        let (first, rest) = self.buffer.split_at(in_first.min(self.buffer.len()));
        let rest = rest.chunks(SECTOR_BYTES).take(size.saturating_sub(first.len()).div_ceil(SECTOR_BYTES));
        // A batch starts with its offset, whose own zeros prove nothing.
        let first = (first.len() > offset.leading_zeros() as usize / 8).then_some(first);
        if first.into_iter().chain(rest).any(|sector| sector.iter().all(|&byte| byte == 0)) {
            return Ok(true);
        }
        while self.fill(Header::SIZE + 1)? {
            self.buffer.advance(1);
            let is_near =
                |header: &Header| (1..=i64::from(i32::MAX)).contains(&header.base_offset.wrapping_sub(offset));
            if let Some(header) = self.header()?.filter(is_near) {
                let position = self.position();
                if Self::new(&self.file, position, position + header.size as u64)?.next()?.is_some() {
                    return Ok(false);
                }
            }
        }
        Ok(is_short || is_last_segment)
    }

    fn header(&mut self) -> io::Result<Option<Header>> {
        self.fill(Header::SIZE)?;
        Ok(Header::parse(&self.buffer).ok().filter(|header| header.size <= MAX_BATCH_BYTES))
    }

    /// Returns whether the buffer now has `wanted` bytes.
    fn fill(&mut self, wanted: usize) -> io::Result<bool> {
        while self.buffer.len() < wanted && self.unread.size() > 0 {
            let had = self.buffer.len();
            self.buffer.resize(wanted.max(READ_BYTES).min(had + self.unread.size()), 0);
            let read = self.unread.read(&mut self.buffer[had..]).map_err(|error| naming(&self.file.path, &error))?;
            self.buffer.truncate(had + read);
            if read == 0 {
                break;
            }
        }
        Ok(self.buffer.len() >= wanted)
    }
}
