//! The `consumer` group protocol, one heartbeat at a time.

use kafka_protocol::messages::consumer_group_describe_response::DescribedGroup;
use kafka_protocol::messages::consumer_group_heartbeat_request::TopicPartitions;
use kafka_protocol::messages::{
    ConsumerGroupDescribeRequest, ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse,
};

use super::{Connection, Member, ResponseError, SESSION_TIMEOUT, only, outcome, text};

/// What a member on the `consumer` protocol remembers between heartbeats. Its generation is its epoch.
#[derive(Clone, Debug)]
pub struct Consumer {
    pub member: Member,
    assignment: Vec<TopicPartitions>,
    is_acknowledged: bool,
}

impl Consumer {
    pub fn new(group: &str, id: &str) -> Self {
        let member = Member { id: id.to_owned(), generation: 0, ..Member::new(group) };
        Self { member, assignment: Vec::new(), is_acknowledged: false }
    }

    /// The numbers of its partitions, whatever their topics.
    pub fn partitions(&self) -> Vec<i32> {
        self.assignment.iter().flat_map(|topic| topic.partitions.clone()).collect()
    }

    pub fn join_request(&self, topic: &str) -> ConsumerGroupHeartbeatRequest {
        self.request()
            .with_rebalance_timeout_ms(SESSION_TIMEOUT.as_millis() as i32)
            .with_subscribed_topic_names(Some(vec![text(topic)]))
    }

    /// A heartbeat, which acknowledges an assignment that is new.
    pub fn request(&self) -> ConsumerGroupHeartbeatRequest {
        ConsumerGroupHeartbeatRequest::default()
            .with_group_id(text(&self.member.group))
            .with_member_id(text(&self.member.id))
            .with_member_epoch(self.member.generation)
            .with_topic_partitions((!self.is_acknowledged).then(|| self.assignment.clone()))
    }

    /// Takes on what an answer gives. Returns whether that includes an assignment.
    pub fn accept(&mut self, response: ConsumerGroupHeartbeatResponse) -> Result<bool, ResponseError> {
        outcome(response.error_code)?;
        self.member.id = response.member_id.expect("a member id").to_string();
        self.member.generation = response.member_epoch;
        self.is_acknowledged = response.assignment.is_none();
        if let Some(assignment) = response.assignment {
            let topics = assignment.topic_partitions.into_iter();
            self.assignment = topics
                .map(|topic| TopicPartitions::default().with_topic_id(topic.topic_id).with_partitions(topic.partitions))
                .collect();
        }
        Ok(!self.is_acknowledged)
    }
}

impl Connection {
    pub fn subscribe(&mut self, group: &str, member_id: &str, topic: &str) -> Consumer {
        let mut consumer = Consumer::new(group, member_id);
        consumer.accept(self.call(&consumer.join_request(topic))).expect("join the group");
        consumer
    }

    pub fn beat(&mut self, consumer: &mut Consumer) -> Result<bool, ResponseError> {
        consumer.accept(self.call(&consumer.request()))
    }

    pub fn describe_consumer_group(&mut self, group: &str) -> DescribedGroup {
        only(self.call(&ConsumerGroupDescribeRequest::default().with_group_ids(vec![text(group)])).groups)
    }
}
