//! Several listeners, and the local CA's files.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use kafka_protocol::messages::MetadataRequest;
use proto_tests::wire::{Connection, only};
use proto_tests::{Batch, Broker, Launch};

fn advertised(kafka: &mut Connection) -> String {
    let broker = only(kafka.call(&MetadataRequest::default()).brokers);
    format!("{}:{}", broker.host, broker.port)
}

#[test]
fn each_listener_has_its_own_protocol_and_address_for_the_same_data() {
    let listeners = "inside=PLAINTEXT://127.0.0.1:0/broker.invalid:29092,SASL_PLAINTEXT://127.0.0.1:0";
    let broker = Broker::with(&["--listener", listeners, "--user", "ada:sesame"]);
    let [mut inside, mut guarded] = ["inside", "sasl_plaintext"].map(|name| Connection::open(broker.listener(name)));
    guarded.log_in("ada", "sesame").unwrap();

    assert_eq!(advertised(&mut broker.connect()), broker.kafka_address().to_string());
    assert_eq!(advertised(&mut inside), "broker.invalid:29092");
    assert_eq!(advertised(&mut guarded), broker.listener("sasl_plaintext").to_string());
    let topic = inside.create_topic("orders", 1);
    inside.produce(&topic, 0, Batch::of(["a"])).unwrap();
    assert_eq!(guarded.values(&topic, 0), ["a"]);

    assert!(!broker.data_dir().join("tls").exists());
    assert_eq!(broker.http().get("/ca.pem").status, 404);
}

#[test]
fn the_local_ca_is_announced_kept_and_private() {
    let mut broker = Broker::with(&["--listener", "SSL://127.0.0.1:0", "--tls-client", "ada"]);
    let dir = broker.data_dir().join("tls");
    let certificate = fs::read_to_string(dir.join("ca.pem")).unwrap();
    assert!(broker.log().contains("penstock-data/tls/ca.pem"));
    let modes = ["ca.pem", "ca.key", "clients/ada.pem"].map(|file| fs::metadata(dir.join(file)).unwrap().permissions());
    assert_eq!(modes.map(|permissions| permissions.mode() & 0o777), [0o644, 0o600, 0o600]);

    broker.kill();
    broker.restart();
    assert_eq!(broker.http().get("/ca.pem").success(), certificate);
}

#[test]
fn bad_settings_end_the_start_and_say_why() {
    let cases: [(&[&str], &str); 7] = [
        (&["--listener", "SSL://127.0.0.1:0,ssl://127.0.0.1:0"], "two listeners are named ssl"),
        (&["--listener", "TLS://127.0.0.1:0"], "the protocol must be"),
        (&["--tls-key", "text.pem"], "--tls-key needs --tls-cert"),
        (&["--tls-cert", "missing.pem"], "cannot use missing.pem for --tls-cert"),
        (&["--tls-client-ca", "text.pem"], "holds no PEM certificate"),
        (&["--tls-client", "../ada"], "must start with a letter"),
        (&["--tls-name", "broker:9093"], "is not a host name"),
    ];
    for (flags, reason) in cases {
        let launch = Launch::new(&[flags, &["--kafka-protocol", "SSL"]].concat()).file("text.pem", "just text");
        let log = launch.expect_failure().log;
        assert!(log.contains(reason), "{flags:?}: {log}");
    }
}
