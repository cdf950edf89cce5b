//! Which directories Penstock takes for its own, what it names in them, and that it still reads those of its first format.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use kafka_protocol::messages::alter_user_scram_credentials_request::{
    ScramCredentialDeletion, ScramCredentialUpsertion,
};
use kafka_protocol::messages::delete_records_request::{DeleteRecordsPartition, DeleteRecordsTopic};
use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::incremental_alter_configs_request::{AlterConfigsResource, AlterableConfig};
use kafka_protocol::messages::{
    AlterUserScramCredentialsRequest, DeleteRecordsRequest, DescribeAclsRequest, DescribeConfigsRequest,
    DescribeUserScramCredentialsRequest, IncrementalAlterConfigsRequest,
};
use proto_tests::amqp::{self, Amqp};
use proto_tests::batch::{self, Compression};
use proto_tests::wire::{
    Connection, EARLIEST, Isolation, LATEST, Member, Producer, Right, Subject, allow, assert_ok, only, text,
};
use proto_tests::{Batch, Broker, Launch, wait};
use serde_json::json;
use tempfile::TempDir;

/// Files by their paths below a directory.
type Tree = BTreeMap<PathBuf, Vec<u8>>;

fn read_tree(dir: &Path) -> Tree {
    let read = |entry: fs::DirEntry| -> Vec<_> {
        let name = Path::new(&entry.file_name()).to_owned();
        match fs::read(entry.path()) {
            Ok(bytes) => vec![(name, bytes)],
            Err(_) => read_tree(&entry.path()).into_iter().map(|(path, bytes)| (name.join(path), bytes)).collect(),
        }
    };
    fs::read_dir(dir).unwrap().flatten().flat_map(read).collect()
}

fn write_tree(dir: &Path, tree: &Tree) {
    for (path, bytes) in tree {
        fs::create_dir_all(dir.join(path).parent().unwrap()).unwrap();
        fs::write(dir.join(path), bytes).unwrap();
    }
}

fn launch_on(tree: &Tree, flags: &[&str]) -> (Launch, TempDir) {
    let dir = TempDir::new().unwrap();
    write_tree(dir.path(), tree);
    (Launch::new(&[&["--data-dir", dir.path().to_str().unwrap()], flags].concat()), dir)
}

fn tree(files: &[(&str, &str)]) -> Tree {
    files.iter().map(|(path, text)| (path.into(), text.as_bytes().to_vec())).collect()
}

const CATALOG: &str = "namespaces/default/logs/__cluster_metadata-0/00000000000000000000.log";
const CHECKPOINT: &str = "namespaces/default/logs/__cluster_metadata-0/checkpoint.json";

#[test]
fn a_newer_or_foreign_directory_is_refused_untouched() {
    let newer = [("penstock.format", "2\n"), ("namespaces/default/logs/future", "data")];
    for (files, why) in [
        (&newer[..], "has data format \"2\""),
        (&[("thesis.txt", "words")], "is not a Penstock data directory"),
        (&[(".git/HEAD", "ref")], "is not a Penstock data directory"),
        (&[("meta.properties", "version=1"), ("orders-0/00000000000000000000.log", "")], "is not a Penstock"),
        (&[("namespaces/prod/deployment.yaml", "kind")], "is not a Penstock"),
        (&[("namespaces/prod/logs/app-1/out.log", "line")], "is not a Penstock"),
        (&[("tls/ca.key", "key"), ("tls/ca.pem", "certificate")], "is not a Penstock"),
        (&[(CATALOG, ""), ("thesis.txt", "words")], "is not a Penstock"),
        (&[(CATALOG, ""), (CHECKPOINT, "")], "is not a Penstock"),
        (&[(CATALOG, ""), (CHECKPOINT, ""), ("penstock.format", "damage")], "has data format \"damage\""),
    ] {
        let (launch, dir) = launch_on(&tree(files), &[]);
        let failure = launch.expect_failure();
        assert!(failure.log.contains(why) && !failure.status.success(), "{failure:?}");
        assert_eq!(read_tree(dir.path()), tree(files));
    }
}

#[test]
fn a_directory_with_only_litter_is_taken() {
    let (launch, dir) = launch_on(&tree(&[(".DS_Store", ""), (".gitkeep", "")]), &[]);
    launch.start().stop();
    assert_eq!(fs::read(dir.path().join("penstock.format")).unwrap(), b"1\n");
}

