//! AMQP frame by frame. What applications see through an SDK is in `python/test_event_hubs.py`.

use std::time::Duration;

use fe2o3_amqp_types::messaging::Source;
use kafka_protocol::records::Compression;
use proto_tests::amqp::{Amqp, BATCH_FORMAT, FLAG, Message, Refusal, Value, annotation, body_of, encode, event};
use proto_tests::batch::now_ms;
use proto_tests::wait::until;
use proto_tests::{Batch, Broker};
use serde_amqp::described::Described;
use serde_amqp::descriptor::Descriptor;
use serde_json::json;

const READ: &str = "hub/ConsumerGroups/$Default/Partitions/0";
const SECOND: Duration = Duration::from_secs(1);

fn broker(args: &[&str]) -> Broker {
    Broker::with(&[&FLAG, &["--topic", "hub"], args].concat())
}

fn bodies(messages: &[Message]) -> Vec<String> {
    messages.iter().map(body_of).collect()
}

fn read_from(broker: &Broker, selector: Option<&str>) -> Vec<Message> {
    let mut amqp = Amqp::to(broker);
    let link = amqp.receiver(READ, selector, Some(0)).unwrap();
    amqp.drain(link)
}

fn batch_of(count: usize) -> Vec<u8> {
    encode(vec![event(b"x"); count], None)
}

#[track_caller]
fn condition<T: std::fmt::Debug>(result: Result<T, Refusal>) -> String {
    result.unwrap_err().0
}

#[test]
fn a_receiver_gets_no_more_than_its_credit_and_is_woken_by_a_write() {
    let broker = broker(&[]);
    let (mut amqp, mut kafka) = (Amqp::to(&broker), broker.connect());
    let topic = kafka.topic("hub").unwrap();
    kafka.produce(&topic, 0, Batch::of(["a", "b", "c"])).unwrap();
    let link = amqp.receiver(READ, None, None).unwrap();
    assert!(amqp.arrived().is_empty());
    amqp.grant(link, 2);
    assert_eq!([amqp.next_message(), amqp.next_message()].each_ref().map(body_of), ["a", "b"]);
    assert!(amqp.arrived().is_empty());
    assert_eq!(broker.http().metrics().total("penstock_outgoing_events_total"), 2.0);

    amqp.grant(link, 2);
    assert_eq!(body_of(&amqp.next_message()), "c");
    kafka.produce(&topic, 0, Batch::of(["d", "e"])).unwrap();
    assert_eq!(body_of(&amqp.next_message()), "d");
    assert_eq!(bodies(&amqp.drain(link)), ["e"]);
}

#[test]
fn a_large_event_is_cut_to_the_clients_frames_and_waits_for_its_window() {
    let (broker, body) = (broker(&[]), "x".repeat(200_000));
    let mut amqp = Amqp::with_frames_of(&broker, 512);
    let (sender, link) = (amqp.sender("hub").unwrap(), amqp.receiver(READ, None, None).unwrap());
    amqp.send(sender, 0, &event(body.as_bytes())).unwrap();
    amqp.window = 10;
    amqp.grant(link, 1);
    assert!(amqp.arrived().is_empty());
    amqp.window = 1000;
    amqp.grant(link, 1);
    assert_eq!(body_of(&amqp.next_message()), body);
}

#[test]
fn receivers_see_compressed_batches_and_only_what_was_committed() {
    let broker = broker(&[]);
    let mut kafka = broker.connect();
    let (topic, mut txn) = (kafka.topic("hub").unwrap(), kafka.init_transactions("t"));
    for codec in [Compression::Gzip, Compression::Snappy, Compression::Lz4, Compression::Zstd] {
        kafka.produce(&topic, 0, Batch::of(["z"]).compressed(codec)).unwrap();
    }
    for value in ["kept", "aborted", "open"] {
        kafka.produce_in(&txn, &topic, 0, 0, Batch::of([value])).unwrap();
        kafka.produce(&topic, 0, Batch::of(["plain"])).unwrap();
        match value {
            "kept" => kafka.commit_transaction(&mut txn).unwrap(),
            "aborted" => kafka.abort_transaction(&mut txn).unwrap(),
            _ => {}
        }
    }
    assert_eq!(bodies(&read_from(&broker, None)), ["z", "z", "z", "z", "kept", "plain", "plain"]);
    kafka.commit_transaction(&mut txn).unwrap();
    assert_eq!(bodies(&read_from(&broker, Some("sequence-number >= '7'"))), ["plain", "open", "plain"]);
}

