//! Leader epochs. Each batch carries the one in which it was written, so the log itself is their history.

use std::io;

use super::{FileRange, Log, ReadLimit};
use crate::capacity::Load;
use crate::record::Header;

impl Log {
    /// The epoch of the first batch that reaches `offset`, or else the present one.
    pub fn epoch_at(&self, offset: i64) -> io::Result<i32> {
        let header = if self.leader_epoch == 0 { None } else { self.header_from(offset)? };
        Ok(header.map_or(self.leader_epoch, |header| header.leader_epoch))
    }

    /// The offset at which the records of later epochs begin.
    pub fn end_of_epoch(&self, epoch: i32) -> io::Result<i64> {
        let (mut low, mut high) = (self.start_offset(), self.end_offset());
        while low < high && epoch < self.leader_epoch {
            let middle = low.midpoint(high);
            if self.epoch_at(middle)? > epoch { high = middle } else { low = middle + 1 }
        }
        // Offsets that compaction has emptied count as the earlier epoch's, or its readers would see a truncated log.
        Ok(self.header_from(high)?.map_or(self.end_offset(), |header| header.base_offset.max(high)))
    }

    fn header_from(&self, offset: i64) -> io::Result<Option<Header>> {
        let one = ReadLimit { until: self.end_offset(), bytes: 0, load: Load::UNLIMITED, at_least_one: true };
        let Some(range) = self.read(offset, one)?.map(|slice| slice.range) else { return Ok(None) };
        let header = FileRange { end: range.start + Header::SIZE as u64, ..range }.to_vec()?;
        Header::parse(&header).map(Some).map_err(io::Error::other)
    }
}
