//! Several namespaces in one process, and the connection strings that choose between them.

use std::fs;
use std::net::{SocketAddr, TcpListener};

use proto_tests::clients::Sender;
use proto_tests::http::Http;
use proto_tests::wait::until;
use proto_tests::wire::ResponseError::{self, *};
use proto_tests::wire::{Connection, Member, produce_request};
use proto_tests::{Batch, Broker, Launch};
use serde_json::{Value, json};

const NAMESPACES: &str = "/api/v1/namespaces";
const USER: &str = "$ConnectionString";
const SASL: [&str; 4] = ["--kafka-protocol", "SASL_PLAINTEXT", "--set", "connection.failed.authentication.delay.ms=0"];

fn with_file(flags: &[&str], file: &str) -> Launch {
    Launch::new(&[&["--config", "penstock.toml"], flags].concat()).file("penstock.toml", file)
}

fn create(http: &Http, settings: &Value) -> SocketAddr {
    let reply = http.post(NAMESPACES, settings);
    assert_eq!(reply.status, 201, "{reply:?}");
    reply.json()["kafka"].as_str().unwrap().parse().unwrap()
}

fn names(http: &Http) -> Vec<Value> {
    http.get(NAMESPACES).json().as_array().unwrap().iter().map(|namespace| namespace["name"].clone()).collect()
}

fn connection_string(namespace: &str, key_name: &str, key: &str) -> String {
    format!("Endpoint=sb://{namespace}.servicebus.windows.net/;SharedAccessKeyName={key_name};SharedAccessKey={key}")
}

fn log_in(address: SocketAddr, connection_string: &str) -> Result<Connection, ResponseError> {
    let mut kafka = Connection::open(address);
    kafka.log_in(USER, connection_string).map(|_| kafka)
}

#[test]
fn each_namespace_has_its_own_topics_budget_clock_and_series() {
    let file = "tier = 'standard'\ntopic = 'orders'\n[namespace.shop]\ntier = 'standard'\ntopic = 'orders:2'";
    let broker = with_file(&[], file).start();
    let (http, mut flooded) = (broker.http(), broker.connect());
    http.pause_clock();
    let orders = flooded.topic("orders").unwrap();
    let _held = flooded.send(&produce_request(&orders, 0, Batch::filled(20_000, 1)));
    until("the flood", || http.metrics().total("penstock_throttled_requests_total") == 1.0);

    let mut shop = Connection::open(http.namespace_address("Shop"));
    let orders = shop.topic("orders").unwrap();
    assert_eq!(
        (orders.partitions, shop.call(&produce_request(&orders, 0, Batch::filled(1000, 1))).throttle_time_ms),
        (2, 0)
    );
    assert_eq!(http.get("/api/v1/namespaces/shop/clock").json()["paused"], false);
    http.post("/api/v1/namespaces/shop/capacity", &json!({ "units": 3 })).success();
    let units = ["default", "shop"].map(|name| http.metrics().get("penstock_units", &[("namespace", name)]));
    assert_eq!(units, [Some(1.0), Some(3.0)]);
}

#[test]
fn one_made_over_the_api_lasts_until_it_is_removed_and_then_leaves_nothing() {
    let mut broker = Broker::with(&SASL);
    let settings =
        json!({ "name": "shop", "tier": "premium", "units": 2, "topics": ["orders"], "limit": { "topics": 1 } });
    let any_key = connection_string("shop", "any", "any");
    let mut kafka = log_in(create(&broker.http(), &settings), &any_key).unwrap();
    let orders = kafka.topic("orders").unwrap();
    kafka.produce(&orders, 0, Batch::of(["kept"])).unwrap();
    broker.kill();
    broker.restart();

    let (http, own_address) = (broker.http(), broker.http().namespace_address("shop"));
    let [mut own, mut shared] = [own_address, broker.kafka_address()].map(|address| log_in(address, &any_key).unwrap());
    let orders = shared.topic("orders").unwrap();
    assert_eq!(shared.values(&orders, 0), ["kept"]);
    assert_eq!(own.create_topic_with("second", 1, &[]), Err(PolicyViolation));

    assert_eq!(http.delete("/api/v1/namespaces/shop").status, 204);
    own.assert_closed();
    shared.assert_closed();
    until("its files to be closed", || !broker.descriptors().iter().any(|target| target.contains(".deleted-")));
    assert_eq!(fs::read_dir(broker.data_dir().join("namespaces")).unwrap().count(), 1);
    assert!(!http.get("/metrics").body.contains("shop"));
    assert_eq!(http.get("/api/v1/namespaces/shop/capacity").status, 404);

    // Another test may have the port for a moment.
    let again = json!({ "name": "shop", "kafka": own_address.to_string() });
    until("the port to be free", || http.post(NAMESPACES, &again).status == 201);
    assert_eq!(log_in(own_address, &any_key).unwrap().topic("orders"), Err(UnknownTopicOrPartition));
}

