//! SASL, what is served before it, and the control API's login. TLS and SCRAM meet their clients in `python/`.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use kafka_protocol::messages::{ApiKey, MetadataRequest, SaslAuthenticateRequest};
use proto_tests::clients::{Sender, reader, receive};
use proto_tests::wait::{PATIENCE, until};
use proto_tests::wire::ResponseError::*;
use proto_tests::wire::{Connection, Right, Subject, allow, frame, outcome, produce_request};
use proto_tests::{Batch, Broker, Launch};
use rdkafka::Message;
use serde_json::json;

const PASSWORD: &str = "open-sesame";
const HOUR: Duration = Duration::from_secs(3600);
const HOURLY_SESSIONS: &[&str] = &["--set", "connections.max.reauth.ms=3600000"];

fn with_users(more: &[&str]) -> Broker {
    let flags = ["--kafka-protocol", "SASL_PLAINTEXT", "--user", "ada:open-sesame;bob:hunter2", "--topic", "orders"];
    Broker::with(&[&flags, more].concat())
}

fn as_ada(broker: &Broker) -> Connection {
    let mut kafka = broker.connect();
    kafka.log_in("ada", PASSWORD).unwrap();
    kafka
}

#[track_caller]
fn assert_metadata_is_refused(kafka: &mut Connection) {
    let _unanswered = kafka.send(&MetadataRequest::default());
    kafka.assert_closed();
}

#[test]
fn librdkafka_logs_in_with_plain() {
    let broker = with_users(&[]);
    let login = [
        ("security.protocol", "SASL_PLAINTEXT"),
        ("sasl.mechanism", "PLAIN"),
        ("sasl.username", "ada"),
        ("sasl.password", PASSWORD),
    ];
    // Larger than any frame may be before the login.
    let value = vec![7; 900_000];
    let sender = Sender::new(broker.kafka_address(), &login);
    sender.send("orders", None, &value);
    sender.flush();
    assert_eq!(receive(&reader(broker.kafka_address(), "orders", 1, &login), 1)[0].payload(), Some(&value[..]));
}

#[test]
fn a_failed_login_ends_the_connection() {
    let broker = with_users(&[]);
    for (user, password) in [("ada", "hunter2"), ("ada", ""), ("eve", PASSWORD), ("", ""), ("ada", "a\0b")] {
        let mut kafka = broker.connect();
        assert_eq!(kafka.log_in(user, password), Err(SaslAuthenticationFailed));
        kafka.assert_closed();
    }
    let mut kafka = broker.connect();
    kafka.pin(ApiKey::SaslHandshake, 0);
    kafka.choose_mechanism("PLAIN").unwrap();
    kafka.send_bytes(&frame(b"\0ada\0hunter2"));
    kafka.assert_closed();
}

#[test]
fn only_enabled_mechanisms_are_served() {
    let broker = with_users(&["--set", "sasl.enabled.mechanisms=SCRAM-SHA-512"]);
    assert_eq!(broker.connect().choose_mechanism("SCRAM-SHA-512"), Ok(()));
    for mechanism in ["PLAIN", "GSSAPI"] {
        let mut kafka = broker.connect();
        assert_eq!(kafka.choose_mechanism(mechanism), Err(UnsupportedSaslMechanism));
        kafka.assert_closed();
    }
}

#[test]
fn nothing_but_the_handshake_is_served_before_a_login() {
    let broker = with_users(&[]);
    let mut known = as_ada(&broker);
    let topic = known.topic("orders").unwrap();
    assert_metadata_is_refused(&mut broker.connect());

    let mut halfway = broker.connect();
    halfway.choose_mechanism("PLAIN").unwrap();
    let _unanswered = halfway.send(&produce_request(&topic, 0, Batch::of(["smuggled"])));
    halfway.assert_closed();
    assert!(known.values(&topic, 0).is_empty());

    let mut large = broker.connect();
    large.send_bytes(&(1_u32 << 20).to_be_bytes());
    large.assert_closed();
    until("the log to name the limit", || broker.log().contains("sasl.server.max.receive.size"));
}

#[test]
fn a_silent_client_is_cut_off_before_tls_or_sasl_is_done() {
    const START_OF_A_TLS_RECORD: &[u8] = &[0x16, 3];
    for protocol in ["SSL", "SASL_PLAINTEXT"] {
        let broker = Broker::with(&["--kafka-protocol", protocol, "--set", "socket.connection.setup.timeout.ms=100"]);
        broker.http().pause_clock();
        let mut stream = TcpStream::connect(broker.kafka_address()).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        // On a slow machine the deadline may pass first, and then the connection is reset.
        let _ = stream.write_all(START_OF_A_TLS_RECORD).and_then(|()| stream.read(&mut [0]));
        until("the log to name the deadline", || broker.log().contains("socket.connection.setup.timeout.ms"));
        assert_eq!(stream.read(&mut [0]).unwrap_or(0), 0);
    }
}

#[test]
fn sasl_out_of_turn_is_an_illegal_state() {
    let (open, closed) = (Broker::with(&["--topic", "orders"]), with_users(&[]));
    for mut kafka in [open.connect(), as_ada(&closed)] {
        assert_eq!(kafka.choose_mechanism("PLAIN"), Err(IllegalSaslState));
        assert_eq!(outcome(kafka.call(&SaslAuthenticateRequest::default()).error_code), Err(IllegalSaslState));
        assert!(kafka.topic("orders").is_ok());
    }
}