#[test]
fn positions_mean_the_same_after_a_kill_and_time_is_that_of_arrival() {
    let mut broker = broker(&[]);
    let (mut kafka, http) = (broker.connect(), broker.http());
    let topic = kafka.topic("hub").unwrap();
    for values in [["a", "b"], ["c", "d"]] {
        kafka.produce(&topic, 0, Batch::of(values).timestamps_from(now_ms() - 3_600_000)).unwrap();
        http.advance_clock(60 * SECOND);
    }
    let before = read_from(&broker, None);
    broker.kill();
    broker.restart();
    assert_eq!(read_from(&broker, None), before);

    let from = |selector: String| bodies(&read_from(&broker, Some(&selector))).concat();
    let Some(Value::String(offset)) = annotation(&before[2], "x-opt-offset") else { panic!("no offset") };
    let Some(Value::Timestamp(time)) = annotation(&before[1], "x-opt-enqueued-time") else { panic!("no time") };
    assert_eq!([from(format!("offset > '{offset}'")), from(format!("offset >= {offset}"))], ["d", "cd"]);
    assert_eq!([from("sequence-number > '0'".into()), from("offset > '@latest'".into())], ["bcd", ""]);
    let time = time.milliseconds();
    assert_eq!([from(format!("enqueued-time > '{time}'")), from(format!("enqueued-time >= '{time}'"))], ["cd", "abcd"]);
}

#[test]
fn a_selector_is_known_by_its_descriptor_under_the_names_that_proton_and_rhea_give_it() {
    let broker = broker(&[]);
    let mut amqp = Amqp::to(&broker);
    let sender = amqp.sender("hub").unwrap();
    amqp.send(sender, BATCH_FORMAT, &encode([event(b"a"), event(b"b")], None)).unwrap();
    for (name, descriptor) in [
        ("selector", Descriptor::Name("apache.org:selector-filter:string".into())),
        ("jms-selector", Descriptor::Code(0x468c_0000_0004)),
    ] {
        let selector = Described { descriptor, value: "amqp.annotation.x-opt-sequence-number > '0'".into() };
        let filter = Some([(name.into(), Value::Described(selector.into()))].into_iter().collect());
        let link = amqp.receiver_from(Source { filter, ..Source::builder().address(READ).build() }).unwrap();
        assert_eq!(bodies(&amqp.drain(link)), ["b"], "{name}");
    }
}

#[test]
fn a_plain_login_without_a_host_holds_in_the_namespace_that_open_names() {
    let broker = broker(&[]);
    let shop = json!({ "name": "shop", "topic": ["till"], "key": ["app:right"] });
    assert_eq!(broker.http().post("/api/v1/namespaces", &shop).status, 201);
    let attach = |key| Amqp::with_key(&broker, "shop.localhost", "app", key).unwrap().sender("till");
    assert_eq!(attach("right"), Ok(0));
    assert_eq!(condition(attach("wrong")), "amqp:unauthorized-access");
}

#[test]
fn a_delayed_send_holds_up_neither_earlier_answers_nor_receivers_and_its_client_may_leave() {
    let broker = broker(&[]);
    let (mut amqp, http) = (Amqp::to(&broker), broker.http());
    let (sender, link) = (amqp.sender("hub").unwrap(), amqp.receiver(READ, None, Some(1)).unwrap());
    amqp.grant(link, 10);
    http.pause_clock();
    http.post("/api/v1/faults", &json!({ "effect": "delay", "ms": 1000, "skip": 1 }));
    ["early", "late", "next"].iter().for_each(|body| amqp.start_send(sender, 0, &event(body.as_bytes())));
    amqp.outcome().unwrap();
    assert_eq!(bodies(&[amqp.next_message(), amqp.next_message()]), ["early", "late"]);
    assert_eq!(http.metrics().total("penstock_incoming_events_total"), 2.0);
    http.advance_clock(SECOND);
    amqp.outcome().unwrap();
    assert_eq!(body_of(&amqp.next_message()), "next");
    drop(amqp);
    until("its receiver to be gone", || http.metrics().total("penstock_amqp_receivers") == 0.0);
}

