//! The subscriptions and assignments that classic consumers pass through the broker as bytes.
//!
//! Both start with a 16-bit version. Later versions only add fields, so any version can be read.

use bytes::Bytes;

use super::codec::{Reader, Writer};
use crate::record::NotStored;

const NEWEST_VERSION: i16 = 3;
const NO_USER_DATA: i32 = -1;

/// Partitions by topic name.
pub type Named = Vec<(String, Vec<i32>)>;

#[derive(Debug, Default)]
pub(super) struct Subscription {
    pub version: i16,
    pub topics: Vec<String>,
    /// What a cooperative member holds on to while it joins (KIP-429).
    pub owned: Named,
    pub rack_id: Option<String>,
}

impl Subscription {
    pub fn read(bytes: &[u8]) -> Option<Self> {
        let mut fields = Reader::new(bytes);
        let version = fields.i16().filter(|&version| version >= 0)?;
        let mut subscription = Self { version, topics: fields.array(Reader::string)?, ..Self::default() };
        if version >= 1 {
            let _user_data = fields.bytes()?;
            subscription.owned = read_named(&mut fields)?;
        }
        if version >= 3 {
            let _generation = fields.i32()?;
            subscription.rack_id = fields.nullable_string()?.filter(|rack| !rack.is_empty());
        }
        Some(subscription)
    }
}

#[derive(Debug, Default)]
pub(super) struct Assignment {
    pub partitions: Named,
    /// For the member's own assignor.
    pub user_data: Bytes,
}

impl Assignment {
    /// A member that the leader left out has no bytes at all.
    pub fn read(bytes: &[u8]) -> Option<Self> {
        let mut fields = Reader::new(bytes);
        if fields.i16().is_none() {
            return Some(Self::default());
        }
        Some(Self { partitions: read_named(&mut fields)?, user_data: fields.bytes().unwrap_or_default() })
    }

    /// `version` is that of the member's subscription.
    pub fn write(partitions: &Named, version: i16) -> Result<Bytes, NotStored> {
        let mut out = Writer::new(version.min(NEWEST_VERSION));
        write_named(&mut out, partitions)?;
        out.i32(NO_USER_DATA);
        Ok(out.finish().into())
    }
}

fn read_named(fields: &mut Reader<'_>) -> Option<Named> {
    fields.array(|topic| Some((topic.string()?, topic.array(Reader::i32)?)))
}

fn write_named(out: &mut Writer, partitions: &Named) -> Result<(), NotStored> {
    out.count(partitions.len());
    for (topic, indexes) in partitions {
        out.string(topic)?.i32s(indexes.iter().copied());
    }
    Ok(())
}