#[test]
fn whatever_a_power_cut_leaves_before_the_first_flush_is_taken() {
    let mut first = Broker::with(&["--topic", "orders"]);
    let mut kafka = first.connect();
    let topic = kafka.topic("orders").unwrap();
    kafka.produce(&topic, 0, Batch::of(["a"])).unwrap();
    kafka.commit(&Member::new("billing"), &topic, 0, 1).unwrap();
    first.kill();
    let mut written = read_tree(&first.data_dir());
    // On a slow machine the first flush has come.
    written.retain(|path, _| path.starts_with("namespaces") && !path.ends_with("checkpoint.json"));
    let dirs: BTreeSet<_> = written.keys().flat_map(|path| path.ancestors().skip(1)).collect();
    let zeroed = |(path, bytes): (&PathBuf, &Vec<u8>)| (path.clone(), vec![0; bytes.len()]);

    // Lost, empty, zeros, torn either way, and a block's former content.
    for mark in [None, Some(&b""[..]), Some(b"\0\0"), Some(b"1"), Some(b"\0\n"), Some(b"\xff\x07")] {
        let only_dirs = (0..=4).map(|depth| (Tree::new(), depth));
        for (mut files, depth) in only_dirs.chain([(written.iter().map(zeroed).collect(), 0), (written.clone(), 0)]) {
            let values = if files == written { &["a"][..] } else { &[] };
            files.extend(mark.map(|mark| ("penstock.format".into(), mark.to_vec())));
            let (launch, dir) = launch_on(&files, &["--topic", "orders"]);
            for kept in dirs.iter().filter(|kept| kept.iter().count() <= depth) {
                fs::create_dir_all(dir.path().join(kept)).unwrap();
            }
            let broker = launch.start();
            let topic = broker.connect().topic("orders").unwrap();
            assert_eq!(broker.connect().values(&topic, 0), values, "{mark:?}");
            assert_eq!(fs::read_to_string(dir.path().join("penstock.format")).unwrap().trim(), "1");
        }
    }
}

#[test]
fn no_name_from_a_client_is_part_of_a_path_but_a_namespaces_in_lower_case() {
    let (mut broker, long) = (Broker::start(), "orders".repeat(41));
    let names = ["orders", "Orders", "ORDERS", "...", "..orders", "nul", "orders.", &long];
    let mut kafka = broker.connect();
    for name in names {
        let topic = kafka.create_topic(name, 1);
        kafka.produce(&topic, 0, Batch::of([name])).unwrap();
        kafka.commit(&Member::new("../orders\n"), &topic, 0, 1).unwrap();
    }
    kafka.init_transactions("../../orders");
    for name in [".", "..", "../orders", "a/b", "a\\b"] {
        assert!(kafka.create_topic_with(name, 1, &[]).is_err(), "{name}");
    }
    let create = |name| broker.http().post("/api/v1/namespaces", &json!({ "name": name })).status;
    assert_eq!(
        ["Shop", "SHOP", "..", "a/b", "Default"].map(|name| create(name) < 300),
        [true, false, false, false, false]
    );
    broker.stop();

    for path in read_tree(broker.dir()).keys().map(|path| path.to_str().unwrap()) {
        assert!(path == path.to_lowercase() && !path.contains("orders") && !path.contains(".."), "{path}");
    }
    broker.restart();
    let mut kafka = broker.connect();
    for name in names {
        let topic = kafka.topic(name).unwrap();
        assert_eq!(kafka.values(&topic, 0), [name]);
    }
}

const FIXTURE_FLAGS: [&str; 5] = [amqp::FLAG[0], amqp::FLAG[1], "--acls", "--super-user", "User:ANONYMOUS"];
const FOR_EVER: (&str, &str) = ("retention.ms", "-1");
const IDEMPOTENT: Producer = Producer { id: 0, epoch: 0 };
/// Kafka's resource types, with a name and one of their settings.
const SETTINGS: [(i8, &str, &str, &str); 2] =
    [(4, "", "log.retention.ms", "-1"), (32, "modern", "consumer.session.timeout.ms", "50000")];

fn fixture() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/format-1")
}

