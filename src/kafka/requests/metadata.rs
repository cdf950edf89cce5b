//! Metadata v0-13: creation on request from v4, look-up by topic id from v12. A topic that is created
//! here is in the same answer, where Kafka has the client ask again.

use std::sync::Arc;

use itertools::Itertools;
use kafka_protocol::ResponseError::*;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::metadata_response::{
    MetadataResponseBroker, MetadataResponsePartition, MetadataResponseTopic,
};
use kafka_protocol::messages::{MetadataRequest, MetadataResponse};

use super::checks::{authorize_creation, cluster_operations, topic_to_describe, visible_topics};
use crate::auth::{Operation, Resource};
use crate::kafka::context::{Context, text};
use crate::kafka::failure::{ErrorFields, Failure, require};
use crate::kafka::routing::Node;
use crate::namespace::{NewTopic, Topic, TopicError};

pub fn handle(cx: &Context<'_>, request: MetadataRequest) -> MetadataResponse {
    let describe = |topic: &Topic| {
        let operations =
            cx.authorized_operations(request.include_topic_authorized_operations, Resource::Topic(topic.name()));
        MetadataResponseTopic::default()
            .with_name(Some(text(topic.name())))
            .with_topic_id(topic.id)
            .with_is_internal(topic.is_internal)
            .with_partitions((0..topic.partition_count()).map(|index| partition(cx, topic, index)).collect())
            .with_topic_authorized_operations(operations)
    };
    let answer = |asked: &MetadataRequestTopic| match find(cx, asked, request.allow_auto_topic_creation) {
        // As the client spelled it, where the tier ignores case.
        Ok(topic) if asked.topic_id.is_nil() => describe(&topic).with_name(asked.name.clone()),
        Ok(topic) => describe(&topic),
        failed => {
            // Only from v12 can an answer be without a name.
            let name = if cx.version >= 12 { asked.name.clone() } else { Some(asked.name.clone().unwrap_or_default()) };
            MetadataResponseTopic::default()
                .with_name(name)
                .with_topic_id(asked.topic_id)
                .with_error_code(failed.code())
        }
    };
    // v0 has no null, so there the empty list means all.
    let topics = match request.topics.as_ref().filter(|asked| cx.version > 0 || !asked.is_empty()) {
        Some(asked) => {
            let answers = asked.iter().unique_by(|asked| (&asked.name, asked.topic_id)).map(answer);
            answers.take_while(|topic| cx.affords_part(topic, topic.partitions.len())).collect()
        }
        None => {
            let listed =
                |topic: Arc<Topic>| describe(&topic).with_error_code(cx.spared(Resource::Topic(topic.name())).code());
            visible_topics(cx).map(listed).collect()
        }
    };
    let broker =
        |Node { id, host, port }| MetadataResponseBroker::default().with_node_id(id).with_host(host).with_port(port);
    MetadataResponse::default()
        .with_brokers(cx.nodes().map(broker).collect())
        .with_cluster_id(Some(text(&cx.namespace.cluster_id)))
        .with_controller_id(cx.controller_id())
        .with_topics(topics)
        .with_cluster_authorized_operations(cluster_operations(cx, request.include_cluster_authorized_operations))
}

fn partition(cx: &Context<'_>, topic: &Topic, index: i32) -> MetadataResponsePartition {
    let leadership = cx.namespace.leadership(topic, index);
    let leader =
        cx.partition_spared(topic.name(), index).and_then(|()| Ok(leadership.leader.ok_or(LeaderNotAvailable)?));
    let partition = MetadataResponsePartition::default().with_partition_index(index).with_error_code(leader.code());
    let partition = partition.with_leader_id(cx.id_of(leader.ok()));
    if cx.answers_as_event_hubs() {
        return partition;
    }
    partition
        .with_leader_epoch(leadership.epoch)
        .with_isr_nodes(cx.ids_of(leadership.in_sync()))
        .with_offline_replicas(cx.ids_of(leadership.offline()))
        .with_replica_nodes(cx.ids_of(leadership.replicas))
}

fn find(cx: &Context<'_>, asked: &MetadataRequestTopic, may_create: bool) -> Result<Arc<Topic>, Failure> {
    let Some(name) = asked.name.as_ref().filter(|_| asked.topic_id.is_nil()) else {
        require(cx.version >= 12, InvalidRequest, "Topic ids need v12.")?;
        return cx.topic_by_id(Operation::Describe, asked.topic_id);
    };
    let found = topic_to_describe(cx, Operation::Describe, name);
    let is_missing = found.code() == UnknownTopicOrPartition.code();
    if !(is_missing && may_create && cx.namespace.config().auto_create_topics) {
        return found;
    }
    authorize_creation(cx, name)?;
    match cx.namespace.create_topic(NewTopic { name, ..NewTopic::default() }) {
        Err(TopicError::Exists(_)) => topic_to_describe(cx, Operation::Describe, name),
        created => Ok(created?),
    }
}