#[test]
fn a_session_lasts_until_its_client_stops_renewing_it() {
    let broker = with_users(HOURLY_SESSIONS);
    let advance = |by: Duration| {
        let headers = [("Authorization", ADA)];
        broker.http().post_with_headers("/api/v1/clock/advance", &headers, &json!({ "ms": by.as_millis() })).success()
    };
    let [mut renewing, mut late, mut lapsed] = [(); 3].map(|()| as_ada(&broker));
    advance(HOUR / 2);
    assert_eq!(renewing.log_in("ada", PASSWORD), Ok(HOUR));
    advance(HOUR * 2 / 3);

    assert!(renewing.topic("orders").is_ok());
    assert_metadata_is_refused(&mut lapsed);
    // A connection that was idle when its session ended may still renew it.
    assert_eq!(late.log_in("ada", PASSWORD), Ok(HOUR));
    assert!(late.topic("orders").is_ok());
}

#[test]
fn a_renewal_needs_the_same_user_and_its_password() {
    let broker = with_users(HOURLY_SESSIONS);
    for (user, password) in [("bob", "hunter2"), ("ada", "hunter2")] {
        let mut kafka = as_ada(&broker);
        assert_eq!(kafka.log_in(user, password), Err(SaslAuthenticationFailed));
        kafka.assert_closed();
    }
}

/// `ada:open-sesame`, `ada:hunter2` and `bob:hunter2`.
const ADA: &str = "Basic YWRhOm9wZW4tc2VzYW1l";
const ADA_MISTAKEN: &str = "Basic YWRhOmh1bnRlcjI=";
const BOB: &str = "Basic Ym9iOmh1bnRlcjI=";

#[test]
fn the_control_api_needs_a_user_who_may_alter_the_cluster() {
    let broker = with_users(&["--acls", "--super-user", "ada"]);
    let http = broker.http();
    let pause = |login| http.post_with_headers("/api/v1/clock/pause", &[("Authorization", login)], &json!({})).status;
    assert_eq!(http.get("/api/v1/clock").status, 401);
    assert_eq!([ADA, ADA_MISTAKEN, "Basic !", "Bearer x", BOB].map(pause), [200, 401, 401, 401, 403]);
    as_ada(&broker).create_acl(allow("bob", Right::Alter, Subject::Cluster)).unwrap();
    assert_eq!(pause(BOB), 200);
    assert_eq!(["/health", "/metrics"].map(|path| http.get(path).status), [200, 200]);
}

#[test]
fn no_password_reaches_the_log_or_the_metrics() {
    let broker = with_users(&[]);
    as_ada(&broker);
    // People swap the two fields, too.
    for (user, password) in [("ada", "open-sesame?"), (PASSWORD, "ada")] {
        let mut kafka = broker.connect();
        kafka.log_in(user, password).unwrap_err();
        kafka.assert_closed();
    }
    until("both failures to be logged", || broker.log().matches("authentication failed").count() == 2);
    let shown = [broker.log(), broker.stdout(), broker.http().get("/metrics").success()].concat();
    assert!(shown.contains("SaslAuthenticate") && !shown.contains("sesame") && !shown.contains("hunter2"), "{shown}");
}

#[test]
fn a_mistake_in_the_settings_does_not_show_a_password() {
    let file = |text| Launch::new(&["--config", "penstock.toml"]).file("penstock.toml", text);
    let launches = [
        (Launch::new(&["--user", "ada=sesame"]), "NAME:PASSWORD"),
        (Launch::new(&[]).env("PENSTOCK_USER", "ada:open;sesame"), "NAME:PASSWORD"),
        (file("user = 'sesame'"), "NAME:PASSWORD"),
        (file("user = ['sesame']"), "NAME:PASSWORD"),
        (file("acls = true\nuser = ['ada:sesame"), "line 2"),
    ];
    for (launch, hint) in launches {
        let log = launch.expect_failure().log;
        assert!(log.contains(hint) && !log.contains("sesame"), "{log}");
    }
}

#[test]
fn the_file_takes_any_password() {
    let text = "kafka-protocol = 'sasl_plaintext'\nuser = ['ada: a;b,c:ü ']";
    let broker =
        Launch::new(&["--config", "penstock.toml", "--user", "bob:hunter2"]).file("penstock.toml", text).start();
    assert!(broker.connect().log_in("bob", "hunter2").is_ok());
    let broker = Launch::new(&["--config", "penstock.toml"]).file("penstock.toml", text).start();
    assert!(broker.connect().log_in("ada", " a;b,c:ü ").is_ok());
}

#[test]
fn an_optional_login_serves_clients_with_and_without_one_but_checks_a_password() {
    let broker = Broker::with(&["--optional-login", "--user", "ada:open-sesame", "--topic", "orders"]);
    assert!(broker.connect().topic("orders").is_ok());
    assert!(as_ada(&broker).topic("orders").is_ok());
    assert_eq!(broker.connect().log_in("ada", "wrong"), Err(SaslAuthenticationFailed));
}