#[test]
fn the_headers_with_which_javas_http_client_offers_http2_are_no_properties() {
    let broker = broker(&[]);
    let headers = [("Upgrade", "h2c"), ("HTTP2-Settings", "AAEAAEAA"), ("kept", r#""a" or "b""#)];
    assert_eq!(broker.http().post_with_headers("/hub/messages", &headers, &json!("x")).status, 201);
    let properties = read_from(&broker, None).remove(0).application_properties.unwrap();
    assert_eq!(Vec::from_iter(properties.0), [("kept".to_owned(), r#""a" or "b""#.into())]);
}

#[test]
fn a_bad_link_is_refused_alone_and_steals_nothing() {
    let broker = broker(&[]);
    let mut amqp = Amqp::to(&broker);
    let owner = amqp.receiver(READ, None, Some(1)).unwrap();
    assert_eq!(condition(amqp.sender("nowhere")), "amqp:not-found");
    assert_eq!(condition(amqp.sender("__consumer_offsets")), "amqp:not-found");
    assert_eq!(condition(amqp.sender("hub/Partitions/1")), "com.microsoft:argument-out-of-range");
    assert_eq!(condition(amqp.receiver("hub/ConsumerGroups/nobody/Partitions/0", None, None)), "amqp:not-found");
    assert_eq!(condition(amqp.receiver(READ, Some("offset is 3"), Some(2))), "amqp:not-allowed");
    let text = "The supplied sequence number '7' is invalid. The last sequence number in the system is '-1'";
    let past_the_end = Refusal("com.microsoft:argument-error".into(), text.into());
    assert_eq!(amqp.receiver(READ, Some("sequence-number > '7'"), Some(2)), Err(past_the_end));

    let sender = amqp.sender("amqps://host/HUB/partitions/0").unwrap();
    amqp.send(sender, 0, &event(b"still here")).unwrap();
    assert_eq!(bodies(&amqp.drain(owner)), ["still here"]);
}

#[test]
fn a_session_that_is_abandoned_gives_way_to_the_next_on_its_channel() {
    let broker = broker(&[]);
    let mut amqp = Amqp::to(&broker);
    amqp.receiver(READ, None, Some(5)).unwrap();
    assert_eq!(condition(amqp.sender("nowhere")), "amqp:not-found");
    amqp.begin();
    let (sender, link) = (amqp.sender("hub").unwrap(), amqp.receiver(READ, None, Some(1)).unwrap());
    amqp.send(sender, 0, &event(b"again")).unwrap();
    assert_eq!(bodies(&amqp.drain(link)), ["again"]);
}

#[test]
fn descriptions_have_the_types_that_the_dotnet_and_java_sdks_cast_to() {
    let broker = broker(&[]);
    let types = |kind| {
        let request = [("name", "hub"), ("type", kind), ("partition", "0")];
        let Value::Map(fields) = Amqp::to(&broker).describe(&request) else { panic!("expected a map") };
        let typed = fields.iter().map(|(name, value)| {
            let Value::String(name) = name else { panic!("{name:?} is no string") };
            format!("{name}:{}", format!("{value:?}").split('(').next().unwrap())
        });
        typed.collect::<Vec<_>>().join(" ")
    };
    assert_eq!(
        types("com.microsoft:eventhub"),
        "name:String type:String created_at:Timestamp partition_count:Int partition_ids:Array georeplication_factor:Int"
    );
    assert_eq!(
        types("com.microsoft:partition"),
        "name:String type:String partition:String begin_sequence_number:Long is_partition_empty:Bool \
         last_enqueued_sequence_number:Long last_enqueued_offset:String last_enqueued_time_utc:Timestamp"
    );
}

#[test]
fn a_bad_message_is_rejected_alone_and_none_of_its_batch_is_stored() {
    let broker = broker(&[]);
    let mut amqp = Amqp::to(&broker);
    let link = amqp.sender("hub").unwrap();
    let mut send = |format, message: Vec<u8>| amqp.send(link, format, &message);
    assert_eq!(condition(send(BATCH_FORMAT, encode([event(b"good"), b"bad".to_vec()], None))), "amqp:decode-error");
    assert_eq!(condition(send(0, vec![0; 100_000])), "amqp:decode-error");
    assert_eq!(condition(send(0, event(&vec![0; 1 << 20]))), "amqp:link:message-size-exceeded");
    assert_eq!(condition(send(BATCH_FORMAT, encode([event(b"x")], Some(&"k".repeat(129))))), "amqp:not-allowed");
    assert_eq!(condition(send(7, event(b"x"))), "amqp:not-implemented");
    assert!(read_from(&broker, None).is_empty());

    // As large as a message may be, which is more than a Kafka batch may be once it is a record.
    send(0, event(&vec![b'x'; (1 << 20) - 8])).unwrap();
    assert_eq!(read_from(&broker, None).len(), 1);
}

#[test]
fn a_frame_that_is_too_large_or_too_deep_ends_only_its_connection() {
    let broker = broker(&[]);
    let (mut large, mut deep) = (Amqp::to(&broker), Amqp::to(&broker));
    large.write_raw(&[0x7f, 0, 0, 0, 2, 0, 0, 0]);
    // More than the sockets hold: a client that is still writing gets to read the reason too.
    large.write_raw(&vec![0; 16 << 20]);
    assert_eq!(large.ending().0, "amqp:connection:framing-error");
    deep.write_frame(&[0; 60_000]);
    assert_eq!(deep.ending().0, "amqp:decode-error");
    assert!(Amqp::to(&broker).sender("hub").is_ok());
}

#[test]
fn an_epoch_ends_other_links_and_goes_with_its_connection() {
    let broker = broker(&[]);
    let (mut plain, mut owner) = (Amqp::to(&broker), Amqp::to(&broker));
    let gauge = |name| broker.http().metrics().get(name, &[("topic", "hub"), ("consumergroup", "$Default")]);
    plain.receiver(READ, None, None).unwrap();
    owner.receiver(READ, None, Some(3)).unwrap();
    assert_eq!(plain.ending().0, "amqp:link:stolen");
    assert_eq!(condition(plain.receiver(READ, None, Some(2))), "amqp:link:stolen");
    let names = ["penstock_amqp_owners", "penstock_amqp_owner_epoch", "penstock_amqp_steals_total"];
    assert_eq!(names.map(gauge), [1.0, 3.0, 1.0].map(Some));

    drop(owner);
    until("the owner to be gone", || gauge("penstock_amqp_receivers") == Some(0.0));
    plain.receiver(READ, None, None).unwrap();
    broker.connect().delete_topic("hub").unwrap();
    plain.grant(2, 1);
    assert_eq!(plain.ending().0, "amqp:not-found");
}

#[test]
fn excess_sends_are_rejected_with_the_tiers_code_and_store_nothing() {
    for (tier, code) in [("standard", "Error code : 50002"), ("servicebus-standard", "Error code : 50009")] {
        let broker = broker(&["--tier", tier]);
        let (mut amqp, http) = (Amqp::to(&broker), broker.http());
        let link = amqp.sender("hub").unwrap();
        http.pause_clock();
        amqp.send(link, BATCH_FORMAT, &batch_of(1500)).unwrap();
        let Refusal(condition, text) = amqp.send(link, BATCH_FORMAT, &batch_of(10)).unwrap_err();
        assert_eq!(condition, "com.microsoft:server-busy");
        assert!(text.contains(code), "{text}");
        http.advance_clock(2 * SECOND);
        amqp.send(link, BATCH_FORMAT, &batch_of(10)).unwrap();
        let totals =
            ["penstock_incoming_events_total", "penstock_server_busy_total"].map(|it| http.metrics().total(it));
        assert_eq!(totals, [1510.0, 1.0]);
    }
}

#[test]
fn excess_reads_are_slowed() {
    let broker = broker(&["--tier", "standard", "--limit", "egress_events=100"]);
    let (mut amqp, http) = (Amqp::to(&broker), broker.http());
    let (sender, link) = (amqp.sender("hub").unwrap(), amqp.receiver(READ, None, None).unwrap());
    amqp.send(sender, BATCH_FORMAT, &batch_of(300)).unwrap();
    http.pause_clock();
    amqp.grant(link, 1000);
    for _second in 0..3 {
        (0..100).for_each(|_| drop(amqp.next_encoded()));
        assert!(amqp.arrived().is_empty());
        http.advance_clock(SECOND);
    }
}
