//! ConsumerGroupHeartbeat v0-1. From v1 a member brings its own id, and may subscribe by regular expression.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use kafka_protocol::ResponseError::*;
use kafka_protocol::messages::consumer_group_heartbeat_response::{Assignment, TopicPartitions};
use kafka_protocol::messages::{ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse};
use uuid::Uuid;

use crate::auth::{Operation, Resource};
use crate::capacity::Limit;
use crate::clock::millis;
use crate::group::consumer::{AWAY, Assignor, Beat, JOINING, Partitions, Standing};
use crate::kafka::context::Context;
use crate::kafka::failure::{ErrorFields, Failure, require};

const UNCHANGED: i32 = -1;

pub fn handle(cx: &Context<'_>, mut request: ConsumerGroupHeartbeatRequest) -> ConsumerGroupHeartbeatResponse {
    if cx.version == 0 && request.member_epoch == JOINING && request.member_id.is_empty() {
        request.member_id = BASE64_URL_SAFE_NO_PAD.encode(Uuid::new_v4()).into();
    }
    let response = ConsumerGroupHeartbeatResponse::default();
    match beat(cx, &request) {
        Ok(standing) => response
            .with_member_id(Some(request.member_id))
            .with_member_epoch(standing.epoch)
            .with_heartbeat_interval_ms(standing.heartbeat_interval.as_millis() as i32)
            .with_assignment(standing.assigned.as_ref().map(assignment)),
        refused => response.with_error_code(refused.code()).with_error_message(refused.message()),
    }
}

fn beat(cx: &Context<'_>, request: &ConsumerGroupHeartbeatRequest) -> Result<Standing, Failure> {
    cx.authorize_group(Operation::Read, &request.group_id)?;
    cx.namespace.require(Limit::AllRequests)?;
    super::checks::check_group(cx, &request.group_id)?;
    let names = request.subscribed_topic_names.as_deref();
    names.into_iter().flatten().try_for_each(|name| cx.authorize(Operation::Describe, Resource::Topic(name)))?;
    check(request)?;
    let assignor = request.server_assignor.as_deref().map(|name| {
        let unknown = || format!("There is no assignor {name:?}; the broker has uniform and range.");
        Assignor::named(name).ok_or_else(|| Failure::new(UnsupportedAssignor, unknown()))
    });
    let beat = Beat {
        member_id: &request.member_id,
        epoch: request.member_epoch,
        instance_id: request.instance_id.as_deref(),
        rack_id: request.rack_id.as_deref(),
        client_id: cx.client_id(),
        client_host: &cx.client_host(),
        rebalance_timeout: Some(request.rebalance_timeout_ms).filter(|&ms| ms != UNCHANGED).map(millis),
        names: names.map(|names| names.iter().map(|name| name.to_string()).collect()),
        regex: request.subscribed_topic_regex.as_deref(),
        assignor: assignor.transpose()?,
        owned: request.topic_partitions.as_ref().map(|topics| {
            Partitions::of_topics(topics.iter().map(|topic| (topic.topic_id, topic.partitions.iter().copied())))
        }),
        may_describe: &|name| cx.may(Operation::Describe, Resource::Topic(name)),
    };
    Ok(cx.namespace.with_group(&request.group_id, |group, at| group.beat(at, &beat))?)
}

fn check(request: &ConsumerGroupHeartbeatRequest) -> Result<(), Failure> {
    let valid = |holds, message| require(holds, InvalidRequest, message);
    let ids =
        [Some(&*request.group_id), Some(&request.member_id), request.instance_id.as_ref(), request.rack_id.as_ref()];
    let is_blank = ids.into_iter().flatten().any(|id| id.trim().is_empty());
    valid(!is_blank, "The ids of the group, the member, its instance and its rack must not be empty.")?;
    match request.member_epoch {
        JOINING => {
            valid(request.rebalance_timeout_ms != UNCHANGED, "A member that joins must give its rebalance time-out.")?;
            let owns_nothing = request.topic_partitions.as_ref().is_some_and(Vec::is_empty);
            valid(owns_nothing, "A member that joins must give an empty list of partitions.")?;
            let subscribes = request.subscribed_topic_names.is_some() || request.subscribed_topic_regex.is_some();
            valid(subscribes, "A member that joins must give topic names or a regular expression.")
        }
        AWAY => valid(request.instance_id.is_some(), "Only a static member can leave with epoch -2."),
        epoch => valid(epoch > AWAY, "A member's epoch cannot be below -2."),
    }
}

fn assignment(partitions: &Partitions) -> Assignment {
    let topics = partitions
        .by_topic()
        .map(|(id, indexes)| TopicPartitions::default().with_topic_id(id).with_partitions(indexes.collect()));
    Assignment::default().with_topic_partitions(topics.collect())
}
