//! One librdkafka consumer, run by [`proto_tests::group::Group`]. It reports its events on standard output, and closes
//! when standard input does.

use std::net::SocketAddr;
use std::time::Duration;
use std::{io, thread};

use clap::Parser;
use proto_tests::clients;
use proto_tests::group::Event;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext, Rebalance};
use rdkafka::{ClientContext, Message, TopicPartitionList};

#[derive(Parser)]
struct Arguments {
    name: String,
    broker: SocketAddr,
    topic: String,
    /// Properties of librdkafka, as KEY=VALUE.
    settings: Vec<String>,
}

struct Reporter {
    name: String,
}

impl Reporter {
    fn report(&self, event: Event) {
        event.report(&self.name, io::stdout().lock());
    }
}

impl ClientContext for Reporter {}

impl ConsumerContext for Reporter {
    fn pre_rebalance(&self, _: &BaseConsumer<Self>, rebalance: &Rebalance<'_>) {
        let numbers = |list: &TopicPartitionList| {
            let mut numbers: Vec<_> = list.elements().iter().map(|entry| entry.partition()).collect();
            numbers.sort_unstable();
            numbers
        };
        self.report(match rebalance {
            Rebalance::Assign(list) => Event::Assigned(numbers(list)),
            Rebalance::Revoke(list) => Event::Revoked(numbers(list)),
            Rebalance::Error(error) => Event::Failed(error.to_string()),
        });
    }
}

fn main() {
    let Arguments { name, broker, topic, settings } = Arguments::parse();
    let settings: Vec<_> = settings.iter().map(|setting| setting.split_once('=').expect("KEY=VALUE")).collect();
    let mut config = clients::config(broker, &settings);
    // An offset is stored only once its record has been reported, so that a crash loses none.
    config.set("client.id", &name).set("enable.auto.offset.store", "false");
    let consumer: BaseConsumer<_> = config.create_with_context(Reporter { name }).expect("create a consumer");
    consumer.subscribe(&[&topic]).expect("subscribe");

    let input = thread::spawn(|| io::copy(&mut io::stdin(), &mut io::sink()));
    let text = |bytes: Option<&[u8]>| String::from_utf8_lossy(bytes.unwrap_or_default()).into_owned();
    while !input.is_finished() {
        match consumer.poll(Duration::from_millis(20)) {
            Some(Ok(message)) => {
                let (key, value) = (text(message.key()), text(message.payload()));
                consumer.context().report(Event::Received { partition: message.partition(), key, value });
                consumer.store_offset_from_message(&message).expect("store the offset");
            }
            Some(Err(error)) => consumer.context().report(Event::Failed(error.to_string())),
            None => {}
        }
    }
}
