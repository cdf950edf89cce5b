//! The fixed start of a batch. All numbers are big-endian.
//!
//! ```text
//!  0 base offset   i64 | 21 attributes        i16 | 43 producer id    i64
//!  8 length        i32 | 23 last offset delta i32 | 51 producer epoch i16
//! 12 leader epoch  i32 | 27 base timestamp    i64 | 53 base sequence  i32
//! 16 magic         i8  | 35 max timestamp     i64 | 57 record count   i32
//! 17 CRC-32C of all that follows
//! ```

use bytes::{Buf, BufMut};
use serde::{Deserialize, Serialize};

use super::{BatchError, Codec};

const MAGIC: u8 = 2;
const MAGIC_AT: usize = 16;
const CRC_AT: usize = 17;
const CHECKED_FROM: usize = 21;

const CODEC_BITS: i16 = 0b111;
const APPEND_TIME: i16 = 1 << 3;
const TRANSACTIONAL: i16 = 1 << 4;
const CONTROL: i16 = 1 << 5;
const DELETE_HORIZON: i16 = 1 << 6;

/// One incarnation of an idempotent or transactional producer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Producer {
    pub id: i64,
    pub epoch: i16,
}

impl Producer {
    pub const NONE: Self = Self { id: -1, epoch: -1 };

    pub fn is_some(self) -> bool {
        self.id >= 0
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    pub base_offset: i64,
    /// Of the whole batch, in bytes.
    pub size: usize,
    pub leader_epoch: i32,
    pub crc: u32,
    pub codec: Codec,
    /// Every record's timestamp is `max_timestamp`, which the broker set.
    pub has_append_time: bool,
    pub is_transactional: bool,
    pub is_control: bool,
    /// `base_timestamp` is when compaction may drop the batch's tombstones or marker.
    pub has_delete_horizon: bool,
    pub last_offset_delta: i32,
    pub base_timestamp: i64,
    pub max_timestamp: i64,
    pub producer: Producer,
    pub base_sequence: i32,
    pub count: i32,
}

impl Header {
    pub const SIZE: usize = 61;
    /// The length field counts only the bytes after itself.
    pub const LENGTH_END: usize = 12;

    /// The header of an uncompressed batch of no particular producer, for [`super::BatchBuilder`] to complete.
    pub fn plain(timestamp: i64) -> Self {
        Self {
            base_offset: 0,
            size: Self::SIZE,
            leader_epoch: 0,
            crc: 0,
            codec: Codec::None,
            has_append_time: false,
            is_transactional: false,
            is_control: false,
            has_delete_horizon: false,
            last_offset_delta: 0,
            base_timestamp: timestamp,
            max_timestamp: timestamp,
            producer: Producer::NONE,
            base_sequence: -1,
            count: 0,
        }
    }

    pub fn parse(bytes: &[u8]) -> Result<Self, BatchError> {
        if let Some(&magic) = bytes.get(MAGIC_AT).filter(|&&magic| magic != MAGIC) {
            return Err(BatchError::Magic(magic));
        }
        let mut fields = bytes.get(..Self::SIZE).ok_or(BatchError::NotOneBatch)?;
        let base_offset = fields.get_i64();
        let size = usize::try_from(fields.get_i32()).map_or(0, |length| length + Self::LENGTH_END);
        if size < Self::SIZE {
            return Err(BatchError::Length);
        }
        let leader_epoch = fields.get_i32();
        fields.advance(CRC_AT - MAGIC_AT);
        let (crc, attributes) = (fields.get_u32(), fields.get_i16());
        Ok(Self {
            base_offset,
            size,
            leader_epoch,
            crc,
            codec: Codec::from_id(attributes & CODEC_BITS)?,
            has_append_time: attributes & APPEND_TIME != 0,
            is_transactional: attributes & TRANSACTIONAL != 0,
            is_control: attributes & CONTROL != 0,
            has_delete_horizon: attributes & DELETE_HORIZON != 0,
            last_offset_delta: fields.get_i32(),
            base_timestamp: fields.get_i64(),
            max_timestamp: fields.get_i64(),
            producer: Producer { id: fields.get_i64(), epoch: fields.get_i16() },
            base_sequence: fields.get_i32(),
            count: fields.get_i32(),
        })
    }

    /// The offset after the batch's last.
    pub fn next_offset(&self) -> i64 {
        self.base_offset + i64::from(self.last_offset_delta) + 1
    }

    /// Writes this header over the start of `batch`, with the size and checksum of what is there.
    pub(crate) fn seal(mut self, batch: &mut [u8]) -> Self {
        let flag = |set: bool, bit: i16| if set { bit } else { 0 };
        self.size = batch.len();
        let mut fields = &mut batch[..Self::SIZE];
        fields.put_i64(self.base_offset);
        fields.put_i32((self.size - Self::LENGTH_END) as i32);
        fields.put_i32(self.leader_epoch);
        fields.put_u8(MAGIC);
        fields.put_u32(0);
        fields.put_i16(
            self.codec as i16
                | flag(self.has_append_time, APPEND_TIME)
                | flag(self.is_transactional, TRANSACTIONAL)
                | flag(self.is_control, CONTROL)
                | flag(self.has_delete_horizon, DELETE_HORIZON),
        );
        fields.put_i32(self.last_offset_delta);
        fields.put_i64(self.base_timestamp);
        fields.put_i64(self.max_timestamp);
        fields.put_i64(self.producer.id);
        fields.put_i16(self.producer.epoch);
        fields.put_i32(self.base_sequence);
        fields.put_i32(self.count);
        self.crc = checksum(batch);
        batch[CRC_AT..CHECKED_FROM].copy_from_slice(&self.crc.to_be_bytes());
        self
    }

    /// Gives an encoded batch its place in a log. The checksum covers neither field.
    pub fn stamp(batch: &mut [u8], base_offset: i64, leader_epoch: i32) {
        batch[..8].copy_from_slice(&base_offset.to_be_bytes());
        batch[Self::LENGTH_END..MAGIC_AT].copy_from_slice(&leader_epoch.to_be_bytes());
    }
}

pub(super) fn checksum(batch: &[u8]) -> u32 {
    crc_fast::crc32_iscsi(&batch[CHECKED_FROM..])
}
