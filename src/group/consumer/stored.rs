//! A `consumer` group as records of `__consumer_offsets`, in Kafka's formats (`ConsumerGroup*Key` and `*Value`).
//!
//! A key is its type, the group id, and for some the member id or the regular expression. Values are flexible.

use super::members::MemberId;
use super::topics::{Matches, Topics};
use super::{Assignor, ClassicProfile, Holding, Partitions, Profile, Progress, Subscription, TopicShape};
use crate::clock::millis;
use crate::group::Protocol;
use crate::group::codec::{Reader, Writer};
use crate::record::{Change, NotStored};

const EPOCH: i16 = 3;
const TOPICS: i16 = 4;
const PROFILE: i16 = 5;
const ASSIGNMENT_EPOCH: i16 = 6;
const TARGET: i16 = 7;
const HOLDING: i16 = 8;
const MATCHES: i16 = 16;
const VALUE_VERSION: i16 = 0;
/// Marks a nullable struct that is there.
const PRESENT: i8 = 1;

/// What one record says. `None` is a deletion: that of the epoch deletes the group, and that of a profile the member.
pub enum Update {
    Epoch(Option<i32>),
    Topics(Option<Topics>),
    AssignmentEpoch(Option<i32>),
    Matches(String, Option<Matches>),
    Profile(MemberId, Option<Box<Profile>>),
    Target(MemberId, Option<Partitions>),
    Holding(MemberId, Option<Holding>),
}

impl Update {
    pub(super) fn arrival(id: &MemberId, profile: Profile, target: Partitions, holding: Holding) -> [Self; 3] {
        [
            Self::Profile(id.clone(), Some(Box::new(profile))),
            Self::Target(id.clone(), Some(target)),
            Self::Holding(id.clone(), Some(holding)),
        ]
    }

    pub(super) fn removal(id: &MemberId) -> [Self; 3] {
        [Self::Holding(id.clone(), None), Self::Target(id.clone(), None), Self::Profile(id.clone(), None)]
    }

    pub(in crate::group) fn is_deletion(&self) -> bool {
        use Update::*;
        matches!(
            self,
            Epoch(None)
                | Topics(None)
                | AssignmentEpoch(None)
                | Matches(_, None)
                | Profile(_, None)
                | Target(_, None)
                | Holding(_, None)
        )
    }

    pub(super) fn encode(&self, group_id: &str) -> Result<Change, NotStored> {
        fn value<T>(
            value: &Option<T>,
            write: impl FnOnce(&mut Writer, &T) -> Result<(), NotStored>,
        ) -> Result<Option<Vec<u8>>, NotStored> {
            let Some(value) = value else { return Ok(None) };
            let mut out = Writer::flexible(VALUE_VERSION);
            write(&mut out, value).map(|()| Some(out.finish()))
        }
        let (kind, name, value) = match self {
            Self::Epoch(epoch) => (EPOCH, None, value(epoch, write_epoch)),
            Self::Topics(topics) => (TOPICS, None, value(topics, write_topics)),
            Self::AssignmentEpoch(epoch) => (ASSIGNMENT_EPOCH, None, value(epoch, write_epoch)),
            Self::Matches(regex, matches) => (MATCHES, Some(regex.as_str()), value(matches, write_matches)),
            Self::Profile(id, profile) => (PROFILE, Some(&**id), value(profile, |out, it| write_profile(out, it))),
            Self::Target(id, target) => (TARGET, Some(&**id), value(target, write_target)),
            Self::Holding(id, holding) => (HOLDING, Some(&**id), value(holding, write_holding)),
        };
        let mut key = Writer::new(kind);
        [group_id].into_iter().chain(name).try_fold(&mut key, |key, part| key.string(part))?;
        Ok(Change { key: key.finish(), value: value? })
    }

