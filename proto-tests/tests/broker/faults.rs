//! Faults: whom they strike, and what each effect does. Sends by the Azure SDK are in `python/test_faults.py`.

use std::fmt::Debug;
use std::time::Duration;

use kafka_protocol::messages::*;
use kafka_protocol::protocol::Request;
use proto_tests::amqp::{Amqp, FLAG, event};
use proto_tests::wire::ResponseError::*;
use proto_tests::wire::{
    CLIENT_ID, Connection, Member, Topic, fetch_request, outcome, produce_request, produced, text,
};
use proto_tests::{Batch, Broker};
use serde_json::{Value, json};

const FAULTS: &str = "/api/v1/faults";

fn start() -> (Broker, Connection, Topic) {
    let broker = Broker::with(&[&FLAG[..], &["--topic", "orders:2"]].concat());
    let mut kafka = broker.connect();
    let topic = kafka.topic("orders").unwrap();
    (broker, kafka, topic)
}

#[track_caller]
fn set(broker: &Broker, fault: Value) -> Value {
    let reply = broker.http().post(FAULTS, &fault);
    assert_eq!(reply.status, 201, "{}", reply.body);
    reply.json()["id"].clone()
}

fn hits(broker: &Broker) -> Vec<(u64, bool)> {
    let listed = broker.http().get(FAULTS).json();
    listed.as_array().unwrap().iter().map(|it| (it["hits"].as_u64().unwrap(), it["active"] == true)).collect()
}

#[test]
fn an_error_about_a_fetch_session_is_for_the_whole_fetch() {
    let (broker, mut kafka, topic) = start();
    set(&broker, json!({ "effect": "error", "error": "FETCH_SESSION_ID_NOT_FOUND", "request": "Fetch" }));
    let response = kafka.call(&fetch_request(&topic, 0, 0));
    assert_eq!((outcome(response.error_code), response.responses.len()), (Err(FetchSessionIdNotFound), 0));
}

#[test]
fn an_error_strikes_only_what_it_names_and_only_so_often() {
    let (broker, mut kafka, topic) = start();
    let other = kafka.create_topic("other", 2);
    let error = json!({ "effect": "error", "error": "NOT_ENOUGH_REPLICAS" });
    let with = |choice: Value| {
        Value::Object(
            error.as_object().unwrap().clone().into_iter().chain(choice.as_object().unwrap().clone()).collect(),
        )
    };
    set(&broker, with(json!({ "request": "produce", "topic": "orders", "partition": 1, "times": 2 })));
    set(&broker, with(json!({ "client_id": "somebody else" })));
    set(&broker, with(json!({ "group": "g", "client_id": CLIENT_ID })));

    assert_eq!(kafka.produce(&other, 1, Batch::of(["a"])), Ok(0));
    assert_eq!(kafka.produce(&topic, 0, Batch::of(["a"])), Ok(0));
    let mut both = produce_request(&topic, 0, Batch::of(["b"]));
    both.topic_data.extend(produce_request(&topic, 1, Batch::of(["b"])).topic_data);
    let answers = kafka.call(&both).responses.into_iter().map(|topic| outcome(topic.partition_responses[0].error_code));
    assert_eq!(Vec::from_iter(answers), [Ok(()), Err(NotEnoughReplicas)]);
    assert_eq!(kafka.produce(&topic, 1, Batch::of(["c"])), Err(NotEnoughReplicas));
    assert_eq!(kafka.produce(&topic, 1, Batch::of(["d"])), Ok(0));

    assert_eq!(kafka.commit(&Member::new("g"), &topic, 0, 1), Err(NotEnoughReplicas));
    assert_eq!(kafka.commit(&Member::new("h"), &topic, 0, 1), Ok(()));
    assert_eq!(hits(&broker), [(2, false), (0, true), (1, true)]);
    assert_eq!(broker.http().delete(&format!("{FAULTS}/3")).json()["hits"], 1);
    assert_eq!(kafka.committed("g", &topic, 0), None);
    assert_eq!(broker.http().delete(FAULTS).status, 204);
    assert_eq!(hits(&broker), []);
}

