//! Compaction: closed segments are rewritten with only the latest record of each key.
//!
//! Aborted records go at once. A tombstone, or a marker whose transaction has no records left, is
//! first given a delete horizon and goes in a round after that time, so that readers can see it (KIP-534).
//! A round is planned and installed under the log's lock; the reading and writing happen outside it.
//!
//! A new segment has the next generation in its name, and ends at the same offset as the last that it stands for.
//! Once its data file has that name, a start prefers it to those.

use std::collections::{HashMap, HashSet};
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use super::index::Entry;
use super::segment::{Name, Segment};
use super::{FileCache, Log};
use crate::config::TopicConfig;
use crate::limits::COMPACTION_KEY_BYTES;
use crate::record::{Batch, BatchBuilder, Header, Record, Records, Weighed};

const WRITE_BUFFER_BYTES: usize = 256 << 10;
/// What the map of keys spends on each, besides the key itself.
const BYTES_PER_KEY: usize = 64;

pub struct Compaction {
    /// Memory for the keys.
    pub key_bytes: usize,
    dir: PathBuf,
    files: Arc<FileCache>,
    segments: Vec<Segment>,
    /// The offsets whose keys this round learns.
    dirty: std::ops::Range<i64>,
    end_offset: i64,
    /// For each producer, the offsets of its aborted transactions, in order.
    aborted: HashMap<i64, Vec<std::ops::RangeInclusive<i64>>>,
    latest: foldhash::HashMap<Box<[u8]>, i64>,
    /// Producers whose current transaction has a batch that this round has passed.
    transactions_with_data: HashSet<i64>,
    segment_bytes: u64,
    now_ms: i64,
    horizon_ms: i64,
    next_horizon_ms: Option<i64>,
}

/// One new segment, and how many old ones it stands for.
pub struct Rewritten {
    segment: Segment,
    replaces: usize,
}

impl Log {
    /// A round of compaction, if enough of the log is dirty or has waited long enough.
    pub fn plan_compaction(&self, config: &TopicConfig, now_ms: i64) -> Option<Compaction> {
        let settled = self.stable_offset();
        let is_cleanable = |segment: &&Segment| {
            let lag = config.min_compaction_lag_ms;
            segment.next_offset() <= settled && (lag == 0 || now_ms.saturating_sub(segment.index.last().time()) >= lag)
        };
        let closed = self.segments.split_last().filter(|_| config.compacts)?.1;
        let segments = &closed[..closed.iter().take_while(is_cleanable).count()];
        let end = segments.last()?.next_offset();

        let dirty = &segments[segments.partition_point(|segment| segment.next_offset() <= self.compacted_to)..];
        let size = |segments: &[Segment]| segments.iter().map(Segment::size).sum::<u64>() as f64;
        let oldest = dirty.iter().find_map(|segment| segment.first);
        let is_overdue = oldest.is_some_and(|first| now_ms.saturating_sub(first.time()) > config.max_compaction_lag_ms);
        let has_expired = self.next_horizon_ms.is_some_and(|horizon| horizon <= now_ms);
        if !(is_overdue || has_expired || size(dirty) > size(segments) * config.min_dirty_ratio) {
            return None;
        }

        let mut aborted: HashMap<_, Vec<_>> = HashMap::new();
        for transaction in self.producers.aborted(0, end) {
            aborted
                .entry(transaction.producer_id)
                .or_default()
                .push(transaction.first_offset..=transaction.marker_offset);
        }
        Some(Compaction {
            key_bytes: COMPACTION_KEY_BYTES,
            dir: self.dir.clone(),
            files: self.files.clone(),
            segments: segments.to_vec(),
            dirty: self.compacted_to.min(end)..end,
            end_offset: self.end_offset(),
            aborted,
            latest: foldhash::HashMap::default(),
            transactions_with_data: HashSet::new(),
            segment_bytes: config.write.segment_bytes as u64,
            now_ms,
            horizon_ms: now_ms.saturating_add(config.tombstone_retention_ms),
            next_horizon_ms: None,
        })
    }

    /// Puts a rewritten segment in the place of those that it stands for.
    pub fn install(&mut self, Rewritten { segment, replaces }: Rewritten) -> io::Result<()> {
        let base_offset = segment.base_offset;
        let at = self.segments.iter().position(|old| old.base_offset == base_offset).ok_or(io::ErrorKind::NotFound)?;
        self.retired.extend(self.segments.splice(at..at + replaces, [segment]));
        Ok(())
    }

    pub fn compacted(&mut self, round: &Compaction) {
        self.compacted_to = self.compacted_to.max(round.dirty.end);
        self.next_horizon_ms = round.next_horizon_ms;
        self.producers.forget_aborted_below(round.dirty.end);
    }
}

impl Compaction {
    /// How much of the log the round goes by, which is less after one that had too many keys. The recovery point must
    /// have got this far before it runs: a start expects to find whatever follows that as it was written, and a marker
    /// that a power cut takes back must not have decided which records stay.
    pub fn end_offset(&self) -> i64 {
        self.end_offset
    }