#[test]
fn a_refused_request_makes_nothing() {
    let broker = Broker::start();
    let (http, taken) = (broker.http(), TcpListener::bind("127.0.0.1:0").unwrap());
    create(&http, &json!({ "name": "shop" }));
    for (body, status, hint) in [
        (json!({ "name": "../up" }), 422, "name: "),
        (json!({ "name": "a".repeat(51) }), 422, "1 to 50"),
        (json!({ "tier": "standard" }), 422, "name: "),
        (json!({ "name": "SHOP" }), 409, "exists"),
        (json!({ "name": "default" }), 409, "exists"),
        (json!({ "name": "a", "tier": "gold" }), 422, "the tiers are unlimited, basic"),
        (json!({ "name": "a", "tier": "premium", "units": 3 }), 422, "1, 2, 4, 6"),
        (json!({ "name": "a", "tier": "standard", "topic": "wide:33" }), 422, "topic_partitions"),
        (json!({ "name": "a", "data_dir": "x" }), 422, "unknown key"),
        (json!({ "name": "a", "autoscale": "file.json" }), 422, "unknown key"),
        (json!({ "name": "a", "kafka": taken.local_addr().unwrap().to_string() }), 409, "cannot listen"),
    ] {
        let reply = http.post(NAMESPACES, &body);
        assert!(reply.status == status && reply.body.contains(hint), "{body}: {reply:?}");
    }
    assert_eq!(["default", "none"].map(|name| http.delete(&format!("{NAMESPACES}/{name}")).status), [409, 404]);
    assert_eq!(names(&http), ["default", "shop"]);
    assert_eq!(fs::read_dir(broker.data_dir().join("namespaces")).unwrap().count(), 2);
}

#[test]
fn librdkafka_with_production_settings_reaches_the_namespace_that_its_host_names() {
    let file = "[namespace.shop]\ntier = 'standard'\nkey = 'app:c2VzYW1l='\n[namespace.other]";
    let broker = with_file(&SASL, file).start();
    let password = connection_string("shop", "app", "c2VzYW1l=");
    let login = [("sasl.mechanism", "PLAIN"), ("sasl.username", USER), ("sasl.password", &password)];
    let sender =
        Sender::new(broker.kafka_address(), &[&login[..], &[("security.protocol", "SASL_PLAINTEXT")]].concat());
    sender.send("orders", None, b"a");
    sender.flush();
    let metrics = broker.http().metrics();
    assert_eq!(metrics.get("penstock_incoming_events_total", &[("namespace", "shop")]), Some(1.0));

    let others_port = broker.http().namespace_address("other");
    for (address, wrong) in [
        (broker.kafka_address(), connection_string("shop", "app", "guess")),
        (broker.kafka_address(), connection_string("shopp", "app", "c2VzYW1l=")),
        (broker.kafka_address(), "c2VzYW1l=".to_owned()),
        (others_port, password),
    ] {
        assert_eq!(log_in(address, &wrong).err(), Some(SaslAuthenticationFailed), "{wrong}");
    }
    assert!(!broker.log().contains("c2VzYW1l"));
}

