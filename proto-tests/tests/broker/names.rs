//! A name from a client stays text in metrics, the log, mail and charts.

use std::fs;

use kafka_protocol::messages::{ApiVersionsRequest, DescribeGroupsRequest, ListTransactionsRequest};
use proto_tests::amqp::{self, Amqp};
use proto_tests::receivers::Receiver;
use proto_tests::tool::Tool;
use proto_tests::wait::until;
use proto_tests::wire::{Connection, Member, ResponseError, Topic, only, outcome, text};
use proto_tests::{Batch, Broker};
use serde_json::{Value, json};

/// Each one that could start a line of its own goes on with `forged`.
const NAMES: [&str; 9] = [
    "..",
    "../../a/b\\c",
    "a\"} 1\nforged 1\n",
    "a\r\nforged: header",
    "\u{1b}[2J\u{9b}2J\u{7}\0",
    "\u{202e}gpj.exe\u{2028}forged",
    "</text><script>forged</script>",
    "name",
    "NAME",
];

#[track_caller]
fn assert_is_harmless_log(log: &str) {
    for line in log.lines() {
        assert!(line.starts_with(|letter: char| letter.is_ascii_digit()), "not the start of an entry: {line:?}");
        assert!(!line.contains(|letter: char| letter.is_control() || "\u{202e}\u{2028}".contains(letter)), "{line:?}");
    }
}

fn use_as_every_id(kafka: &mut Connection, topic: &Topic, name: &str) {
    kafka.client_id = name.to_owned();
    kafka.call(&ApiVersionsRequest::default().with_client_software_name(text(name)));
    let member = kafka.form_group(Member::new(name).with_instance_id(name));
    kafka.commit(&member, topic, 0, 1).unwrap();
    kafka.subscribe(&format!("{name} too"), name, &topic.name());
    let transaction = kafka.init_transactions(name);
    kafka.produce_in(&transaction, topic, 0, 0, Batch::of(["a"])).unwrap();
}

#[test]
fn ids_are_kept_as_they_are_and_harm_no_metric_or_log_line() {
    let mut broker = Broker::start();
    let mut kafka = broker.connect();
    let topic = kafka.create_topic("orders", 1);
    NAMES.iter().for_each(|name| use_as_every_id(&mut kafka, &topic, name));

    let metrics = broker.http().get("/metrics").success();
    assert!(
        metrics
            .split('\n')
            .all(|line| ["#", "penstock_", "kafka_"].iter().any(|start| line.starts_with(start)) || line.is_empty())
    );
    for name in NAMES {
        let escaped = name.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
        let series = format!("kafka_consumergroup_members{{namespace=\"default\",consumergroup=\"{escaped}\"}} 1\n");
        assert_eq!(metrics.matches(&series).count(), 1, "{series:?}");
    }
    assert!(broker.log().contains("forged"));
    assert_is_harmless_log(&broker.log());

    broker.kill();
    broker.restart();
    let mut kafka = broker.connect();
    assert_eq!(kafka.call(&ListTransactionsRequest::default()).transaction_states.len(), NAMES.len());
    for name in NAMES {
        let group = only(kafka.call(&DescribeGroupsRequest::default().with_groups(vec![text(name)])).groups);
        assert_eq!(only(group.members).client_id.as_str(), name);
    }
}

#[test]
fn a_topic_cannot_have_such_a_name() {
    let broker = Broker::with(&amqp::FLAG);
    let (mut kafka, mut hubs) = (broker.connect(), Amqp::to(&broker));
    for name in NAMES.iter().filter(|name| !name.eq_ignore_ascii_case("name")) {
        assert_eq!(outcome(kafka.topic_metadata(name, true).error_code), Err(ResponseError::InvalidTopicException));
        assert!(hubs.sender(name).is_err());
        // The library's error for a performative that it does not know quotes the descriptor.
        let mut offender = Amqp::to(&broker);
        offender.write_frame(&[&[0, 0xa3, name.len() as u8], name.as_bytes(), &[0x45]].concat());
        offender.ending();
    }
    until("the lines", || broker.log().matches("closing the AMQP connection").count() == NAMES.len() - 2);
    assert_is_harmless_log(&broker.log());
}

/// An autoscale setting with `name` wherever it has one, which scales at once and earns advice.
fn setting(name: &str) -> Value {
    let rule = json!({
        "metricTrigger": {
            "metricName": name, "operator": "GreaterThan", "threshold": 1, "timeGrain": "PT1M",
            "statistic": "Sum", "timeWindow": "PT5M", "timeAggregation": "Average",
        },
        "scaleAction": { "direction": "Increase", "type": "ChangeCount", "value": 1, "cooldown": "PT10M" },
    });
    json!({ "name": name, "properties": {
        "enabled": true,
        "targetResourceUri": format!("/providers/Microsoft.EventHub/namespaces/{name}"),
        "profiles": [{ "name": name, "capacity": { "minimum": 2, "default": 2, "maximum": 3 }, "rules": [rule] }],
        "notifications": [{ "email": { "customEmails": ["on-call@example.com"] } }],
    }})
}

#[test]
fn a_setting_s_names_harm_no_mail_header_log_line_or_chart() {
    let (smtp, name) = (Receiver::smtp(), NAMES[2..7].concat());
    let broker = Broker::with(&["--tier", "standard", "--notify", "--smtp", &smtp.address.to_string()]);
    broker.http().post("/api/v1/autoscale", &setting(&name)).success();
    let mail = only(smtp.wait_for(1));
    let head = mail.lines().skip_while(|line| *line != "DATA").take_while(|line| !line.is_empty());
    let fields: Vec<_> = head.filter_map(|line| line.split_once(':')).map(|(field, _)| field).collect();
    assert!(fields.contains(&"Subject") && !fields.contains(&"forged"), "{mail}");
    assert_is_harmless_log(&broker.log());

    let load = "time,ingress_events_per_s,<script>forged\n0,5,1\n600,5,1";
    let tool = Tool::default().file("setting.json", &setting(&name).to_string()).file("<forged>.csv", load);
    tool.text("simulate --load <forged>.csv --tier standard --autoscale setting.json --chart chart.svg");
    assert!(!fs::read_to_string(tool.path("chart.svg")).unwrap().contains("forged"));
}