    /// `key` has been read as far as the group id.
    pub(in crate::group) fn decode(kind: i16, key: &mut Reader<'_>, value: Option<&[u8]>) -> Option<Self> {
        fn read<T>(value: Option<&[u8]>, read: impl FnOnce(&mut Reader<'_>) -> Option<T>) -> Option<Option<T>> {
            let Some(mut value) = value.map(Reader::flexible) else { return Some(None) };
            value.i16().filter(|&version| version == VALUE_VERSION)?;
            read(&mut value).map(Some)
        }
        Some(match kind {
            EPOCH => Self::Epoch(read(value, |value| value.i32())?),
            TOPICS => Self::Topics(read(value, read_topics)?),
            ASSIGNMENT_EPOCH => Self::AssignmentEpoch(read(value, |value| value.i32())?),
            MATCHES => Self::Matches(key.string()?, read(value, read_matches)?),
            PROFILE => Self::Profile(key.string()?.into(), read(value, read_profile)?.map(Box::new)),
            TARGET => Self::Target(key.string()?.into(), read(value, read_partitions)?),
            HOLDING => Self::Holding(key.string()?.into(), read(value, read_holding)?),
            _ => return None,
        })
    }
}

fn write_epoch(out: &mut Writer, epoch: &i32) -> Result<(), NotStored> {
    out.i32(*epoch).end();
    Ok(())
}

fn write_topics(out: &mut Writer, topics: &Topics) -> Result<(), NotStored> {
    out.count(topics.len());
    for (name, topic) in topics {
        let racks = 0;
        out.uuid(topic.id).string(name)?.i32(topic.partitions).count(racks).end();
    }
    out.end();
    Ok(())
}

fn read_topics(value: &mut Reader<'_>) -> Option<Topics> {
    let topics = value.array(|topic| {
        let (id, name, partitions) = (topic.uuid()?, topic.string()?, topic.i32()?);
        let _racks = topic.array(|_| None::<()>)?;
        topic.end().map(|_| (name, TopicShape { id, partitions }))
    });
    topics.map(Topics::from_iter)
}

fn write_matches(out: &mut Writer, matches: &Matches) -> Result<(), NotStored> {
    out.strings(&matches.names)?.i64(matches.topics_version).i64(matches.matched_ms).end();
    Ok(())
}

fn read_matches(value: &mut Reader<'_>) -> Option<Matches> {
    Some(Matches { names: value.array(Reader::string)?, topics_version: value.i64()?, matched_ms: value.i64()? })
}

fn write_profile(out: &mut Writer, profile: &Profile) -> Result<(), NotStored> {
    out.nullable_string(profile.instance_id.as_deref())?.nullable_string(profile.rack_id.as_deref())?;
    out.string(&profile.client_id)?.string(&profile.client_host)?;
    out.strings(&profile.subscription.names)?.string(profile.subscription.regex.as_deref().unwrap_or_default())?;
    out.i32(profile.rebalance_timeout.as_millis() as i32).nullable_string(profile.assignor.map(Assignor::name))?;
    let Some(classic) = &profile.classic else {
        out.end();
        return Ok(());
    };
    out.end_tagged(|out| {
        out.i8(PRESENT).i32(classic.session_timeout.as_millis() as i32).count(classic.protocols.len());
        for protocol in &classic.protocols {
            out.string(&protocol.name)?.bytes(&protocol.metadata).end();
        }
        out.end();
        Ok(())
    })
}

fn read_profile(value: &mut Reader<'_>) -> Option<Profile> {
    Some(Profile {
        instance_id: value.nullable_string()?,
        rack_id: value.nullable_string()?,
        client_id: value.string()?,
        client_host: value.string()?,
        subscription: Subscription::new(
            value.array(Reader::string)?,
            value.nullable_string()?.filter(|regex| !regex.is_empty()),
        ),
        rebalance_timeout: millis(value.i32()?),
        assignor: value.nullable_string()?.as_deref().and_then(Assignor::named),
        classic: match value.end()? {
            Some(mut classic) => Some(read_classic(&mut classic)?),
            None => None,
        },
    })
}

fn read_classic(value: &mut Reader<'_>) -> Option<ClassicProfile> {
    value.i8().filter(|&marker| marker == PRESENT)?;
    let session_timeout = millis(value.i32()?);
    let protocols = value.array(|protocol| {
        let (name, metadata) = (protocol.string()?, protocol.bytes()?);
        protocol.end().map(|_| Protocol { name, metadata })
    });
    Some(ClassicProfile { session_timeout, protocols: protocols.filter(|protocols| !protocols.is_empty())? })
}

fn write_target(out: &mut Writer, target: &Partitions) -> Result<(), NotStored> {
    write_partitions(out, target).end();
    Ok(())
}

fn write_holding(out: &mut Writer, holding: &Holding) -> Result<(), NotStored> {
    out.i32(holding.epoch).i32(holding.previous_epoch).i8(holding.progress as i8);
    write_partitions(out, &holding.assigned);
    write_partitions(out, &holding.revoking).end();
    Ok(())
}

fn read_holding(value: &mut Reader<'_>) -> Option<Holding> {
    Some(Holding {
        epoch: value.i32()?,
        previous_epoch: value.i32()?,
        progress: *[Progress::Stable, Progress::Revoking, Progress::Waiting].get(value.i8()? as usize)?,
        assigned: read_partitions(value)?,
        revoking: read_partitions(value)?,
    })
}

fn write_partitions<'a>(out: &'a mut Writer, partitions: &Partitions) -> &'a mut Writer {
    out.count(partitions.by_topic().count());
    partitions.by_topic().fold(out, |out, (id, indexes)| out.uuid(id).i32s(indexes).end())
}

fn read_partitions(value: &mut Reader<'_>) -> Option<Partitions> {
    let topics = value.array(|topic| {
        let (id, indexes) = (topic.uuid()?, topic.array(Reader::i32)?);
        topic.end().map(|_| (id, indexes))
    });
    topics.map(Partitions::of_topics)
}
