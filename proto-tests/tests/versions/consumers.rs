//! The `consumer` group protocol.

use kafka_protocol::messages::ApiKey;
use proto_tests::wire::{CLIENT_ID, Connection, Consumer, Member, ResponseError, assert_ok, only, outcome, text};

use crate::Family;

pub const PROBES: Family = &[(ApiKey::ConsumerGroupHeartbeat, heartbeat), (ApiKey::ConsumerGroupDescribe, describe)];

const GROUP: &str = "billing";

fn heartbeat(kafka: &mut Connection, version: i16) {
    kafka.create_topic("orders", 2);
    let mut consumer = Consumer::new(GROUP, "");
    let mut join = consumer.join_request("orders");
    if version >= 1 {
        assert_eq!(outcome(kafka.call(&join).error_code), Err(ResponseError::InvalidRequest));
        join = join.with_member_id(text("own-id")).with_subscribed_topic_names(None);
        let invalid = join.clone().with_subscribed_topic_regex(Some(text("(")));
        assert_eq!(outcome(kafka.call(&invalid).error_code), Err(ResponseError::InvalidRegularExpression));
        join.subscribed_topic_regex = Some(text("ord.*"));
    }
    assert_eq!(consumer.accept(kafka.call(&join)), Ok(true));
    assert_eq!(kafka.beat(&mut consumer), Ok(version >= 1), "matches come one heartbeat later");
    assert_eq!(consumer.partitions(), [0, 1]);
    assert_eq!(kafka.beat(&mut consumer), Ok(false));

    assert_ok(kafka.call(&consumer.request().with_member_epoch(-1)).error_code);
    assert_eq!(kafka.beat(&mut consumer), Err(ResponseError::UnknownMemberId));
}

fn describe(kafka: &mut Connection, version: i16) {
    let topic = kafka.create_topic("orders", 2);
    kafka.subscribe(GROUP, "reader", "orders");
    let group = kafka.describe_consumer_group(GROUP);
    assert_ok(group.error_code);
    assert_eq!([&*group.group_state, &*group.assignor_name], ["Stable", "uniform"]);
    let member = only(group.members);
    assert_eq!([&*member.member_id, &*member.client_id], ["reader", CLIENT_ID]);
    assert_eq!(member.member_type, if version >= 1 { 1 } else { -1 });
    assert_eq!(member.assignment, member.target_assignment);
    let assigned = only(member.assignment.topic_partitions);
    assert_eq!((assigned.topic_id, assigned.topic_name, assigned.partitions), (topic.id, topic.name(), vec![0, 1]));

    kafka.form_group(Member::new("classic"));
    for other in ["classic", "missing"] {
        assert_eq!(outcome(kafka.describe_consumer_group(other).error_code), Err(ResponseError::GroupIdNotFound));
    }
    assert_eq!(outcome(kafka.describe_consumer_group("").error_code), Err(ResponseError::InvalidGroupId));
}
