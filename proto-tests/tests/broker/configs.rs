//! Kafka's settings, changed while the broker runs.

use kafka_protocol::messages::IncrementalAlterConfigsRequest;
use kafka_protocol::messages::incremental_alter_configs_request::{AlterConfigsResource, AlterableConfig};
use proto_tests::wire::{Connection, ResponseError, TOPIC_RESOURCE, only, outcome, text};
use proto_tests::{Batch, Broker};

const TOPIC: (i8, &str) = (TOPIC_RESOURCE, "t");
const ALL_BROKERS: (i8, &str) = (4, "");
const THIS_BROKER: (i8, &str) = (4, "1");
const GROUP: (i8, &str) = (32, "g");

fn set(kafka: &mut Connection, (kind, name): (i8, &str), settings: &[(&str, &str)]) -> Result<(), ResponseError> {
    let configs = settings
        .iter()
        .map(|(key, value)| AlterableConfig::default().with_name(text(key)).with_value(Some(text(value))));
    let resource = AlterConfigsResource::default().with_resource_type(kind).with_resource_name(text(name));
    let request =
        IncrementalAlterConfigsRequest::default().with_resources(vec![resource.with_configs(configs.collect())]);
    outcome(only(kafka.call(&request).responses).error_code)
}

#[test]
fn the_nearest_setting_takes_effect_at_once_and_survives_a_crash() {
    let mut broker = Broker::with(&["--set", "message.max.bytes=1000"]);
    let topic = broker.connect().create_topic("t", 1);
    let takes = |kafka: &mut Connection, size| kafka.produce(&topic, 0, Batch::filled(1, size)).is_ok();
    for (resource, key, limit) in [
        (ALL_BROKERS, "message.max.bytes", 2000),
        (THIS_BROKER, "message.max.bytes", 3000),
        (TOPIC, "max.message.bytes", 4000),
    ] {
        let mut kafka = broker.connect();
        assert!(takes(&mut kafka, limit - 1100) && !takes(&mut kafka, limit - 100));
        set(&mut kafka, resource, &[(key, &limit.to_string())]).unwrap();
        assert!(takes(&mut kafka, limit - 100) && !takes(&mut kafka, limit));
        broker.kill();
        broker.restart();
        assert_eq!(broker.connect().topic_setting(&topic, "max.message.bytes"), limit.to_string());
    }
}

#[test]
fn a_bad_setting_changes_nothing() {
    let broker = Broker::start();
    let mut kafka = broker.connect();
    let topic = kafka.create_topic("t", 1);
    for (resource, settings) in [
        (TOPIC, [("retention.ms", "1"), ("no.such.setting", "1")]),
        (TOPIC, [("retention.ms", "1"), ("segment.bytes", "many")]),
        (TOPIC, [("min.compaction.lag.ms", "2"), ("max.compaction.lag.ms", "1")]),
        (ALL_BROKERS, [("log.retention.ms", "1"), ("no.such.setting", "1")]),
        (GROUP, [("consumer.heartbeat.interval.ms", "5000"), ("consumer.session.timeout.ms", "1")]),
    ] {
        assert_eq!(set(&mut kafka, resource, &settings), Err(ResponseError::InvalidConfig), "{settings:?}");
    }
    assert_eq!(set(&mut kafka, THIS_BROKER, &[("node.id", "2")]), Err(ResponseError::InvalidRequest));
    assert_eq!(kafka.topic_setting(&topic, "retention.ms"), "604800000");
    assert_eq!(kafka.topic_setting(&topic, "min.compaction.lag.ms"), "0");
}
