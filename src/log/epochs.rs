//! Leader epochs. Each batch carries the one in which it was written, so the log itself is their history.

use std::io;

use super::{FileRange, Log, ReadLimit};
use crate::capacity::Load;
use crate::record::Header;

impl Log {
    /// The epoch of the first batch that reaches `offset`, or else the present one.
    pub fn epoch_at(&self, offset: i64) -> io::Result<i32> {
        let one = ReadLimit { until: self.end_offset(), bytes: 0, load: Load::UNLIMITED, at_least_one: true };
        let slice = if self.leader_epoch == 0 { None } else { self.read(offset, one)? };
        let Some(range) = slice.map(|slice| slice.range) else { return Ok(self.leader_epoch) };
        let header = FileRange { end: range.start + Header::SIZE as u64, ..range }.to_vec()?;
        Ok(Header::parse(&header).map_err(io::Error::other)?.leader_epoch)
    }

    /// The offset at which the records of later epochs begin.
    pub fn end_of_epoch(&self, epoch: i32) -> io::Result<i64> {
        let (mut low, mut high) = (self.start_offset(), self.end_offset());
        while low < high && epoch < self.leader_epoch {
            let middle = low.midpoint(high);
            if self.epoch_at(middle)? > epoch { high = middle } else { low = middle + 1 }
        }
        Ok(high)
    }
}
