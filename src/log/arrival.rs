//! The log as AMQP receivers see it: committed events only, each with the time at which it arrived.

use std::io;

use super::Log;
use super::index::Entry;
use crate::record::Header;

/// The last event of a batch, or of a partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Arrival {
    pub offset: i64,
    pub unix_ms: i64,
}

impl From<Entry> for Arrival {
    fn from(entry: Entry) -> Self {
        Self { offset: entry.next_offset - 1, unix_ms: entry.arrival_ms }
    }
}

impl Log {
    /// One for each batch of the slice that [`Log::read`] gave for `offset`, and that ends at `until`.
    pub fn arrivals(&self, offset: i64, until: i64) -> io::Result<Vec<Arrival>> {
        let mut arrivals = Vec::new();
        if let Some(segment) = self.segments_from(offset).iter().find(|segment| segment.size() > 0) {
            for entry in segment.index.entries(segment.seek(offset)?.ordinal) {
                match entry? {
                    entry if entry.next_offset <= until => arrivals.push(entry.into()),
                    _ => break,
                }
            }
        }
        Ok(arrivals)
    }

    /// Where the batches start that arrived at `unix_ms` or later; the end if there are none.
    pub fn find_arrival(&self, unix_ms: i64) -> io::Result<i64> {
        let is_past = |entry: &Entry| entry.arrival_ms >= unix_ms;
        match self.segments.iter().find(|segment| is_past(segment.index.last())) {
            Some(segment) => Ok(segment.index.search(segment.index.start(), 0, is_past)?.entry.next_offset),
            None => Ok(self.end_offset()),
        }
    }

    /// The last event that a receiver can get, which is neither a marker nor aborted.
    pub fn last_arrival(&self) -> io::Result<Option<Arrival>> {
        for segment in self.segments_from(self.start_offset).iter().rev() {
            let mut after = segment.seek(self.stable_offset())?;
            while after.ordinal > 0 && after.entry.next_offset > self.start_offset {
                let (last, before) = (Arrival::from(after.entry), segment.seek(after.entry.next_offset - 1)?);
                let is_aborted = || -> io::Result<bool> {
                    let aborted = self.producers.aborted(last.offset, last.offset + 1);
                    if aborted.is_empty() {
                        return Ok(false);
                    }
                    let start = before.entry.position;
                    let header = Header::parse(&segment.data.range(start, start + Header::SIZE as u64)?.to_vec()?);
                    header.map(|header| aborted.iter().any(|aborted| aborted.covers(&header))).map_err(io::Error::other)
                };
                if after.entry.events > before.entry.events && !is_aborted()? {
                    return Ok(Some(last));
                }
                after = before;
            }
        }
        Ok(None)
    }
}
