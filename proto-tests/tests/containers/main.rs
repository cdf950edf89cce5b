//! The image under the `testcontainers` crate. `proto-tests/deploy/run` builds it and names it in `PENSTOCK_IMAGE`.

use std::net::SocketAddr;
use std::{env, process};

use libtest_mimic::{Arguments, Trial};
use penstock::Tier;
use penstock::testcontainers::{HTTP_PORT, ImageExt, Penstock, SyncAddresses, SyncRunner};
use proto_tests::clients::{self, Sender};
use proto_tests::http::Http;
use proto_tests::metrics::Metrics;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use testcontainers_modules::kafka::{apache, confluent};
use testcontainers_modules::testcontainers::core::ContainerPort;
use testcontainers_modules::testcontainers::{ContainerRequest, Image};

const IMAGE: &str = "PENSTOCK_IMAGE";
const NO_IMAGE: &str = "there is no image to test; proto-tests/deploy/run builds one if Docker's engine answers";

fn main() {
    let is_skipped = env::var_os(IMAGE).is_none() && env::var("CI").as_deref() != Ok("true");
    if is_skipped {
        println!("skipped: {NO_IMAGE}");
    }
    let tests: [(_, fn()); _] = [
        ("our_module_starts_a_tier_and_survives_a_restart", our_module_starts_a_tier_and_survives_a_restart),
        ("our_module_says_why_the_broker_did_not_start", our_module_says_why_the_broker_did_not_start),
        ("the_apache_module", || stock_module(apache::Kafka::default(), apache::KAFKA_PORT)),
        ("the_confluent_module", || stock_module(confluent::Kafka::default(), confluent::KAFKA_PORT)),
    ];
    let trials = tests.map(|(name, test)| {
        let trial = Trial::test(name, move || {
            test();
            Ok(())
        });
        trial.with_ignored_flag(is_skipped)
    });
    // One at a time, since they share a network that the last container to end removes.
    libtest_mimic::run(&Arguments { test_threads: Some(1), ..Arguments::from_args() }, trials.into()).exit();
}

fn our_module_starts_a_tier_and_survives_a_restart() {
    let module = Penstock::default().with_tier(Tier::Standard).with_units(2).with_topic("orders", 3).with_topic("b", 2);
    let container = under_test(module).start().unwrap();
    let http = || container.http_url().unwrap().strip_prefix("http://").unwrap().parse().unwrap();
    let metrics = produce_consume_and_scrape(container.bootstrap_address().unwrap(), http());
    assert_eq!(metrics.get("penstock_units", &[]), Some(2.0));
    let partitions = ["orders", "b"].map(|topic| metrics.get("kafka_topic_partitions", &[("topic", topic)]));
    assert_eq!(partitions, [Some(3.0), Some(2.0)]);

    // The mapped ports change.
    container.stop().unwrap();
    container.start().unwrap();
    let metrics = produce_consume_and_scrape(container.bootstrap_address().unwrap(), http());
    assert_eq!(metrics.get("kafka_consumergroup_current_offset_sum", &[("topic", "orders")]), Some(2.0));
}

fn our_module_says_why_the_broker_did_not_start() {
    let error = under_test(Penstock::default().with_tier(Tier::Standard).with_units(41)).start().unwrap_err();
    assert!(error.to_string().contains("40"), "{error}");
}

fn stock_module(module: impl Image, kafka_port: ContainerPort) {
    let container = under_test(module).start().unwrap();
    produce_consume_and_scrape(container.get_endpoint(kafka_port).unwrap(), container.get_endpoint(HTTP_PORT).unwrap());
}

fn under_test<I: Image>(module: I) -> ContainerRequest<I> {
    let network = format!("penstock-test-{}", process::id());
    module.with_name(env::var(IMAGE).expect(NO_IMAGE)).with_tag("latest").with_network(network)
}

fn produce_consume_and_scrape(kafka: SocketAddr, http: SocketAddr) -> Metrics {
    let sender = Sender::new(kafka, &[]);
    sender.send("orders", None, b"first");
    sender.flush();

    let consumer: BaseConsumer = clients::config(kafka, &[("group.id", "billing")]).create().unwrap();
    consumer.subscribe(&["orders"]).unwrap();
    clients::receive(&consumer, 1);
    consumer.commit_consumer_state(CommitMode::Sync).unwrap();

    let metrics = Http::new(http).metrics();
    assert_eq!(metrics.get("kafka_consumergroup_lag_sum", &[("consumergroup", "billing")]), Some(0.0));
    metrics
}
