//! Sending as Event Hubs does it: the service picks the partition, and refuses what is over the budget.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use super::{HubError, Namespace, Topic, Write};
use crate::capacity::Limit;
use crate::clock::Now;
use crate::event::{Address, Event};
use crate::limits::DECOMPRESSED_BATCH_BYTES;
use crate::partitioner;
use crate::record::{BatchBuilder, Header};

/// Azure's limit, in UTF-16 units.
const PARTITION_KEY_LENGTH: usize = 128;

/// The events of one send. They are all stored, or none.
pub struct Publication<'a> {
    /// The most that the sender's message or request may measure as it travels.
    pub max_bytes: usize,
    hub: Arc<Topic>,
    /// The partition that the sender named.
    named: Option<i32>,
    publisher: Option<&'a str>,
    /// Where events without a key go, once there is one.
    turn: Option<i32>,
    /// Nearly every batch has one key, which need not be hashed again.
    last_key: (String, i32),
    /// Each with its partition and the count of its events.
    batches: Vec<(i32, i64, BatchBuilder)>,
    payload_bytes: u64,
    now: Now,
}

impl Publication<'_> {
    pub(super) fn hub(&self) -> &Topic {
        &self.hub
    }

    pub(super) fn partitions(&self) -> impl Iterator<Item = i32> {
        self.batches.iter().map(|(partition, ..)| *partition)
    }

    pub fn push(&mut self, Event { partition_key, record }: Event<'_>) -> Result<(), HubError> {
        let (mut record, key) = (record, self.publisher.or(partition_key));
        record.key = key.map(str::as_bytes).or(record.key);
        // The batch's key is kept with every event, so a small message could otherwise grow without bound.
        self.payload_bytes += record.payload_bytes();
        if self.payload_bytes > DECOMPRESSED_BATCH_BYTES as u64 {
            return Err(HubError::TooLarge(DECOMPRESSED_BATCH_BYTES));
        }
        let partition = self.place(key)?;
        let at = self.batches.iter().position(|(known, ..)| *known == partition).unwrap_or_else(|| {
            self.batches.push((partition, 0, BatchBuilder::new(Header::plain(self.now.unix_ms))));
            self.batches.len() - 1
        });
        let (_, count, builder) = &mut self.batches[at];
        (record.offset, record.timestamp) = (*count, self.now.unix_ms);
        builder.push(&record);
        *count += 1;
        Ok(())
    }

    fn place(&mut self, key: Option<&str>) -> Result<i32, HubError> {
        let partitions = self.hub.width();
        let Some(key) = key.filter(|key| !key.is_empty()) else {
            let take_turn = || (self.hub.hub.turn.fetch_add(1, Ordering::Relaxed) % partitions) as i32;
            return Ok(self.named.unwrap_or_else(|| *self.turn.get_or_insert_with(take_turn)));
        };
        if key != self.last_key.0 {
            if key.encode_utf16().count() > PARTITION_KEY_LENGTH {
                return Err(HubError::Invalid(format!(
                    "A partition key has at most {PARTITION_KEY_LENGTH} characters."
                )));
            }
            self.last_key = (key.to_owned(), partitioner::service(key, partitions).unwrap_or_default() as i32);
        }
        Ok(self.named.unwrap_or(self.last_key.1))
    }
}

impl Namespace {
    /// An empty send to `to`, if that is a place to send to.
    pub fn publication<'a>(&self, to: &'a Address) -> Result<Publication<'a>, HubError> {
        let hub = self.hub(&to.hub)?;
        if to.group.is_some() {
            return Err(HubError::Invalid("Events are sent to a hub or a partition, not to a consumer group.".into()));
        }
        Ok(Publication {
            max_bytes: self.publication_bytes(&hub),
            named: to.partition.as_deref().map(|id| hub.partition_named(id)).transpose()?,
            publisher: to.publisher.as_deref(),
            turn: None,
            last_key: Default::default(),
            batches: Vec::new(),
            payload_bytes: 0,
            now: self.clock.now(),
            hub,
        })
    }

    /// Stores the events. With `--fsync`, the answer must still wait for [`Namespace::durability`].
    pub fn send(&self, Publication { hub, batches, now, .. }: Publication<'_>) -> Result<(), HubError> {
        if batches.is_empty() {
            return Err(HubError::Invalid("A batch needs at least one event.".into()));
        }
        let check = |(partition, _, builder): (i32, i64, BatchBuilder)| {
            Write::check_made(&hub, partition, builder.finish().batch.bytes, now)
        };
        let failed = |error| HubError::of_write(error, &hub);
        let mut writes = batches.into_iter().map(check).collect::<Result<Vec<_>, _>>().map_err(failed)?;
        self.admit_writes(&writes, Duration::ZERO).map_err(|refusal| self.server_busy(&hub, refusal))?;
        self.append_to_all(&mut writes, now).map_err(failed)
    }

    /// The tier's limit, or else what the topic takes from Kafka clients, less the bytes that Kafka leaves uncounted.
    fn publication_bytes(&self, hub: &Topic) -> usize {
        let of_topic = hub.config.write.max_batch_bytes.saturating_sub(Header::LENGTH_END);
        self.quota(Limit::PublicationBytes).map_or(of_topic, |bytes| bytes as usize).min(DECOMPRESSED_BATCH_BYTES)
    }

    /// The error for a message or request that has more than [`Publication::max_bytes`].
    pub fn refuse_oversize(&self, max_bytes: usize) -> HubError {
        if self.quota(Limit::PublicationBytes) == Some(max_bytes as u64) {
            self.note_refusal(Limit::PublicationBytes);
        }
        HubError::TooLarge(max_bytes)
    }
}
