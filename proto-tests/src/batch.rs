//! Writes record batches, sound or broken, and reads them back.

use std::time::{SystemTime, UNIX_EPOCH};

use bytes::Bytes;
pub use kafka_protocol::records::{Compression, Record};
use kafka_protocol::records::{
    NO_PARTITION_LEADER_EPOCH, NO_PRODUCER_EPOCH, NO_PRODUCER_ID, NO_SEQUENCE, RecordBatchDecoder, RecordBatchEncoder,
    RecordEncodeOptions, TimestampType,
};

use crate::wire::{Producer, text};

// Positions in the header of a batch.
const MAGIC: usize = 16;
const CHECKSUM: usize = 17;
const ATTRIBUTES: usize = 21;
const LAST_OFFSET_DELTA: usize = 23;
const RECORD_COUNT: usize = 57;

/// A way in which a batch can be wrong. All but the first two carry a correct checksum.
#[derive(Clone, Copy, Debug)]
pub enum Flaw {
    WrongChecksum,
    CutShort,
    OldMagic,
    /// The header's count and its last offset disagree.
    CountAgainstOffsets,
    /// The header consistently claims one record more than there is.
    MissingRecord,
    /// Plain records under a header that says gzip.
    NotGzip,
    /// A control batch, which only a broker may write.
    Control,
}

#[derive(Clone)]
pub struct Batch {
    records: Vec<Record>,
    compression: Compression,
}

impl Batch {
    /// One record for each value, without keys, stamped with the present time.
    pub fn of<V: AsRef<[u8]>>(values: impl IntoIterator<Item = V>) -> Self {
        let timestamp = now_ms();
        let record = |(value, index): (V, i32)| Record {
            transactional: false,
            control: false,
            delete_horizon: false,
            partition_leader_epoch: NO_PARTITION_LEADER_EPOCH,
            producer_id: NO_PRODUCER_ID,
            producer_epoch: NO_PRODUCER_EPOCH,
            timestamp_type: TimestampType::Creation,
            offset: index.into(),
            // The encoder starts a new batch wherever sequences and offsets fall out of step.
            sequence: NO_SEQUENCE + index,
            timestamp,
            key: None,
            value: Some(Bytes::copy_from_slice(value.as_ref())),
            headers: Default::default(),
        };
        Self { records: values.into_iter().zip(0..).map(record).collect(), compression: Compression::None }
    }

    /// `count` records whose values have `size` bytes each.
    pub fn filled(count: usize, size: usize) -> Self {
        Self::of(vec![vec![b'x'; size]; count])
    }

    pub fn count(&self) -> usize {
        self.records.len()
    }

    pub fn compressed(self, compression: Compression) -> Self {
        Self { compression, ..self }
    }

    /// Gives every record this key.
    pub fn key(self, key: &str) -> Self {
        self.edit(|record| record.key = Some(Bytes::copy_from_slice(key.as_bytes())))
    }

    /// Gives every record this header.
    pub fn header(self, name: &str, value: &str) -> Self {
        self.edit(|record| {
            record.headers.insert(text(name), Some(Bytes::copy_from_slice(value.as_bytes())));
        })
    }

    /// Stamps the records a millisecond apart.
    pub fn timestamps_from(self, first: i64) -> Self {
        self.edit(|record| record.timestamp = first + record.offset)
    }

    pub fn idempotent(self, producer: Producer, first_sequence: i32) -> Self {
        self.edit(|record| {
            record.producer_id = producer.id;
            record.producer_epoch = producer.epoch;
            record.sequence = first_sequence.wrapping_add(record.offset as i32);
        })
    }

    pub fn transactional(self, producer: Producer, first_sequence: i32) -> Self {
        self.idempotent(producer, first_sequence).edit(|record| record.transactional = true)
    }

    /// Changes every record, whose `offset` is its index.
    pub fn edit(mut self, change: impl FnMut(&mut Record)) -> Self {
        self.records.iter_mut().for_each(change);
        self
    }

    pub fn encode(&self) -> Bytes {
        let mut bytes = Vec::new();
        let options = RecordEncodeOptions { version: 2, compression: self.compression };
        RecordBatchEncoder::encode(&mut bytes, &self.records, &options).expect("encode a batch");
        bytes.into()
    }

    pub fn broken(&self, flaw: Flaw) -> Bytes {
        let mut bytes = self.encode().to_vec();
        let count = self.records.len() as u32;
        match flaw {
            Flaw::WrongChecksum => bytes[CHECKSUM] ^= 1,
            Flaw::CutShort => bytes.truncate(bytes.len() - 1),
            Flaw::OldMagic => bytes[MAGIC] = 1,
            Flaw::CountAgainstOffsets => put(&mut bytes, RECORD_COUNT, count + 1),
            Flaw::MissingRecord => {
                put(&mut bytes, RECORD_COUNT, count + 1);
                put(&mut bytes, LAST_OFFSET_DELTA, count);
            }
            Flaw::NotGzip => bytes[ATTRIBUTES + 1] |= Compression::Gzip as u8,
            Flaw::Control => bytes[ATTRIBUTES + 1] |= 1 << 5,
        }
        if !matches!(flaw, Flaw::WrongChecksum | Flaw::CutShort) {
            let checksum = crc_fast::crc32_iscsi(&bytes[ATTRIBUTES..]);
            put(&mut bytes, CHECKSUM, checksum);
        }
        bytes.into()
    }
}

impl From<Batch> for Bytes {
    fn from(batch: Batch) -> Self {
        batch.encode()
    }
}

/// Every record of the fetched batches, transaction markers included.
pub fn records(fetched: &Option<Bytes>) -> Vec<Record> {
    let batches = RecordBatchDecoder::decode_all(&mut present(fetched)).expect("whole, sound batches");
    batches.into_iter().flat_map(|batch| batch.records).collect()
}

/// The values of the fetched data records, as text.
pub fn values(fetched: &Option<Bytes>) -> Vec<String> {
    let value = |record: Record| String::from_utf8_lossy(&record.value.unwrap_or_default()).into_owned();
    records(fetched).into_iter().filter(|record| !record.control).map(value).collect()
}

/// The codec of each fetched batch.
pub fn codecs(fetched: &Option<Bytes>) -> Vec<Compression> {
    let headers = RecordBatchDecoder::decode_batch_info(&mut present(fetched)).expect("whole, sound batches");
    headers.iter().map(|header| header.compression).collect()
}

/// The present time as a record timestamp.
pub fn now_ms() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).expect("a time after 1970").as_millis() as i64
}

fn present(fetched: &Option<Bytes>) -> Bytes {
    fetched.clone().expect("an empty partition carries empty bytes, never null")
}

fn put(bytes: &mut [u8], position: usize, value: u32) {
    bytes[position..][..4].copy_from_slice(&value.to_be_bytes());
}