#[test]
fn a_fetch_session_is_struck_on_partitions_that_it_no_longer_names() {
    let (broker, mut kafka, topic) = start();
    let session_id = kafka.call(&fetch_request(&topic, 1, 0).with_session_epoch(0)).session_id;
    set(&broker, json!({ "effect": "error", "error": 6, "topic": "orders", "partition": 1 }));
    let response = kafka.call(&FetchRequest::default().with_session_id(session_id).with_session_epoch(1));
    assert_eq!(outcome(response.responses[0].partitions[0].error_code), Err(NotLeaderOrFollower));
}

/// Sends a request under an error and under a throttle, and looks for them anywhere in its answers.
fn try_faults<R: Request<Response: Debug>>(broker: &Broker, request: R, choice: (&str, &str)) -> String {
    let name = format!("{:?}", ApiKey::try_from(R::KEY).unwrap());
    let mut kafka = broker.connect();
    let version = if name == "AddPartitionsToTxn" { 3 } else { kafka.version::<R>() };
    for (effect, field, number, shown) in
        [("error", "error", 89, "error_code"), ("throttle", "ms", 1, "throttle_time_ms")]
    {
        set(broker, json!({ "effect": effect, field: number, "request": name, choice.0: choice.1, "times": 1 }));
        let answer = format!("{:?}", kafka.call_at(version, &request));
        assert!(answer.contains(&format!("{shown}: {number}")), "{name} under {effect}: {answer}");
    }
    name
}

#[test]
fn every_request_that_a_fault_can_name_takes_an_error_and_a_throttle() {
    let (broker, _, orders) = start();
    let (mut tried, member) = (Vec::new(), Member::new("g"));
    /// A request with only these fields, each list with one element.
    macro_rules! try_each {
        ($($choice:expr => $request:ident { $($field:ident $([$at:literal] $(. $inner:ident $([$inner_at:literal])?)?)? = $value:expr),* };)*) => {$({
            #[allow(unused_mut)]
            let mut request = $request::default();
            $($(if request.$field.len() == $at { request.$field.push(Default::default()); })?)*
            $(request.$field$([$at]$(.$inner$([$inner_at])?)?)? = $value;)*
            tried.push(try_faults(&broker, request, $choice));
        })*};
    }
    fn one<T: Default>() -> Vec<T> {
        vec![T::default()]
    }
    let (topic, group, client) = (("topic", "orders"), ("group", "g"), ("client_id", CLIENT_ID));
    let name = || orders.name();
    try_each! {
        topic => ListOffsetsRequest { topics[0].name = name(), topics[0].partitions = one() };
        topic => MetadataRequest { topics = None };
        topic => OffsetCommitRequest { topics[0].topic_id = orders.id, topics[0].partitions = one() };
        group => OffsetDeleteRequest { group_id = text("g") };
        topic => TxnOffsetCommitRequest { topics[0].topic_id = orders.id, topics[0].partitions = one() };
        topic => DeleteRecordsRequest { topics[0].name = name(), topics[0].partitions = one() };
        topic => OffsetForLeaderEpochRequest { topics[0].topic = name(), topics[0].partitions = one() };
        topic => AddPartitionsToTxnRequest { v3_and_below_topics[0].name = name(), v3_and_below_topics[0].partitions = one() };
        topic => DescribeProducersRequest { topics[0].name = name(), topics[0].partition_indexes = one() };
        topic => CreateTopicsRequest { topics[0].name = name() };
        topic => CreatePartitionsRequest { topics[0].name = name() };
        topic => DescribeTopicPartitionsRequest { topics[0].name = name() };
        topic => DescribeConfigsRequest { resources[0].resource_type = 2, resources[0].resource_name = name().0 };
        topic => AlterConfigsRequest { resources[0].resource_type = 2, resources[0].resource_name = name().0 };
        topic => IncrementalAlterConfigsRequest { resources[0].resource_type = 2, resources[0].resource_name = name().0 };
        group => OffsetFetchRequest { groups[0].group_id = text("g") };
        group => FindCoordinatorRequest { coordinator_keys[0] = text("g") };
        group => LeaveGroupRequest { group_id = text("g") };
        group => DescribeGroupsRequest { groups[0] = text("g") };
        group => DeleteGroupsRequest { groups_names[0] = text("g") };
        group => AddOffsetsToTxnRequest { group_id = text("g") };
        group => ConsumerGroupHeartbeatRequest { group_id = text("g") };
        group => ConsumerGroupDescribeRequest { group_ids[0] = text("g") };
        client => ApiVersionsRequest {};
        client => ListGroupsRequest {};
        client => InitProducerIdRequest { transactional_id = None };
        client => EndTxnRequest {};
        client => DescribeAclsRequest {};
        client => CreateAclsRequest { creations = one() };
        client => DeleteAclsRequest { filters = one() };
        client => DescribeLogDirsRequest {};
        client => ElectLeadersRequest {};
        client => AlterPartitionReassignmentsRequest {};
        client => ListPartitionReassignmentsRequest {};
        client => DescribeClientQuotasRequest {};
        client => DescribeUserScramCredentialsRequest {};
        client => AlterUserScramCredentialsRequest { deletions = one() };
        client => DescribeClusterRequest {};
        client => DescribeTransactionsRequest { transactional_ids = one() };
        client => ListTransactionsRequest {};
        client => ListConfigResourcesRequest {};
    }
    tried.extend([
        try_faults(&broker, produce_request(&orders, 0, Batch::of(["a"])), topic),
        try_faults(&broker, fetch_request(&orders, 0, 0), topic),
        try_faults(&broker, member.join_request(), group),
        try_faults(&broker, member.sync_request(), group),
        try_faults(&broker, member.heartbeat_request(), group),
    ]);
    try_each! { topic => DeleteTopicsRequest { topics[0].topic_id = orders.id }; }

    let refusal = broker.http().post(FAULTS, &json!({ "effect": "disconnect", "request": "?" })).json();
    let mut named: Vec<_> = refusal["error"].as_str().unwrap().split_once("one of ").unwrap().1.split(", ").collect();
    named.retain(|name| !tried.iter().any(|tried| tried == name));
    assert_eq!(named, ["AmqpSend", "HttpSend"]);
}

