//! Faults on Kafka requests: what a request is about, and which part of it an injected error is for.

use bytes::Bytes;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::*;
use uuid::Uuid;

use super::connection::Close;
use super::context::Context;
use super::failure::Failure;
use super::requests::settings::TOPIC;
use crate::auth::Resource;
use crate::fault::{About, Blow, Occasion, Request};
use crate::namespace::{Hit, Topic, TopicRef};

/// The fault that strikes this request, if any. The request is decoded once more for this.
pub fn strike(cx: &Context<'_>, body: &Bytes) -> Result<Option<Box<Hit>>, Close> {
    let request = Request::Kafka(cx.api.key);
    if !request.takes_faults() || !cx.api.serves(cx.version) {
        return Ok(None);
    }
    let (about, broker) = (&about(cx, body)?, Some(cx.namespace.broker_id(cx.client.broker())));
    Ok(cx.namespace.strike(&Occasion { request, client_id: Some(cx.client_id()), broker, about }).map(Box::new))
}

impl Context<'_> {
    /// Fails if a fault has an error for this resource as a whole.
    pub fn spared(&self, resource: Resource<'_>) -> Result<(), Failure> {
        self.unless_struck(|hit| match (&hit.topic, &hit.group) {
            _ if hit.partition.is_some() => false,
            (Some(topic), _) => matches!(resource, Resource::Topic(name) if self.namespace.stored_name(name) == *topic),
            (None, Some(group)) => matches!(resource, Resource::Group(id) if id == group),
            (None, None) => true,
        })
    }

    pub fn partition_spared(&self, topic: &str, index: i32) -> Result<(), Failure> {
        self.unless_struck(|hit| hit.partition == Some(index) && hit.topic.as_deref() == Some(topic))
    }

    fn unless_struck(&self, is_for: impl FnOnce(&Hit) -> bool) -> Result<(), Failure> {
        match self.hit.as_deref() {
            Some(hit @ Hit { blow: Blow::KafkaError(code), .. }) if is_for(hit) => {
                ResponseError::try_from_code(*code).map_or(Ok(()), |error| Err(Failure::new(error, "A fault was set.")))
            }
            _ => Ok(()),
        }
    }
}

