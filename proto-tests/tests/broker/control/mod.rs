//! The controls for tests, over HTTP.

mod groups;
mod records;
mod refusals;
mod reset;
mod time;

use std::time::Duration;

use proto_tests::http::Reply;
use proto_tests::wait::until;
use proto_tests::{Broker, clients};
use rdkafka::Message;
use rdkafka::consumer::{BaseConsumer, Consumer};
use serde_json::{Value, json};

/// Members on the `consumer` protocol learn of a change within 50 ms, as those of [`subscriber`] do on the classic one.
const QUICK_HEARTBEATS: [&str; 4] =
    ["--set", "group.consumer.min.heartbeat.interval.ms=50", "--set", "group.consumer.heartbeat.interval.ms=50"];

#[track_caller]
fn parsed(reply: Reply) -> Value {
    serde_json::from_str(&reply.success()).unwrap()
}

#[track_caller]
fn get(broker: &Broker, path: &str) -> Value {
    parsed(broker.http().get(&format!("/api/v1{path}")))
}

#[track_caller]
fn post(broker: &Broker, path: &str) -> Value {
    parsed(broker.http().post(&format!("/api/v1{path}"), &json!({})))
}

fn try_seed(broker: &Broker, path: &str, lines: impl AsRef<[u8]>) -> Reply {
    broker.http().post_bytes(&format!("/api/v1{path}"), "application/jsonl", lines.as_ref())
}

#[track_caller]
fn seed(broker: &Broker, topic: &str, values: &[&str]) {
    let lines: String = values.iter().map(|value| format!("{}\n", json!({ "value": value }))).collect();
    try_seed(broker, &format!("/topics/{topic}/records"), lines).success();
}

/// One field of each item of a list.
fn each(list: &Value, field: &str) -> Value {
    list.as_array().unwrap().iter().map(|item| item[field].clone()).collect()
}

/// A librdkafka consumer of `orders` in the group `billing`.
fn subscriber(broker: &Broker, protocol: &str, settings: clients::Settings) -> clients::Subscriber {
    let mut config = clients::config(broker.kafka_address(), settings);
    config.set("group.id", "billing").set("group.protocol", protocol).set("fetch.error.backoff.ms", "20");
    if protocol == "classic" && config.get("heartbeat.interval.ms").is_none() {
        config.set("heartbeat.interval.ms", "50");
    }
    clients::Subscriber::new(&config, "orders")
}

/// Polls until the condition holds, and returns the values that arrived meanwhile. Any error fails the test.
#[track_caller]
fn poll_until(consumers: &[&BaseConsumer], mut condition: impl FnMut(&[String]) -> bool) -> Vec<String> {
    let mut values = Vec::new();
    until("the consumers to get there", || {
        for consumer in consumers {
            while let Some(message) = consumer.poll(Duration::from_millis(5)) {
                values.push(String::from_utf8_lossy(message.unwrap().payload().unwrap()).into_owned());
            }
        }
        condition(&values)
    });
    values
}

fn is_stable_with(broker: &Broker, members: usize) -> bool {
    broker.http().get(&format!("/api/v1/groups/billing/wait?members={members}&timeout_ms=0")).status == 200
}