#[test]
fn a_dropped_connection_applies_nothing_and_a_lost_answer_applies_all() {
    for (effect, stored) in [("disconnect", &["a"][..]), ("lose_answer", &["a", "b"])] {
        let (broker, mut kafka, topic) = start();
        set(&broker, json!({ "effect": effect, "request": "Produce", "skip": 1, "times": 1 }));
        let [first, _] = ["a", "b"].map(|value| kafka.send(&produce_request(&topic, 0, Batch::of([value]))));
        assert_eq!(produced(kafka.receive(first)), Ok(0));
        kafka.assert_closed();
        assert_eq!(broker.connect().values(&topic, 0), stored);
    }
}

#[test]
fn a_delay_holds_the_answer_until_its_time_or_its_removal() {
    let (broker, mut kafka, topic) = start();
    broker.http().pause_clock();
    let id = set(&broker, json!({ "effect": "delay", "ms": 60_000, "request": "Produce" }));
    let first = kafka.send(&produce_request(&topic, 0, Batch::of(["a"])));
    proto_tests::wait::until("the write", || broker.connect().values(&topic, 0) == ["a"]);
    broker.http().advance_clock(Duration::from_secs(59));
    assert!(kafka.is_silent());
    broker.http().advance_clock(Duration::from_secs(1));
    assert_eq!(produced(kafka.receive(first)), Ok(0));

    let second = kafka.send(&produce_request(&topic, 0, Batch::of(["b"])));
    assert!(kafka.is_silent());
    broker.http().delete(&format!("{FAULTS}/{id}")).success();
    assert_eq!(produced(kafka.receive(second)), Ok(1));
}

#[test]
fn a_throttle_answers_at_once_and_then_mutes_the_connection() {
    let (broker, mut kafka, topic) = start();
    broker.http().pause_clock();
    set(&broker, json!({ "effect": "throttle", "ms": 5000, "for_ms": 1000 }));
    assert_eq!(kafka.call(&produce_request(&topic, 0, Batch::of(["a"]))).throttle_time_ms, 5000);
    let next = kafka.send(&produce_request(&topic, 0, Batch::of(["b"])));
    assert!(kafka.is_silent());
    broker.http().advance_clock(Duration::from_secs(5));
    assert_eq!(kafka.receive(next).throttle_time_ms, 0);
    assert_eq!(hits(&broker), [(1, false)]);
}

