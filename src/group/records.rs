//! The records of `__consumer_offsets`, in Kafka's format, since lag monitors read them.
//!
//! Keys and values start with a 16-bit version; a key's version is also its type. Strings have a
//! 16-bit length, and bytes and arrays a 32-bit one.

use bytes::{Buf, BufMut, Bytes};

use super::{Classic, Commit};
use crate::record::{Change, NotStored};

const COMMIT_KEY: i16 = 1;
const CLASSIC_KEY: i16 = 2;
const COMMIT_WITH_EXPIRY: i16 = 1;
const COMMIT_WITH_EPOCH: i16 = 3;

/// What one record says of its group. `None` is a deletion.
pub enum Stored {
    Commit { topic: String, partition: i32, commit: Option<Commit> },
    Classic(Option<Box<Classic>>),
}

impl Stored {
    /// The group that a record is about and what it says, or `None` if it cannot be read.
    pub fn decode(key: &[u8], value: Option<&[u8]>) -> Option<(String, Self)> {
        fn unless_deleted<T>(value: Option<&[u8]>, read: fn(&mut Reader<'_>) -> Option<T>) -> Option<Option<T>> {
            value.map_or(Some(None), |value| read(&mut Reader(value)).map(Some))
        }
        let mut key = Reader(key);
        let (kind, group_id) = (key.i16()?, key.string()?);
        let stored = match kind {
            COMMIT_KEY => Self::Commit {
                topic: key.string()?,
                partition: key.i32()?,
                commit: unless_deleted(value, read_commit)?,
            },
            CLASSIC_KEY => Self::Classic(unless_deleted(value, Classic::read)?.map(Box::new)),
            _ => return None,
        };
        Some((group_id, stored))
    }
}

pub(super) fn commit(
    group_id: &str,
    topic: &str,
    partition: i32,
    commit: Option<&Commit>,
) -> Result<Change, NotStored> {
    let mut key = Writer::new(COMMIT_KEY);
    key.string(group_id)?.string(topic)?.i32(partition);
    Ok(Change { key: key.0, value: commit.map(write_commit).transpose()? })
}

pub(super) fn classic(group_id: &str, classic: Option<&Classic>) -> Result<Change, NotStored> {
    let mut key = Writer::new(CLASSIC_KEY);
    key.string(group_id)?;
    Ok(Change { key: key.0, value: classic.map(Classic::write).transpose()? })
}

fn write_commit(commit: &Commit) -> Result<Vec<u8>, NotStored> {
    let mut out = Writer::new(if commit.expires_ms.is_some() { COMMIT_WITH_EXPIRY } else { COMMIT_WITH_EPOCH });
    out.i64(commit.offset);
    match commit.expires_ms {
        Some(expires_ms) => out.string(&commit.metadata)?.i64(commit.committed_ms).i64(expires_ms),
        None => out.i32(commit.leader_epoch).string(&commit.metadata)?.i64(commit.committed_ms),
    };
    Ok(out.0)
}

fn read_commit(value: &mut Reader<'_>) -> Option<Commit> {
    let has_expiry = value.i16()? == COMMIT_WITH_EXPIRY;
    Some(Commit {
        offset: value.i64()?,
        leader_epoch: if has_expiry { -1 } else { value.i32()? },
        metadata: value.string()?,
        committed_ms: value.i64()?,
        expires_ms: if has_expiry { Some(value.i64()?) } else { None },
        log_offset: 0,
    })
}

pub(super) struct Writer(pub Vec<u8>);

impl Writer {
    pub fn new(version: i16) -> Self {
        let mut bytes = Vec::with_capacity(64);
        bytes.put_i16(version);
        Self(bytes)
    }

    pub fn i32(&mut self, number: i32) -> &mut Self {
        self.0.put_i32(number);
        self
    }

    pub fn i64(&mut self, number: i64) -> &mut Self {
        self.0.put_i64(number);
        self
    }

    pub fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.i32(bytes.len() as i32).0.put_slice(bytes);
        self
    }

    pub fn string(&mut self, text: &str) -> Result<&mut Self, NotStored> {
        self.nullable_string(Some(text))
    }

    pub fn nullable_string(&mut self, text: Option<&str>) -> Result<&mut Self, NotStored> {
        self.0.put_i16(text.map_or(Ok(-1), |text| text.len().try_into()).or(Err(NotStored))?);
        self.0.put_slice(text.unwrap_or_default().as_bytes());
        Ok(self)
    }
}

pub(super) struct Reader<'a>(pub &'a [u8]);

impl Reader<'_> {
    pub fn i16(&mut self) -> Option<i16> {
        self.0.try_get_i16().ok()
    }

    pub fn i32(&mut self) -> Option<i32> {
        self.0.try_get_i32().ok()
    }

    pub fn i64(&mut self) -> Option<i64> {
        self.0.try_get_i64().ok()
    }

    pub fn bytes(&mut self) -> Option<Bytes> {
        let length = self.i32()?.try_into().ok()?;
        self.0.split_off(..length).map(Bytes::copy_from_slice)
    }

    pub fn string(&mut self) -> Option<String> {
        self.nullable_string()?
    }

    pub fn nullable_string(&mut self) -> Option<Option<String>> {
        let Ok(length) = usize::try_from(self.i16()?) else { return Some(None) };
        String::from_utf8(self.0.split_off(..length)?.to_vec()).ok().map(Some)
    }
}