fn about(cx: &Context<'_>, body: &Bytes) -> Result<About, Close> {
    let mut found = Finding { cx, about: About::default() };
    macro_rules! read {
        ($request:ty) => {
            cx.decode::<$request>(body.clone())?
        };
    }
    /// For a list of topics, each with its name, perhaps its id, and a list of partitions.
    macro_rules! partitions {
        ($topics:expr, $name:ident $(or $id:ident)?, $partitions:ident $(. $index:ident)?) => {
            for topic in $topics {
                let id = [$(topic.$id,)? Uuid::nil()][0];
                found.topic(&topic.$name, id, topic.$partitions.into_iter().map(|partition| partition$(.$index)?));
            }
        };
    }
    match cx.api.key {
        ApiKey::Produce => partitions!(read!(ProduceRequest).topic_data, name or topic_id, partition_data.index),
        ApiKey::Fetch => {
            let request = read!(FetchRequest);
            partitions!(request.topics, topic or topic_id, partitions.partition);
            for (topic, partition) in cx.namespace.fetch_sessions.partitions(request.session_id) {
                match topic {
                    TopicRef::Name(name) => found.topic(&name, Uuid::nil(), [partition]),
                    TopicRef::Id(id) => found.topic("", id, [partition]),
                }
            }
        }
        ApiKey::ListOffsets => partitions!(read!(ListOffsetsRequest).topics, name, partitions.partition_index),
        ApiKey::Metadata => match read!(MetadataRequest).topics.filter(|asked| cx.version > 0 || !asked.is_empty()) {
            Some(asked) => asked.into_iter().for_each(|it| found.whole(&it.name.unwrap_or_default(), it.topic_id)),
            None => cx.namespace.topics().iter().for_each(|topic| found.whole("", topic.id)),
        },
        ApiKey::OffsetCommit => {
            let request = read!(OffsetCommitRequest);
            found.groups([request.group_id]);
            partitions!(request.topics, name or topic_id, partitions.partition_index);
        }
        ApiKey::TxnOffsetCommit => {
            let request = read!(TxnOffsetCommitRequest);
            found.groups([request.group_id]);
            partitions!(request.topics, name or topic_id, partitions.partition_index);
        }
        ApiKey::OffsetDelete => {
            let request = read!(OffsetDeleteRequest);
            found.groups([request.group_id]);
            partitions!(request.topics, name, partitions.partition_index);
        }
        ApiKey::OffsetFetch => {
            let request = read!(OffsetFetchRequest);
            found.groups([request.group_id]);
            partitions!(request.topics.unwrap_or_default(), name, partition_indexes);
            for group in request.groups {
                found.groups([group.group_id]);
                partitions!(group.topics.unwrap_or_default(), name or topic_id, partition_indexes);
            }
        }
        ApiKey::DeleteRecords => partitions!(read!(DeleteRecordsRequest).topics, name, partitions.partition_index),
        ApiKey::OffsetForLeaderEpoch => {
            partitions!(read!(OffsetForLeaderEpochRequest).topics, topic, partitions.partition);
        }
        ApiKey::AddPartitionsToTxn => {
            partitions!(read!(AddPartitionsToTxnRequest).v3_and_below_topics, name, partitions)
        }
        ApiKey::DescribeProducers => partitions!(read!(DescribeProducersRequest).topics, name, partition_indexes),
        ApiKey::CreateTopics => read!(CreateTopicsRequest).topics.iter().for_each(|it| found.named(&it.name)),
        ApiKey::CreatePartitions => read!(CreatePartitionsRequest).topics.iter().for_each(|it| found.named(&it.name)),
        ApiKey::DeleteTopics => {
            let request = read!(DeleteTopicsRequest);
            request.topic_names.iter().for_each(|name| found.named(name));
            request.topics.into_iter().for_each(|it| found.whole(&it.name.unwrap_or_default(), it.topic_id));
        }
        ApiKey::DescribeTopicPartitions => {
            read!(DescribeTopicPartitionsRequest).topics.iter().for_each(|it| found.named(&it.name));
        }
        ApiKey::DescribeConfigs => {
            found.resources(
                read!(DescribeConfigsRequest).resources.iter().map(|it| (it.resource_type, &*it.resource_name)),
            );
        }
        ApiKey::AlterConfigs => {
            found.resources(
                read!(AlterConfigsRequest).resources.iter().map(|it| (it.resource_type, &*it.resource_name)),
            );
        }
        ApiKey::IncrementalAlterConfigs => {
            let request = read!(IncrementalAlterConfigsRequest);
            found.resources(request.resources.iter().map(|it| (it.resource_type, &*it.resource_name)));
        }
        ApiKey::FindCoordinator => {
            let request = read!(FindCoordinatorRequest);
            let keys = request.coordinator_keys.into_iter().chain([request.key]);
            found.groups(keys.filter(|_| request.key_type == 0).map(GroupId));
        }
        ApiKey::JoinGroup => found.groups([read!(JoinGroupRequest).group_id]),
        ApiKey::SyncGroup => found.groups([read!(SyncGroupRequest).group_id]),
        ApiKey::Heartbeat => found.groups([read!(HeartbeatRequest).group_id]),
        ApiKey::LeaveGroup => found.groups([read!(LeaveGroupRequest).group_id]),
        ApiKey::AddOffsetsToTxn => found.groups([read!(AddOffsetsToTxnRequest).group_id]),
        ApiKey::ConsumerGroupHeartbeat => found.groups([read!(ConsumerGroupHeartbeatRequest).group_id]),
        ApiKey::ConsumerGroupDescribe => found.groups(read!(ConsumerGroupDescribeRequest).group_ids),
        ApiKey::DescribeGroups => found.groups(read!(DescribeGroupsRequest).groups),
        ApiKey::DeleteGroups => found.groups(read!(DeleteGroupsRequest).groups_names),
        _ => {}
    }
    Ok(found.about)
}

struct Finding<'a> {
    cx: &'a Context<'a>,
    about: About,
}

impl Finding<'_> {
    fn topic(&mut self, name: &str, id: Uuid, partitions: impl IntoIterator<Item = i32>) {
        let namespace = self.cx.namespace;
        let by_id = namespace.topic_by_id(id).map(|topic| topic.name().to_owned());
        let name = by_id.unwrap_or_else(|| namespace.stored_name(name).into_owned());
        self.about.topics.push((name, partitions.into_iter().collect()));
    }

    fn named(&mut self, name: &str) {
        self.topic(name, Uuid::nil(), []);
    }

    /// With all the partitions that it has.
    fn whole(&mut self, name: &str, id: Uuid) {
        let topic = self.cx.namespace.topic_by_id(id).or_else(|| self.cx.namespace.topic(name));
        self.topic(name, id, 0..topic.as_deref().map_or(0, Topic::partition_count));
    }

    fn resources<'a>(&mut self, resources: impl Iterator<Item = (i8, &'a str)>) {
        resources.filter(|(kind, _)| *kind == TOPIC).for_each(|(_, name)| self.named(name));
    }

    fn groups(&mut self, ids: impl IntoIterator<Item = GroupId>) {
        self.about.groups.extend(ids.into_iter().map(|id| id.to_string()));
    }
}