#[test]
fn sends_over_amqp_and_http_are_refused_as_event_hubs_refuses_them() {
    let (broker, mut kafka, topic) = start();
    let mut amqp = Amqp::to(&broker);
    let link = amqp.sender("orders/Partitions/1").unwrap();
    let post = || broker.http().post_bytes("/orders/partitions/1/messages", "text/plain", b"http").status;
    set(&broker, json!({ "effect": "error", "error": "server-busy", "topic": "Orders", "partition": 1, "times": 2 }));
    assert_eq!(kafka.produce(&topic, 1, Batch::of(["kafka"])), Ok(0));
    assert_eq!(amqp.send(link, 0, &event(b"amqp")).unwrap_err().0, "com.microsoft:server-busy");
    assert_eq!(post(), 503);
    set(&broker, json!({ "effect": "error", "error": "InternalError", "request": "HttpSend", "times": 1 }));
    assert_eq!(amqp.send(link, 0, &event(b"amqp")), Ok(()));
    assert_eq!([post(), post()], [500, 201]);
    assert_eq!(kafka.values(&topic, 1), ["kafka", "amqp", "http"]);
}

#[test]
fn a_fault_belongs_to_its_namespace_and_goes_with_a_reset() {
    let (broker, mut kafka, topic) = start();
    assert_eq!(broker.http().post("/api/v1/namespaces", &json!({ "name": "shop" })).status / 100, 2);
    broker.http().post("/api/v1/namespaces/shop/faults", &json!({ "effect": "disconnect" }));
    assert_eq!(kafka.produce(&topic, 0, Batch::of(["a"])), Ok(0));
    let mut guest = Connection::open(broker.http().namespace_address("shop"));
    let _ = guest.send(&MetadataRequest::default());
    guest.assert_closed();
    assert_eq!(broker.http().post("/api/v1/namespaces/shop/reset", &json!({})).status / 100, 2);
    assert_eq!(broker.http().get("/api/v1/namespaces/shop/faults").json(), json!([]));
}

#[test]
fn a_wrong_fault_names_its_field_and_is_not_set() {
    let (broker, ..) = start();
    let wrong = [
        (json!({}), "`effect`"),
        (json!({ "effect": "explode" }), "`lose_answer`"),
        (json!({ "effect": "delay" }), "ms must be from 1"),
        (json!({ "effect": "disconnect", "ms": 5 }), "ms goes only with"),
        (json!({ "effect": "error", "error": "NOT_A_THING" }), "NotLeaderOrFollower"),
        (json!({ "effect": "error", "error": 0 }), "other than 0"),
        (json!({ "effect": "error", "error": 6, "request": "HttpSend" }), "ServerBusy"),
        (json!({ "effect": "disconnect", "request": "Heartbeat", "topic": "orders" }), "with topic, request must be"),
        (json!({ "effect": "disconnect", "request": "AmqpSend", "client_id": "a" }), "with client_id"),
        (json!({ "effect": "error", "error": "ServerBusy", "group": "g" }), "with group, error must be"),
        (json!({ "effect": "disconnect", "partition": 0 }), "partition needs a topic"),
        (json!({ "effect": "disconnect", "chance": 25 }), "chance must be from 0 to 1"),
        (json!({ "effect": "disconnect", "times": -1 }), "times"),
        (json!({ "effect": "disconnect", "for_ms": u64::MAX }), "for_ms must be from 1"),
        (json!({ "effect": "disconnect", "broker": 2 }), "broker must be from 1 to 1"),
        (json!({ "effect": "disconnect", "count": 1 }), "`times`"),
    ];
    for (fault, words) in wrong {
        let reply = broker.http().post(FAULTS, &fault);
        assert!(reply.status == 422 && reply.json()["error"].as_str().unwrap().contains(words), "{fault}: {reply:?}");
    }
    assert_eq!(broker.http().delete(&format!("{FAULTS}/1")).status, 404);
    assert_eq!(hits(&broker), []);

    let http = broker.http();
    let statuses: Vec<_> = (0..1001).map(|_| http.post(FAULTS, &json!({ "effect": "disconnect" })).status).collect();
    assert_eq!((statuses[999], statuses[1000]), (201, 409));
}
