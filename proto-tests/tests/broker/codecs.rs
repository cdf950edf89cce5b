//! What librdkafka compresses is stored compressed, and comes back whole.

use proto_tests::batch::{self, Compression};
use proto_tests::clients::{self, Sender};
use proto_tests::{Batch, Broker};
use rdkafka::Message;

const CODECS: [(&str, Compression); 5] = [
    ("none", Compression::None),
    ("gzip", Compression::Gzip),
    ("snappy", Compression::Snappy),
    ("lz4", Compression::Lz4),
    ("zstd", Compression::Zstd),
];

/// Long and dull, since librdkafka sends a batch uncompressed unless compressing shrinks it.
fn values() -> Vec<String> {
    (0..200).map(|number| format!("{number:0>1000}")).collect()
}

#[track_caller]
fn assert_holds_the_values(broker: &Broker, topic: &str, codec: Compression) {
    let mut kafka = broker.connect();
    let found = kafka.topic(topic).unwrap();
    let mut stored = batch::codecs(&kafka.fetch(&found, 0, 0).unwrap().records);
    stored.dedup();
    assert_eq!(stored, [codec]);

    let expected = values();
    let reader = clients::reader(broker.kafka_address(), topic, 1, &[("check.crcs", "true")]);
    for (message, value) in clients::receive(&reader, expected.len()).iter().zip(&expected) {
        assert_eq!((message.key(), message.payload()), (Some(&b"key"[..]), Some(value.as_bytes())), "{topic}");
    }
}

#[test]
fn each_codec_round_trips() {
    let broker = Broker::start();
    for (name, codec) in CODECS {
        let sender = Sender::new(broker.kafka_address(), &[("compression.codec", name)]);
        values().iter().for_each(|value| sender.send(name, Some("key"), value.as_bytes()));
        sender.flush();
        assert_holds_the_values(&broker, name, codec);
    }
}

#[test]
fn librdkafka_reads_what_the_broker_has_recompressed() {
    let broker = Broker::start();
    let mut kafka = broker.connect();
    for (name, codec) in CODECS {
        let (setting, sent) = match codec {
            Compression::None => ("uncompressed", Compression::Snappy),
            _ => (name, Compression::None),
        };
        let topic = kafka.create_topic_with(name, 1, &[("compression.type", setting)]).unwrap();
        kafka.produce(&topic, 0, Batch::of(values()).key("key").compressed(sent)).unwrap();
        assert_holds_the_values(&broker, name, codec);
    }
}