/// Every later version must pass this with the fixture as it is.
#[test]
fn a_directory_of_format_1_opens_with_all_its_state() {
    let (launch, _dir) = launch_on(&read_tree(&fixture()), &FIXTURE_FLAGS);
    let broker = launch.start();
    let (mut kafka, http) = (broker.connect(), broker.http());
    assert_eq!(only(kafka.call(&DescribeUserScramCredentialsRequest::default()).results).user.as_str(), "ada");
    // The rest needs no login then.
    let deletion = ScramCredentialDeletion::default().with_name(text("ada")).with_mechanism(1);
    kafka.call(&AlterUserScramCredentialsRequest::default().with_deletions(vec![deletion]));

    let [orders, compacted, trimmed, ledger] =
        ["orders", "compacted", "trimmed", "ledger"].map(|name| kafka.topic(name).unwrap());
    assert!(kafka.topic("deleted").is_err() && kafka.topic("before-reset").is_err());
    assert_eq!(kafka.values(&orders, 0), ["plain", "zstd", "idempotent", "unflushed"]);
    assert_eq!(kafka.produce(&orders, 0, Batch::of(["idempotent"]).idempotent(IDEMPOTENT, 0)), Ok(2));
    assert!(kafka.init_idempotence().id > 3);
    assert_eq!(["orders", "moved"].map(|name| kafka.topic_metadata(name, false).partitions[0].leader_epoch), [1, 2]);
    let from_1 = kafka.fetch(&compacted, 0, 1).unwrap().records;
    assert_eq!(
        (batch::values(&from_1), kafka.topic_setting(&compacted, "cleanup.policy")),
        (vec!["2".into()], "compact".into())
    );
    assert_eq!([EARLIEST, LATEST].map(|end| kafka.offset_at(&trimmed, 0, end)), [2, 3]);

    // Whether or not it has timed out, this ends the open transaction.
    kafka.init_transactions("open");
    let read = kafka.fetch_with(&ledger, 0, 0, Isolation::ReadCommitted).unwrap();
    assert_eq!(batch::values(&read.records), ["committed", "aborted", "open"]);
    assert_eq!(Vec::from_iter(read.aborted_transactions.unwrap().iter().map(|it| it.first_offset)), [2, 4]);
    let commits = ["classic", "modern", "committed", "open"].map(|group| kafka.committed(group, &orders, 0));
    assert_eq!(commits, [Some(1), Some(2), Some(3), None]);
    assert_eq!(only(kafka.describe_group("classic").members).group_instance_id, Some(text("static")));
    assert_eq!(only(kafka.describe_consumer_group("modern").members).member_id.as_str(), "member");

    let mut amqp = Amqp::to(&broker);
    let link = amqp.receiver("orders/ConsumerGroups/audit/Partitions/1", None, None).unwrap();
    assert_eq!(amqp::body_of(&only(amqp.drain(link))), "event");

    for (kind, name, key, value) in SETTINGS {
        let resource = DescribeConfigsResource::default().with_resource_type(kind).with_resource_name(text(name));
        let request = DescribeConfigsRequest::default()
            .with_resources(vec![resource.with_configuration_keys(Some(vec![text(key)]))]);
        assert_eq!(only(only(kafka.call(&request).results).configs).value, Some(text(value)));
    }
    let any = DescribeAclsRequest::default().with_resource_type_filter(1).with_pattern_type_filter(1).with_operation(1);
    let any =
        any.with_permission_type(1).with_resource_name_filter(None).with_principal_filter(None).with_host_filter(None);
    assert_eq!(only(only(kafka.call(&any).resources).acls).principal.as_str(), "User:ada");

    let mut shop = Connection::open(http.namespace_address("shop"));
    let carts = shop.topic("carts").unwrap();
    assert_eq!(shop.values(&carts, 0), ["cart"]);
    let [autoscale, history] =
        ["autoscale", "autoscale/history"].map(|path| http.get(&format!("/api/v1/namespaces/shop/{path}")).success());
    assert!(autoscale.contains("always") && history.contains("always"), "{autoscale} {history}");
    assert!(!broker.log().contains("ERROR") && !broker.log().contains(".cut"), "{}", broker.log());
}

