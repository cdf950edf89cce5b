//! Looking at records from outside: nothing here is charged or counted as traffic. It may all wait for the disk.

use std::io;
use std::ops::{ControlFlow, Range};

use bytes::Bytes;

use super::{Isolation, Namespace, ReadError, Topic};
use crate::capacity::Load;
use crate::log::{Log, ReadLimit};
use crate::record::{Batch, Record, Records};

/// How much is read from a log at a time.
const STRIDE_BYTES: u64 = 256 << 10;

impl Namespace {
    /// Shows `visit` the records from `from` on that a consumer would get, until it breaks off.
    pub fn visit_records<Stop>(
        &self,
        (topic, partition): (&Topic, i32),
        from: i64,
        isolation: Isolation,
        mut visit: impl FnMut(&Record<'_>) -> ControlFlow<Stop>,
    ) -> Result<ControlFlow<Stop>, ReadError> {
        let span = self.read_log(topic, partition, |log| Ok(span(log, from, isolation)))?;
        self.visit_batches((topic, partition), span.clone(), |batch, is_aborted| {
            if batch.header.is_control || (is_aborted && isolation == Isolation::Committed) {
                return Ok(ControlFlow::Continue(()));
            }
            for record in Records::new(&batch.header, &batch.body().map_err(io::Error::other)?) {
                let record = record.map_err(io::Error::other)?;
                if record.offset >= span.start
                    && let stop @ ControlFlow::Break(_) = visit(&record)
                {
                    return Ok(stop);
                }
            }
            Ok(ControlFlow::Continue(()))
        })
    }

    /// How many records a `read_committed` consumer would get from `from` on. The index knows, unless some were aborted.
    pub fn count_records(&self, (topic, partition): (&Topic, i32), from: i64) -> Result<u64, ReadError> {
        let (mut count, span, aborted) = self.read_log(topic, partition, |log| {
            let span = span(log, from, Isolation::Committed);
            Ok((count_indexed(log, span.clone())?, span.clone(), log.producers().aborted(span.start, span.end)))
        })?;
        if let Some((first, last)) = aborted.iter().map(|aborted| aborted.first_offset).min().zip(aborted.last()) {
            let doubtful = first.max(span.start)..last.marker_offset.min(span.end);
            let _ = self.visit_batches::<()>((topic, partition), doubtful, |Batch { header, .. }, is_aborted| {
                let hidden =
                    if is_aborted { part_from(span.start, header.next_offset(), header.count as u64) } else { 0 };
                count = count.saturating_sub(hidden);
                Ok(ControlFlow::Continue(()))
            })?;
        }
        Ok(count)
    }

    /// `visit` is also told whether a batch was aborted. The partition is not locked meanwhile.
    fn visit_batches<Stop>(
        &self,
        (topic, partition): (&Topic, i32),
        Range { start: mut offset, end: until }: Range<i64>,
        mut visit: impl FnMut(&Batch, bool) -> io::Result<ControlFlow<Stop>>,
    ) -> Result<ControlFlow<Stop>, ReadError> {
        let read = |log: &Log, offset| {
            let slice = log.read(offset, limit(until, STRIDE_BYTES))?;
            Ok(slice.map(|slice| (log.producers().aborted(offset, slice.next_offset), slice)))
        };
        while let Some((aborted, slice)) = self.read_log(topic, partition, |log| read(log, offset))? {
            if let Some(check) = &slice.check {
                check.run();
                continue;
            }
            let mut visit_slice = || {
                let mut bytes = Bytes::from(slice.range.to_vec()?);
                while !bytes.is_empty() {
                    let batch = Batch::split_first(&mut bytes).map_err(io::Error::other)?;
                    let is_aborted = aborted.iter().any(|aborted| aborted.covers(&batch.header));
                    if let stop @ ControlFlow::Break(_) = visit(&batch, is_aborted)? {
                        return Ok(stop);
                    }
                }
                Ok(ControlFlow::Continue(()))
            };
            if let stop @ ControlFlow::Break(_) = visit_slice().map_err(|cause| self.unreadable(&cause))? {
                return Ok(stop);
            }
            offset = slice.next_offset;
        }
        Ok(ControlFlow::Continue(()))
    }
}

fn span(log: &Log, from: i64, isolation: Isolation) -> Range<i64> {
    from.max(log.start_offset())..isolation.end_of(log)
}

fn limit(until: i64, bytes: u64) -> ReadLimit {
    ReadLimit { until, bytes, load: Load::UNLIMITED, at_least_one: true }
}

/// Aborted records too, but no markers.
fn count_indexed(log: &Log, Range { start: mut offset, end: until }: Range<i64>) -> io::Result<u64> {
    // The first batch is taken alone, as it may begin before the span.
    let (mut count, mut bytes) = (0, 0);
    while let Some(slice) = log.read(offset, limit(until, bytes))? {
        count += part_from(offset, slice.next_offset, slice.load.events);
        (offset, bytes) = (slice.next_offset, u64::MAX);
    }
    Ok(count)
}

/// Of `count` records that end before `next_offset`, those from `offset` on.
fn part_from(offset: i64, next_offset: i64, count: u64) -> u64 {
    count.min((next_offset - offset).unsigned_abs())
}
