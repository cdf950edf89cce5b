//! Reading: ranges of whole batches for consumers, searches by time, and replay.

use std::io;
use std::ops::Range;

use itertools::Itertools;

use super::index::Entry;
use super::{Check, FileRange, Log};
use crate::capacity::Load;
use crate::record::{Batch, Records};

#[derive(Clone, Copy, Debug)]
pub struct ReadLimit {
    /// No batch reaches past this offset.
    pub until: i64,
    pub bytes: u64,
    pub load: Load,
    /// The first batch is returned however large it is, so that the reader can make progress.
    pub at_least_one: bool,
}

/// Consecutive batches of one segment.
pub struct Slice {
    pub range: FileRange,
    /// If there is one, the range must not be served: run this, and read again.
    pub check: Option<Box<Check>>,
    pub next_offset: i64,
    pub load: Load,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Found {
    pub offset: i64,
    pub timestamp: i64,
}

impl Log {
    /// The batch that holds `offset` and as many of the next as the limit allows.
    pub fn read(&self, offset: i64, limit: ReadLimit) -> io::Result<Option<Slice>> {
        let segment = self.segments_from(offset).iter().find(|segment| segment.size() > 0);
        let Some(segment) = segment.filter(|_| offset < limit.until) else { return Ok(None) };
        let start = segment.seek(offset)?;
        let barrier = segment.next_damage(start.entry)?;
        let load_until = |end: &Entry| Load {
            events: end.events - start.entry.events,
            bytes: end.payload_bytes - start.entry.payload_bytes,
        };
        let is_too_much = |end: &Entry| {
            end.next_offset > limit.until
                || end.position > barrier
                || end.position - start.entry.position > limit.bytes
                || !load_until(end).fits(limit.load)
        };
        let mut end = segment.index.search(start, start.ordinal, is_too_much)?.entry;
        if end == start.entry && limit.at_least_one {
            let first = segment.index.entries(start.ordinal).next().transpose()?;
            end = first.filter(|first| first.next_offset <= limit.until).unwrap_or(end);
        }
        if end == start.entry {
            return Ok(None);
        }
        let range = segment.data.range(start.entry.position, end.position)?;
        let check = segment.check(start, end.position);
        Ok(Some(Slice { range, check, next_offset: end.next_offset, load: load_until(&end) }))
    }

    /// The first record whose timestamp is `timestamp` or later.
    pub fn find_time(&self, timestamp: i64) -> io::Result<Option<Found>> {
        let is_past = |entry: &Entry| entry.max_timestamp >= timestamp && entry.next_offset > self.start_offset;
        for segment in self.segments.iter().filter(|segment| is_past(segment.index.last())) {
            for read in segment.batches(segment.index.search(segment.index.start(), 0, is_past)?)? {
                let (_, batch) = read?;
                if batch.header.max_timestamp < timestamp {
                    continue;
                }
                let body = batch.body().map_err(io::Error::other)?;
                let mut records = Records::new(&batch.header, &body).flatten();
                if let Some(record) =
                    records.find(|record| record.timestamp >= timestamp && record.offset >= self.start_offset)
                {
                    return Ok(Some(Found { offset: record.offset, timestamp: record.timestamp }));
                }
            }
        }
        Ok(None)
    }

    /// The first of the records that have the greatest timestamp.
    pub fn find_max_time(&self) -> io::Result<Option<Found>> {
        let latest =
            self.segments_from(self.start_offset).iter().map(|segment| segment.index.last().max_timestamp).max();
        latest.filter(|&timestamp| timestamp >= 0).map_or(Ok(None), |timestamp| self.find_time(timestamp))
    }

    /// The offset of the first marker after the recovery point whose coordinator's epoch is later than `epoch`.
    pub fn first_marker_after(&self, epoch: i32) -> io::Result<Option<i64>> {
        let is_later = |other: i32| other.wrapping_sub(epoch) > 0;
        if !self.producers.coordinator_epoch().is_some_and(is_later) {
            return Ok(None);
        }
        for batch in self.batches(self.recovery_point..i64::MAX) {
            let batch = batch?;
            if batch.coordinator_epoch().is_some_and(is_later) {
                return Ok(Some(batch.header.base_offset));
            }
        }
        Ok(None)
    }

    /// The batches that have any of the offsets, hidden ones too. They can be read without the log's lock.
    pub fn batches(&self, Range { start, end }: Range<i64>) -> impl Iterator<Item = io::Result<Batch>> + use<> {
        let segments = self.segments_from(start).to_vec().into_iter();
        let batches = segments.map(move |segment| segment.batches(segment.seek(start)?)).flatten_ok();
        let batches = batches.map(|read| Ok(read??.1));
        batches
            .take_while(move |batch: &io::Result<Batch>| !batch.as_ref().is_ok_and(|it| it.header.base_offset >= end))
    }
}