    /// Does the round's reading and writing, and hands each new segment to `install`.
    pub fn run(&mut self, mut install: impl FnMut(Rewritten) -> io::Result<()>) -> io::Result<()> {
        // That makes the latest checkpoint durable.
        self.files.sync_dir(&self.dir)?;
        self.learn_keys()?;
        let mut segments = std::mem::take(&mut self.segments);
        segments.retain(|segment| segment.base_offset < self.dirty.end);
        let mut rest = &segments[..];
        while !rest.is_empty() {
            let mut size = 0;
            let fits = |segment: &&Segment| {
                size += segment.size();
                size <= self.segment_bytes
            };
            let group;
            (group, rest) = rest.split_at(rest.iter().take_while(fits).count().max(1));
            let name = Name { base_offset: group[0].base_offset, generation: group[0].generation + 1 };
            let mut segment = Segment::unfinished(&self.dir, name, &self.files);
            // What a failure leaves would only take up room.
            self.rewrite(group, &mut segment).inspect_err(|_| drop(segment.delete()))?;
            install(Rewritten { segment, replaces: group.len() })?;
        }
        // The log is about to forget the aborted transactions of the old segments, which must not come back.
        self.files.sync_dir(&self.dir)
    }

    /// Finds the latest offset of each dirty key, ending the round early if there are too many.
    fn learn_keys(&mut self) -> io::Result<()> {
        let mut memory = 0;
        for segment in self.segments.iter().filter(|segment| segment.next_offset() > self.dirty.start) {
            for read in segment.batches(segment.seek(self.dirty.start)?)? {
                let (_, batch) = read?;
                if memory > self.key_bytes {
                    (self.dirty.end, self.end_offset) = (batch.header.base_offset, batch.header.base_offset);
                    return Ok(());
                }
                if batch.header.is_control || self.is_aborted(&batch.header) {
                    continue;
                }
                for record in Records::new(&batch.header, &batch.body().map_err(io::Error::other)?).flatten() {
                    let Some(key) = record.key else { continue };
                    if let Some(latest) = self.latest.get_mut(key) {
                        *latest = record.offset;
                    } else {
                        memory += key.len() + BYTES_PER_KEY;
                        self.latest.insert(key.into(), record.offset);
                    }
                }
            }
        }
        Ok(())
    }

    fn is_aborted(&self, header: &Header) -> bool {
        let Some(ranges) = self.aborted.get(&header.producer.id).filter(|_| header.is_transactional) else {
            return false;
        };
        let next = ranges.get(ranges.partition_point(|range| *range.end() < header.base_offset));
        next.is_some_and(|range| range.contains(&header.base_offset))
    }

    fn rewrite(&mut self, group: &[Segment], segment: &mut Segment) -> io::Result<()> {
        segment.data.create()?;
        let end = group[group.len() - 1].next_offset();
        let (mut bytes, mut entries, mut last) = (Vec::new(), Vec::new(), *segment.index.last());
        for old in group {
            for read in old.batches(old.index.start())? {
                let (Entry { arrival_ms, .. }, batch) = read?;
                let Some(Weighed { batch, payload_bytes }) = self.thin(batch, end)? else { continue };
                last = last.followed_by(&batch.header, payload_bytes, arrival_ms);
                entries.push(last);
                bytes.extend_from_slice(&batch.bytes);
                if bytes.len() > WRITE_BUFFER_BYTES {
                    segment.append(&bytes, &entries)?;
                    bytes.clear();
                    entries.clear();
                }
            }
        }
        segment.append(&bytes, &entries)?;
        segment.index.write_out()?;
        segment.data.sync()?;
        segment.index.file.try_sync()?;
        segment.finish(&self.dir)
    }

    /// What is left of a batch, in a segment that ends at `end`.
    fn thin(&mut self, batch: Batch, end: i64) -> io::Result<Option<Weighed>> {
        let header = batch.header;
        if header.base_offset >= self.dirty.end {
            return batch.weigh().map(Some).map_err(io::Error::other);
        }
        let (is_aborted, producer) = (self.is_aborted(&header), header.producer.id);
        let is_spent_marker = header.is_control && !self.transactions_with_data.remove(&producer) && !is_aborted;
        if header.is_transactional && !header.is_control {
            self.transactions_with_data.insert(producer);
        }
        let is_past_horizon = header.has_delete_horizon && header.base_timestamp <= self.now_ms;
        let is_expiring =
            |record: &Record<'_>| if header.is_control { is_spent_marker } else { record.value.is_none() };
        let is_latest = |record: &Record<'_>| {
            record.key.is_some_and(|key| self.latest.get(key).is_none_or(|&latest| record.offset >= latest))
        };
        let stays = |record: &Record<'_>| {
            (header.is_control || (!is_aborted && is_latest(record))) && !(is_past_horizon && is_expiring(record))
        };

        let body = batch.body().map_err(io::Error::other)?;
        let kept: Vec<_> = Records::new(&header, &body).flatten().filter(stays).collect();
        // An empty batch at the end lets a reader reach the offset after it, and a start see that nothing is missing.
        if kept.is_empty() {
            // It names no producer, whose transaction it would keep from being forgotten.
            let Header { base_offset, last_offset_delta, leader_epoch, max_timestamp, .. } = header;
            let empty = Header { base_offset, last_offset_delta, leader_epoch, ..Header::plain(max_timestamp) };
            return Ok((header.next_offset() == end).then(|| BatchBuilder::new(empty).finish()));
        }
        let mut template = header;
        if kept.iter().any(is_expiring) {
            if !header.has_delete_horizon {
                (template.has_delete_horizon, template.base_timestamp) = (true, self.horizon_ms);
            }
            self.next_horizon_ms = Some(self.next_horizon_ms.unwrap_or(i64::MAX).min(template.base_timestamp));
        }
        if template == header && kept.len() == header.count as usize {
            return Ok(Some(Weighed {
                payload_bytes: kept.iter().map(Record::payload_bytes).sum(),
                batch: batch.clone(),
            }));
        }
        let mut builder = BatchBuilder::new(template);
        kept.iter().for_each(|record| builder.push(record));
        Ok(Some(builder.finish()))
    }
}
