//! What a batch from a client must satisfy, and the few cases in which Kafka rewrites it.

use bytes::Bytes;

use super::{Batch, BatchBuilder, Codec, Expansion, Header, Record, Records, Weighed};
use crate::limits::{DECOMPRESSED_BATCH_BYTES, DECOMPRESSED_REQUEST_BYTES, RECORD_ERRORS};

const NO_TIMESTAMP: i64 = -1;
/// About what it takes to tell a producer of one bad record.
const BAD_RECORD_BYTES: usize = 512;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BatchError {
    #[error("A partition must be given exactly one whole record batch.")]
    NotOneBatch,
    #[error("The batch has magic byte {0}; only 2 is supported.")]
    Magic(u8),
    #[error("The batch claims to be shorter than its header.")]
    Length,
    #[error("The batch does not match its checksum.")]
    Checksum,
    #[error("The batch names the unknown compression codec {0}.")]
    UnknownCodec(i16),
    #[error("The batch cannot be decompressed as {}.", .0.name())]
    Undecodable(Codec),
    #[error(
        "A batch may decompress to {DECOMPRESSED_BATCH_BYTES} bytes, and those of a request to {DECOMPRESSED_REQUEST_BYTES}."
    )]
    ExpandsTooFar,
    #[error("The batch has {size} bytes, and max.message.bytes is {limit}.")]
    TooLarge { size: usize, limit: usize },
    #[error("The batch has {size} bytes, and segment.bytes is {limit}.")]
    LargerThanSegment { size: usize, limit: usize },
    #[error("The batch's base offset must be 0.")]
    BaseOffset,
    #[error("The batch's record count must be positive and agree with its range of offsets.")]
    Count,
    #[error("Clients may not write control batches.")]
    Control,
    #[error("A batch with a producer id needs a sequence number that is not negative.")]
    Sequence,
    #[error("The batch's body does not hold the records that its header counts.")]
    Malformed,
    #[error("One or more records were rejected, the first because: {}", .0[0].fault)]
    Records(Vec<BadRecord>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BadRecord {
    pub index: i32,
    pub fault: RecordFault,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RecordFault {
    #[error("A compacted topic cannot accept a record without a key.")]
    NoKey,
    #[error("Timestamp {0} is further from the broker's time than the topic allows.")]
    TimestampOutOfRange(i64),
    #[error("Producers may not set the timestamp type to LogAppendTime.")]
    ClaimsAppendTime,
}

/// The settings of a topic that act on a write.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WriteRules {
    pub max_batch_bytes: usize,
    pub segment_bytes: usize,
    /// `None` keeps the producer's choice.
    pub codec: Option<Codec>,
    pub uses_append_time: bool,
    pub max_ms_before: i64,
    pub max_ms_after: i64,
    pub needs_keys: bool,
}

impl WriteRules {
    /// Checks what a client sent for one partition and returns the batch to store.
    pub fn accept(&self, bytes: Bytes, now_ms: i64) -> Result<Weighed, BatchError> {
        self.accept_within(bytes, now_ms, &mut Expansion::default())
    }

    /// The same for one of several batches of a request.
    pub fn accept_within(&self, bytes: Bytes, now_ms: i64, expansion: &mut Expansion) -> Result<Weighed, BatchError> {
        self.check_size(bytes.len())?;
        let batch = Batch::parse(bytes)?;
        let header = batch.header;
        check_header(&header)?;

        let body = header.codec.decompress_within(&batch.bytes[Header::SIZE..], expansion)?;
        let (mut payload_bytes, mut max_timestamp, mut in_order, mut bad) = (0, NO_TIMESTAMP, true, Vec::new());
        for (index, record) in (0..).zip(Records::new(&header, &body)) {
            let record = record?;
            payload_bytes += record.payload_bytes();
            max_timestamp = max_timestamp.max(record.timestamp);
            in_order &= record.offset == i64::from(index);
            if let Some(fault) = self.fault(&header, &record, now_ms) {
                bad.push(BadRecord { index, fault });
                expansion.spent += BAD_RECORD_BYTES;
                if bad.len() == RECORD_ERRORS || expansion.left() == 0 {
                    break;
                }
            }
        }
        if !bad.is_empty() {
            return Err(BatchError::Records(bad));
        }

        let codec = self.codec.unwrap_or(header.codec);
        let rebuilt = if codec == header.codec && in_order { None } else { Some(renumber(&header, &body, codec)) };
        drop(body);
        let batch = rebuilt.unwrap_or(batch);
        self.check_size(batch.header.size)?;
        let max_timestamp = if self.uses_append_time { now_ms } else { max_timestamp };
        Ok(Weighed { batch: with_time(batch, max_timestamp, self.uses_append_time), payload_bytes })
    }

    fn check_size(&self, size: usize) -> Result<(), BatchError> {
        if size > self.max_batch_bytes {
            Err(BatchError::TooLarge { size, limit: self.max_batch_bytes })
        } else if size > self.segment_bytes {
            Err(BatchError::LargerThanSegment { size, limit: self.segment_bytes })
        } else {
            Ok(())
        }
    }

    #[inline]
    fn fault(&self, header: &Header, record: &Record<'_>, now_ms: i64) -> Option<RecordFault> {
        let age = now_ms.saturating_sub(record.timestamp);
        if self.needs_keys && record.key.is_none() {
            Some(RecordFault::NoKey)
        } else if self.uses_append_time || record.timestamp == NO_TIMESTAMP {
            header.has_append_time.then_some(RecordFault::ClaimsAppendTime)
        } else {
            (age > self.max_ms_before || age < -self.max_ms_after)
                .then_some(RecordFault::TimestampOutOfRange(record.timestamp))
        }
    }
}

fn check_header(header: &Header) -> Result<(), BatchError> {
    if header.base_offset != 0 {
        Err(BatchError::BaseOffset)
    } else if header.count <= 0 || header.count - 1 != header.last_offset_delta {
        Err(BatchError::Count)
    } else if header.is_control {
        Err(BatchError::Control)
    } else if header.producer.is_some() && header.base_sequence < 0 {
        Err(BatchError::Sequence)
    } else {
        Ok(())
    }
}

fn renumber(header: &Header, body: &[u8], codec: Codec) -> Batch {
    let mut builder = BatchBuilder::new(Header { codec, ..*header });
    for (offset, mut record) in (0..).zip(Records::new(header, body).flatten()) {
        record.offset = offset;
        builder.push(&record);
    }
    builder.finish().batch
}

fn with_time(batch: Batch, max_timestamp: i64, has_append_time: bool) -> Batch {
    let wanted = Header { max_timestamp, has_append_time, has_delete_horizon: false, ..batch.header };
    if wanted == batch.header {
        return batch;
    }
    let mut bytes = batch.bytes.to_vec();
    Batch { header: wanted.seal(&mut bytes), bytes: bytes.into() }
}
