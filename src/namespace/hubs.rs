//! Topics as Event Hubs clients know them: hubs, each with consumer groups that have nothing to do with Kafka's.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

use parking_lot::Mutex;

use super::receive::Seat;
use super::{Namespace, Topic, TopicError, WriteError};
use crate::auth::sas::TokenError;
use crate::capacity::{Limit, Refusal};
use crate::clock::FOREVER;
use crate::config::{DEFAULT_CONSUMER_GROUP, InvalidGroupName, check_group_name};
use crate::event::value::Malformed;
use crate::log::Arrival;
use crate::metrics::Scrape;
use crate::metrics::series::{AMQP_OWNER_EPOCH, AMQP_OWNERS, AMQP_RECEIVERS, AMQP_STEALS, SERVER_BUSY};
use crate::ownership::{Denied, Receivers};

/// The texts are Azure's where they are known: SDKs tell some errors apart by them.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum HubError {
    #[error("The messaging entity '{0}' could not be found.")]
    NotFound(String),
    #[error("The specified partition is invalid for an EventHub partition sender or receiver. It should be between 0 and {}.", .0 - 1)]
    Partition(i32),
    #[error("The supplied {what} '{given}' is invalid. The last {what} in the system is '{last}'")]
    PastEnd { what: &'static str, given: i64, last: i64 },
    #[error("The message exceeds the limit ({0} bytes) currently allowed.")]
    TooLarge(usize),
    #[error("{0}")]
    Invalid(String),
    #[error(
        "The request was terminated because the entity is being throttled. Error code : 50002. Please wait 4 seconds and try again."
    )]
    Busy,
    #[error(
        "The request was terminated because the namespace {0} is being throttled. Error code : 50009. Please wait 2 seconds and try again."
    )]
    OutOfCredits(String),
    #[error(transparent)]
    Quota(Refusal),
    #[error(transparent)]
    Denied(#[from] Denied),
    #[error(transparent)]
    Token(#[from] TokenError),
    #[error("The events could not be stored or read; see the broker's log.")]
    Storage,
}

impl From<Malformed> for HubError {
    fn from(error: Malformed) -> Self {
        Self::Invalid(error.to_string())
    }
}

impl From<InvalidGroupName> for HubError {
    fn from(error: InvalidGroupName) -> Self {
        Self::Invalid(error.to_string())
    }
}

impl HubError {
    pub(super) fn of_write(error: WriteError, hub: &Topic) -> Self {
        match error {
            WriteError::UnknownPartition => Self::NotFound(hub.name().to_owned()),
            WriteError::NotStored(_) => Self::Storage,
            other => Self::Invalid(other.to_string()),
        }
    }
}

/// What a hub keeps in memory, for as long as its topic exists.
#[derive(Default)]
pub(super) struct HubState {
    /// Counts the sends without a key, which take the partitions in turn.
    pub turn: AtomicU32,
    pub busy_answers: AtomicU64,
    /// By the group's name as it was created.
    pub groups: Mutex<BTreeMap<String, GroupState>>,
}

#[derive(Default)]
pub(super) struct GroupState {
    pub partitions: BTreeMap<i32, Receivers<Arc<Seat>>>,
    pub steals: u64,
}

pub struct PartitionInfo {
    pub first_sequence: i64,
    pub last: Option<Arrival>,
}

impl Topic {
    pub fn created_ms(&self) -> i64 {
        self.definition.created_ms
    }

    /// The count of partitions, as the partitioners take it.
    pub fn width(&self) -> NonZeroU32 {
        NonZeroU32::new(self.partition_count() as u32).expect("a topic has a partition")
    }

    pub fn consumer_groups(&self) -> impl Iterator<Item = &str> {
        [DEFAULT_CONSUMER_GROUP].into_iter().chain(self.definition.consumer_groups.iter().map(String::as_str))
    }

    /// Its name as it was created; case does not matter in `name`.
    pub fn consumer_group(&self, name: &str) -> Result<&str, HubError> {
        let group = self.consumer_groups().find(|known| known.eq_ignore_ascii_case(name));
        group.ok_or_else(|| HubError::NotFound(format!("{}/ConsumerGroups/{name}", self.name())))
    }

    pub fn partition_named(&self, id: &str) -> Result<i32, HubError> {
        id.parse().ok().filter(|&index| self.has_partition(index)).ok_or(HubError::Partition(self.partition_count()))
    }

    pub(super) fn report_hub(&self, scrape: &mut Scrape, namespace: &str) {
        let (name, busy_answers) = (self.name(), self.hub.busy_answers.load(Ordering::Relaxed));
        if busy_answers > 0 {
            scrape.sample(&SERVER_BUSY, namespace, [&name], busy_answers as f64);
        }
        for (group, GroupState { partitions, steals }) in self.hub.groups.lock().iter() {
            let owners = partitions.iter().filter_map(|(partition, receivers)| Some((partition, receivers.owner()?.1)));
            for (partition, epoch) in owners.clone() {
                scrape.sample(&AMQP_OWNER_EPOCH, namespace, [group, &name, partition], epoch as f64);
            }
            let receivers: usize = partitions.values().map(Receivers::len).sum();
            let values = [
                (&AMQP_RECEIVERS, receivers as f64),
                (&AMQP_OWNERS, owners.count() as f64),
                (&AMQP_STEALS, *steals as f64),
            ];
            scrape.samples(namespace, [group, &name], &values);
        }
    }
}

impl Namespace {
    /// The topic of this name, or else the one that differs from it only in case.
    pub fn hub(&self, name: &str) -> Result<Arc<Topic>, HubError> {
        let topic = self.topic(name).or_else(|| self.topic_in_any_case(name));
        topic.filter(|topic| !topic.is_internal).ok_or_else(|| HubError::NotFound(name.to_owned()))
    }

    /// Describing a hub uses up some of the budget, but is answered at once even when there is none.
    pub fn charge_for_description(&self) {
        let _ = self.admit_management(1, FOREVER);
    }

    pub(super) fn server_busy(&self, hub: &Topic, refusal: Refusal) -> HubError {
        hub.hub.busy_answers.fetch_add(1, Ordering::Relaxed);
        if refusal == Refusal::Busy(Limit::Credits) {
            HubError::OutOfCredits(self.name.clone())
        } else {
            HubError::Busy
        }
    }

    pub fn partition_info(&self, hub: &Topic, partition: i32) -> Result<PartitionInfo, HubError> {
        self.read_hub(hub, partition, |log| {
            Ok(PartitionInfo { first_sequence: log.start_offset(), last: log.last_arrival()? })
        })
    }

    /// Returns whether the group is new.
    pub fn create_consumer_group(&self, hub: &str, name: &str) -> Result<bool, HubError> {
        let hub = self.hub(hub)?;
        if hub.consumer_group(name).is_ok() {
            return Ok(false);
        }
        check_group_name(name)?;
        self.change_groups(&hub, |groups| {
            groups.retain(|known| !known.eq_ignore_ascii_case(name));
            groups.push(name.to_owned());
            self.check_quota(Limit::ConsumerGroups, 1 + groups.len()).map_err(HubError::Quota)
        })?;
        Ok(true)
    }

    /// Disconnects the group's receivers.
    pub fn delete_consumer_group(&self, hub: &str, name: &str) -> Result<(), HubError> {
        let hub = self.hub(hub)?;
        let name = hub.consumer_group(name)?;
        if name == DEFAULT_CONSUMER_GROUP {
            return Err(HubError::Invalid(format!("The consumer group {name} cannot be deleted.")));
        }
        self.change_groups(&hub, |groups| {
            groups.retain(|known| known != name);
            Ok(())
        })?;
        let gone = HubError::NotFound(format!("{}/ConsumerGroups/{name}", hub.name()));
        let state = hub.hub.groups.lock().remove(name).unwrap_or_default();
        state.partitions.values().flat_map(Receivers::ids).for_each(|seat| seat.end(gone.clone()));
        Ok(())
    }

    fn change_groups(
        &self,
        hub: &Topic,
        change: impl FnOnce(&mut Vec<String>) -> Result<(), HubError>,
    ) -> Result<(), HubError> {
        let mut refusal = None;
        let changed = self.change_topic(hub.name(), false, |_, definition| {
            refusal = change(&mut definition.consumer_groups).err();
            if refusal.is_none() { Ok(()) } else { Err(TopicError::Unknown) }
        });
        changed.map_err(|error| match error {
            TopicError::NotStored(_) => HubError::Storage,
            _ => refusal.unwrap_or_else(|| HubError::NotFound(hub.name().to_owned())),
        })
    }
}
