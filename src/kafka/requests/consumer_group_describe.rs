//! ConsumerGroupDescribe v0-1, for groups on the `consumer` protocol. From v1 it tells which members are classic.

use kafka_protocol::messages::consumer_group_describe_response::{Assignment, DescribedGroup, Member, TopicPartitions};
use kafka_protocol::messages::{ConsumerGroupDescribeRequest, ConsumerGroupDescribeResponse, GroupId};

use super::checks::check_named;
use crate::auth::{Operation, Resource};
use crate::group::GroupError;
use crate::group::consumer::{self, Consumer, Partitions};
use crate::kafka::context::{Context, text};
use crate::kafka::failure::{ErrorFields, Failure};

pub fn handle(cx: &Context<'_>, request: ConsumerGroupDescribeRequest) -> ConsumerGroupDescribeResponse {
    let answer = |id: &GroupId| match find(cx, id) {
        Ok(group) => group.with_authorized_operations(
            cx.authorized_operations(request.include_authorized_operations, Resource::Group(id)),
        ),
        refused => DescribedGroup::default().with_error_code(refused.code()).with_error_message(refused.message()),
    };
    let groups = request.group_ids.iter().map(|id| answer(id).with_group_id(id.clone()));
    let entries =
        |member: &Member| 1 + member.subscribed_topic_names.len() + 2 * member.target_assignment.topic_partitions.len();
    let groups = groups.take_while(|group| cx.affords_part(group, group.members.iter().map(entries).sum()));
    ConsumerGroupDescribeResponse::default().with_groups(groups.collect())
}

fn find(cx: &Context<'_>, id: &str) -> Result<DescribedGroup, Failure> {
    cx.authorize_group(Operation::Describe, id)?;
    check_named(id)?;
    let found = cx.namespace.inspect_group(id, |group| describe(cx, group.consumer()?));
    found.unwrap_or_else(|| Err(GroupError::UnknownGroup.into()))
}

fn describe(cx: &Context<'_>, group: &Consumer) -> Result<DescribedGroup, Failure> {
    let members = group.members().map(|(id, consumer::Member { profile, target, holding, .. })| {
        Ok(Member::default()
            .with_member_id(text(id))
            .with_instance_id(profile.instance_id.as_deref().map(text))
            .with_rack_id(profile.rack_id.as_deref().map(text))
            .with_member_epoch(holding.epoch)
            .with_client_id(text(&profile.client_id))
            .with_client_host(text(&profile.client_host))
            .with_subscribed_topic_names(profile.subscription.names.iter().map(|name| text(name)).collect())
            .with_subscribed_topic_regex(Some(text(profile.subscription.regex.as_deref().unwrap_or_default())))
            .with_assignment(assignment(cx, &holding.assigned)?)
            .with_target_assignment(assignment(cx, target)?)
            .with_member_type(profile.classic.is_none().into()))
    });
    Ok(DescribedGroup::default()
        .with_group_state(group.state().into())
        .with_group_epoch(group.epoch())
        .with_assignment_epoch(group.assignment_epoch())
        .with_assignor_name(group.assignor().name().into())
        .with_members(members.collect::<Result<_, Failure>>()?))
}

/// Leaves out deleted topics. One that the client may not see hides the whole group.
fn assignment(cx: &Context<'_>, partitions: &Partitions) -> Result<Assignment, Failure> {
    let existing = partitions.by_topic().filter_map(|(id, indexes)| Some((cx.namespace.topic_by_id(id)?, indexes)));
    let topics = existing.map(|(topic, indexes)| {
        cx.authorize(Operation::Describe, Resource::Topic(topic.name()))?;
        let named = TopicPartitions::default().with_topic_id(topic.id).with_topic_name(text(topic.name()));
        Ok(named.with_partitions(indexes.collect()))
    });
    Ok(Assignment::default().with_topic_partitions(topics.collect::<Result<_, Failure>>()?))
}