/// How the fixture was made. A new format gets a new one beside it.
#[test]
#[ignore = "writes into the repository"]
fn make_the_fixture() {
    assert!(!fixture().exists(), "a released fixture never changes");
    let mut broker = Broker::with(&FIXTURE_FLAGS);
    let (mut kafka, http) = (broker.connect(), broker.http());
    kafka.create_topic("before-reset", 1);
    assert!(http.post("/api/v1/reset", &json!({})).status < 300);
    for (kind, name, key, value) in SETTINGS {
        let setting = AlterableConfig::default().with_name(text(key)).with_value(Some(text(value)));
        let resource = AlterConfigsResource::default().with_resource_type(kind).with_resource_name(text(name));
        let request =
            IncrementalAlterConfigsRequest::default().with_resources(vec![resource.with_configs(vec![setting])]);
        assert_ok(only(kafka.call(&request).responses).error_code);
    }
    kafka.create_acl(allow("ada", Right::Read, Subject::Topic("orders"))).unwrap();

    let tiny = [FOR_EVER, ("segment.bytes", "100")];
    let orders = kafka.create_topic("orders", 2);
    let compacted = kafka.create_topic_with("compacted", 1, &[tiny[1], ("cleanup.policy", "compact")]).unwrap();
    let (trimmed, ledger) = (kafka.create_topic_with("trimmed", 1, &tiny).unwrap(), kafka.create_topic("ledger", 1));
    kafka.create_topic("deleted", 1);
    kafka.delete_topic("deleted").unwrap();
    assert_eq!(kafka.init_idempotence(), IDEMPOTENT);
    let zstd = Batch::of(["zstd"]).compressed(Compression::Zstd).header("trace", "on");
    for batch in [Batch::of(["plain"]), zstd, Batch::of(["idempotent"]).idempotent(IDEMPOTENT, 0)] {
        kafka.produce(&orders, 0, batch).unwrap();
    }
    for (topic, value) in
        [&compacted, &trimmed].into_iter().flat_map(|topic| ["1", "2", "3"].map(|value| (topic, value)))
    {
        kafka.produce(topic, 0, Batch::of([value]).key("key")).unwrap();
    }
    let cut = DeleteRecordsTopic::default().with_name(trimmed.name());
    let cut = cut.with_partitions(vec![DeleteRecordsPartition::default().with_offset(2)]);
    kafka.call(&DeleteRecordsRequest::default().with_topics(vec![cut]));
    http.advance_clock(Duration::from_secs(1));

    let classic = kafka.form_group(Member::new("classic").with_instance_id("static"));
    let modern = kafka.subscribe("modern", "member", "orders").member;
    [(classic, 1), (modern, 2)].iter().for_each(|(member, offset)| kafka.commit(member, &orders, 0, *offset).unwrap());
    for name in ["committed", "aborted", "open"] {
        let mut txn = kafka.init_transactions(name);
        kafka.produce_in(&txn, &ledger, 0, 0, Batch::of([name])).unwrap();
        kafka.commit_in(&txn, name, &orders, 0, 3).unwrap();
        match name {
            "committed" => kafka.commit_transaction(&mut txn).unwrap(),
            "aborted" => kafka.abort_transaction(&mut txn).unwrap(),
            _ => {}
        }
    }
    let group = format!("http://{}/api/v1/hubs/orders/consumer-groups/audit", http.address());
    ureq::Agent::from(ureq::Agent::config_builder().proxy(None).build()).put(group).send_empty().unwrap();
    let mut amqp = Amqp::to(&broker);
    let link = amqp.sender("orders/Partitions/1").unwrap();
    amqp.send(link, 0, &amqp::encode([b"event".to_vec()], Some("key"))).unwrap();

    assert!(http.post("/api/v1/namespaces", &json!({ "name": "shop", "tier": "standard" })).status < 300);
    let mut shop = Connection::open(http.namespace_address("shop"));
    let carts = shop.create_topic("carts", 1);
    shop.produce(&carts, 0, Batch::of(["cart"])).unwrap();
    let profile = json!({ "name": "always", "capacity": { "minimum": 2, "default": 2, "maximum": 4 }, "rules": [] });
    let target = "/subscriptions/s/resourceGroups/g/providers/Microsoft.EventHub/namespaces/shop";
    let setting = json!({ "properties": { "enabled": true, "targetResourceUri": target, "profiles": [profile] } });
    http.post("/api/v1/namespaces/shop/autoscale", &setting).success();
    http.post("/api/v1/namespaces/shop/clock/advance", &json!({ "ms": 60_000 })).success();
    wait::until("a decision", || http.get("/api/v1/namespaces/shop/autoscale/history").success().contains("always"));

    broker.stop();
    broker.restart_with(&[&FIXTURE_FLAGS[..], &["--brokers", "2"]].concat());
    let mut kafka = broker.connect();
    kafka.create_topic("moved", 1);
    let other = 3 - *only(kafka.topic_metadata("moved", false).partitions).leader_id;
    broker.http().post("/api/v1/leaders", &json!({ "topic": "moved", "partition": 0, "broker": other })).success();

    // Last, since the control API then asks for a login.
    let credential = ScramCredentialUpsertion::default().with_name(text("ada")).with_mechanism(1).with_iterations(4096);
    let credential = credential.with_salt("salt".into()).with_salted_password("salted".into());
    let request = AlterUserScramCredentialsRequest::default().with_upsertions(vec![credential]);
    assert_ok(only(kafka.call(&request).results).error_code);

    broker.stop();
    broker.restart_with(&FIXTURE_FLAGS);
    broker.connect().produce(&orders, 0, Batch::of(["unflushed"])).unwrap();
    broker.kill();
    write_tree(&fixture(), &read_tree(&broker.data_dir()));
}
