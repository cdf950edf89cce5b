//! OffsetFetch v1-10: all topics at once from v2, stable offsets from v7, several groups from v8,
//! member epochs from v9, topic ids from v10. The one-group form is translated to the later one and back.

use kafka_protocol::ResponseError::*;
use kafka_protocol::messages::offset_fetch_request::{OffsetFetchRequestGroup, OffsetFetchRequestTopics};
use kafka_protocol::messages::offset_fetch_response::*;
use kafka_protocol::messages::{OffsetFetchRequest, OffsetFetchResponse};

use crate::auth::{Operation, Resource};
use crate::group::Offsets;
use crate::kafka::context::{Context, text};
use crate::kafka::failure::{ErrorFields, Failure};

pub fn handle(cx: &Context<'_>, request: OffsetFetchRequest) -> OffsetFetchResponse {
    if cx.version >= 8 {
        let groups = request.groups.iter().take_while(|_| cx.check_cost().is_ok()).map(|asked| {
            let topics = fetch(cx, asked, request.require_stable);
            let group = OffsetFetchResponseGroup::default().with_group_id(asked.group_id.clone());
            group.with_error_code(topics.code()).with_topics(topics.unwrap_or_default())
        });
        return OffsetFetchResponse::default().with_groups(groups.collect());
    }
    let topics = request.topics.map(|topics| {
        let newer = topics.into_iter().map(|topic| {
            OffsetFetchRequestTopics::default().with_name(topic.name).with_partition_indexes(topic.partition_indexes)
        });
        newer.collect()
    });
    let asked = OffsetFetchRequestGroup::default().with_group_id(request.group_id).with_topics(topics);
    let fetched = fetch(cx, &asked, request.require_stable);
    let code = fetched.code();
    // v1 has no error of its own, so every partition carries it.
    let refused = |_| {
        asked
            .topics
            .iter()
            .flatten()
            .filter(|_| cx.version < 2)
            .map(|topic| answer(cx, topic, |_| no_offset(code)))
            .collect()
    };
    OffsetFetchResponse::default()
        .with_error_code(code)
        .with_topics(fetched.unwrap_or_else(refused).into_iter().map(older).collect())
}

fn fetch(
    cx: &Context<'_>,
    asked: &OffsetFetchRequestGroup,
    stable_only: bool,
) -> Result<Vec<OffsetFetchResponseTopics>, Failure> {
    cx.authorize_group(Operation::Describe, &asked.group_id)?;
    cx.namespace.with_group(&asked.group_id, |group, _| {
        group.check_fetch(asked.member_id.as_deref(), asked.member_epoch)?;
        let offsets = group.offsets();
        let read = |asked: &OffsetFetchRequestTopics| match name_of(cx, asked) {
            Ok(name) => answer(cx, asked, |partition| match cx.partition_spared(&name, partition) {
                Ok(()) => committed(offsets, &name, partition, stable_only),
                struck => no_offset(struck.code()),
            }),
            refused => answer(cx, asked, |_| no_offset(refused.code())),
        };
        Ok(match &asked.topics {
            Some(topics) => topics.iter().map(read).collect(),
            None if cx.answers_as_event_hubs() && group.summary().members == 0 => Vec::new(),
            None => everything(cx, offsets).map(|topic| read(&topic)).collect(),
        })
    })
}

fn name_of(cx: &Context<'_>, asked: &OffsetFetchRequestTopics) -> Result<String, Failure> {
    if cx.version >= 10 {
        return Ok(cx.topic_by_id(Operation::Describe, asked.topic_id)?.name().to_owned());
    }
    cx.authorize(Operation::Describe, Resource::Topic(&asked.name))
        .map(|()| cx.namespace.stored_name(&asked.name).into_owned())
}

/// The request that a client which asks for everything would have had to make.
fn everything(cx: &Context<'_>, offsets: &Offsets) -> impl Iterator<Item = OffsetFetchRequestTopics> {
    offsets.by_topic().iter().filter_map(|(name, commits)| {
        let asked = OffsetFetchRequestTopics::default()
            .with_name(text(name))
            .with_topic_id(cx.topic(Operation::Describe, name).ok()?.id);
        Some(asked.with_partition_indexes(commits.partitions().collect()))
    })
}

fn answer(
    cx: &Context<'_>,
    asked: &OffsetFetchRequestTopics,
    read: impl Fn(i32) -> OffsetFetchResponsePartitions,
) -> OffsetFetchResponseTopics {
    let partitions = asked.partition_indexes.iter().map(|&index| read(index).with_partition_index(index));
    let partitions =
        partitions.take_while(|partition| cx.affords(1, partition.metadata.as_ref().map_or(0, |text| text.len())));
    OffsetFetchResponseTopics::default()
        .with_name(asked.name.clone())
        .with_topic_id(asked.topic_id)
        .with_partitions(partitions.collect())
}

fn committed(offsets: &Offsets, topic: &str, partition: i32, stable_only: bool) -> OffsetFetchResponsePartitions {
    match offsets.get(topic, partition) {
        _ if stable_only && offsets.is_pending(topic, partition) => no_offset(UnstableOffsetCommit.code()),
        Some(commit) => OffsetFetchResponsePartitions::default()
            .with_committed_offset(commit.offset)
            .with_committed_leader_epoch(commit.leader_epoch)
            .with_metadata(Some(text(&commit.metadata))),
        None => no_offset(0),
    }
}

fn no_offset(error_code: i16) -> OffsetFetchResponsePartitions {
    OffsetFetchResponsePartitions::default().with_committed_offset(-1).with_error_code(error_code)
}

fn older(topic: OffsetFetchResponseTopics) -> OffsetFetchResponseTopic {
    let partitions = topic.partitions.into_iter().map(|partition| {
        OffsetFetchResponsePartition::default()
            .with_partition_index(partition.partition_index)
            .with_committed_offset(partition.committed_offset)
            .with_committed_leader_epoch(partition.committed_leader_epoch)
            .with_metadata(partition.metadata)
            .with_error_code(partition.error_code)
    });
    OffsetFetchResponseTopic::default().with_name(topic.name).with_partitions(partitions.collect())
}