#[test]
fn a_guest_with_more_brokers_than_ports_is_served_while_one_of_them_runs() {
    let broker = with_file(&SASL, "[namespace.shop]\nbrokers = 2\ntopic = 'orders'").start();
    let connect = || log_in(broker.kafka_address(), &connection_string("shop", "any", "any")).unwrap();
    let mut first = connect();
    let topic = first.topic("orders").unwrap();
    assert_eq!(broker.http().post(&format!("{NAMESPACES}/shop/brokers/1/stop"), &json!({})).status, 200);
    first.assert_closed();
    assert_eq!(connect().produce(&topic, 0, Batch::of(["a"])), Ok(0));
}

#[test]
fn a_connection_string_opens_only_a_namespace_without_credentials_or_with_its_key() {
    let any = connection_string("production", "any", "any");
    assert!(log_in(Broker::with(&SASL).kafka_address(), &any).is_ok());
    let broker = Broker::with(&[&SASL[..], &["--user", "ada:sesame"]].concat());
    assert_eq!(log_in(broker.kafka_address(), &any).err(), Some(SaslAuthenticationFailed));
}

#[test]
fn a_key_has_only_its_rights() {
    let keys = "writer:k:send;reader:k:listen;root:k";
    let broker = Launch::new(&SASL).env("PENSTOCK_KEY", keys).env("PENSTOCK_TOPIC", "orders,refunds").start();
    let open =
        |name, more| log_in(broker.kafka_address(), &format!("{}{more}", connection_string("a", name, "k"))).unwrap();
    let orders = open("root", "").topic("orders").unwrap();
    let may = |mut kafka: Connection| {
        [
            kafka.produce(&orders, 0, Batch::of(["a"])).err(),
            kafka.fetch(&orders, 0, 0).err(),
            kafka.commit(&Member::new("billing"), &orders, 0, 0).err(),
            kafka.create_topic_with("new", 1, &[]).err(),
        ]
    };
    let denied = Some(TopicAuthorizationFailed);
    assert_eq!(may(open("writer", "")), [None, denied, Some(GroupAuthorizationFailed), denied]);
    assert_eq!(may(open("reader", "")), [denied, None, None, denied]);
    assert_eq!(may(open("root", ";EntityPath=refunds")), [denied; 4]);
    assert_eq!(may(open("root", "")), [None; 4]);
}

#[test]
fn a_namespaces_key_opens_its_own_paths_and_no_others() {
    let file = "key = 'root:k'\n[namespace.shop]\nkey = ['own:k', 'send:k:send']\n[namespace.open]";
    let broker = with_file(&[], file).start();
    let [root, own, send] = ["cm9vdDpr", "b3duOms=", "c2VuZDpr"].map(|encoded| format!("Basic {encoded}"));
    let status = |path: &str, credential: &str| {
        broker.http().post_with_headers(&format!("/api/v1{path}"), &[("Authorization", credential)], &json!({})).status
    };
    assert_eq!([&root, &own, &send].map(|key| status("/namespaces/shop/clock/pause", key)), [200, 200, 401]);
    assert_eq!(
        ["/clock/pause", "/namespaces/open/clock/pause", "/namespaces"].map(|path| status(path, &own)),
        [401; 3]
    );
    assert_eq!(["namespaces", "published"].map(|path| status(&format!("/namespaces/shop/{path}"), &own)), [404; 2]);
    assert_eq!(broker.http().delete("/api/v1/namespaces/shop").status, 401);
}

#[test]
fn the_openapi_document_lists_paths_that_are_served() {
    let broker = Broker::start();
    let document = broker.http().get("/api/v1/openapi.json").json();
    let paths = document["paths"].as_object().unwrap();
    assert!(
        ["/capacity", "/namespaces", "/namespaces/{name}/clock/pause"].iter().all(|path| paths.contains_key(*path))
    );
    for path in paths.keys().map(|path| path.replace("{name}", "default")).filter(|path| !path.contains('{')) {
        let reply = broker.http().get(&format!("/api/v1{path}"));
        assert!(!reply.body.contains("no such path"), "{path}: {reply:?}");
    }
}
