//! Checks that several requests make in the same way.

use std::hash::Hash;
use std::sync::Arc;

use foldhash::{HashSet, HashSetExt};
use itertools::Itertools;
use kafka_protocol::ResponseError::*;
use kafka_protocol::messages::BrokerId;

use crate::auth::{Operation, Resource};
use crate::cluster::Replicas;
use crate::config::check_topic_name;
use crate::group::GroupError;
use crate::kafka::context::Context;
use crate::kafka::failure::{Failure, require};
use crate::namespace::{Isolation, Topic, TopicError};
use crate::txn::{self, Host, Transaction, TxnError};

/// A topic as it was looked up once for all its partitions in a request.
type LookedUp = Result<Arc<Topic>, Failure>;

pub fn repeated<T: Eq + Hash>(items: impl Iterator<Item = T>) -> HashSet<T> {
    let mut seen = HashSet::with_capacity(items.size_hint().0);
    items.filter_map(|item| seen.replace(item)).collect()
}

pub fn isolation(level: i8) -> Isolation {
    if level == 1 { Isolation::Committed } else { Isolation::Uncommitted }
}

pub fn partition_of<'a>(cx: &Context<'_>, topic: &'a LookedUp, index: i32) -> Result<&'a Arc<Topic>, Failure> {
    let topic = Some(topic.as_ref()?).filter(|topic| topic.has_partition(index)).ok_or(UnknownTopicOrPartition)?;
    cx.partition_spared(topic.name(), index).map(|()| topic)
}

/// As [`partition_of`], for requests that only the leader takes. `known_epoch` is -1 if the client gives none.
pub fn led_here<'a>(
    cx: &Context<'_>,
    topic: &'a LookedUp,
    index: i32,
    known_epoch: i32,
) -> Result<&'a Arc<Topic>, Failure> {
    let topic = topic.as_ref()?;
    cx.lead(topic, index, known_epoch).map(|_| topic)
}

pub fn replicas(cx: &Context<'_>, ids: &[BrokerId]) -> Result<Replicas, Failure> {
    let valid = |holds, message| require(holds, InvalidReplicaAssignment, message);
    valid(
        !ids.is_empty() && ids.iter().all_unique(),
        "A partition needs one replica or more, each on another broker.",
    )?;
    let brokers = ids.iter().map(|id| cx.namespace.broker_with_id(**id));
    let brokers: Replicas =
        brokers.collect::<Result<_, _>>().map_err(|error| Failure::new(InvalidReplicaAssignment, error))?;
    valid(brokers.iter().any(|&broker| cx.namespace.cluster().is_running(broker)), "All these brokers are stopped.")?;
    Ok(brokers)
}

/// As [`replicas`], for a new partition of a topic whose others have `factor` of them.
pub fn as_many_replicas(cx: &Context<'_>, ids: &[BrokerId], factor: usize) -> Result<Replicas, Failure> {
    require(ids.len() == factor, InvalidReplicaAssignment, "All partitions must have the same number of replicas.")?;
    replicas(cx, ids)
}

/// As [`Context::topic`], but tells a name that no topic can have from one that none has.
pub fn topic_to_describe(cx: &Context<'_>, operation: Operation, name: &str) -> LookedUp {
    cx.authorize(operation, Resource::Topic(name))?;
    check_topic_name(name).map_err(TopicError::from)?;
    cx.namespace.topic(name).ok_or(UnknownTopicOrPartition.into())
}

/// For requests that need a right on the cluster and none on the topic.
pub fn topic_to_administer(cx: &Context<'_>, name: &str) -> LookedUp {
    cx.authorize(Operation::Alter, Resource::Cluster)?;
    cx.namespace.topic(name).ok_or(UnknownTopicOrPartition.into())
}

pub fn visible_topics(cx: &Context<'_>) -> impl Iterator<Item = Arc<Topic>> {
    cx.namespace.topics().into_iter().filter(|topic| cx.may(Operation::Describe, Resource::Topic(topic.name())))
}

pub fn cluster_operations(cx: &Context<'_>, is_asked: bool) -> i32 {
    if is_asked && !cx.may(Operation::Describe, Resource::Cluster) {
        0
    } else {
        cx.authorized_operations(is_asked, Resource::Cluster)
    }
}

pub fn authorize_creation(cx: &Context<'_>, topic: &str) -> Result<(), Failure> {
    if cx.may(Operation::Create, Resource::Cluster) {
        cx.spared(Resource::Topic(topic))
    } else {
        cx.authorize(Operation::Create, Resource::Topic(topic))
    }
}

pub fn authorize_member(cx: &Context<'_>, group_id: &str) -> Result<(), Failure> {
    cx.authorize_group(Operation::Read, group_id)?;
    check_named(group_id)
}

/// For the requests that do not take the empty group id, under which old consumers commit.
pub fn check_named(group_id: &str) -> Result<(), Failure> {
    if group_id.is_empty() { Err(GroupError::InvalidGroupId.into()) } else { Ok(()) }
}

/// For requests that make a group exist.
pub fn check_group(cx: &Context<'_>, group_id: &str) -> Result<(), Failure> {
    require(cx.namespace.has_room_for_group(group_id), PolicyViolation, "The namespace has too many groups.")?;
    Ok(cx.namespace.check_group(group_id)?)
}

pub fn authorize_transactional_commit(cx: &Context<'_>, transactional_id: &str, group_id: &str) -> Result<(), Failure> {
    cx.authorize(Operation::Write, Resource::TransactionalId(transactional_id))?;
    cx.authorize(Operation::Read, Resource::Group(group_id))?;
    check_group(cx, group_id)
}

/// Acts on a transactional id that the client may write under.
pub fn with_transaction<T>(
    cx: &Context<'_>,
    id: &str,
    act: impl FnOnce(&mut Transaction, &mut dyn Host) -> Result<T, TxnError>,
) -> Result<T, Failure> {
    cx.authorize_transaction(Operation::Write, id)?;
    txn::check_id(id)?;
    Ok(cx.namespace.with_transaction(id, act)?)
}
