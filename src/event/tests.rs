use fe2o3_amqp_types::messaging::message::__private::{Deserializable, Serializable};
use fe2o3_amqp_types::messaging::{AmqpValue, ApplicationProperties, Body, Properties};
use proptest::prelude::*;

use super::value::{Malformed, Put, Value};
use super::*;
use crate::limits::AMQP_NESTING;
use crate::record::{Headers, Record};

/// The library's own idea of a message, as a second opinion.
type Decoded = fe2o3_amqp_types::messaging::Message<Body<serde_amqp::Value>>;

fn received(record: &Record<'_>) -> Decoded {
    let mut bytes = Vec::new();
    write_message(record, Stamp::default(), &mut bytes);
    serde_amqp::from_slice::<Deserializable<Decoded>>(&bytes).unwrap().0
}

#[test]
fn a_message_comes_back_with_every_section_that_it_was_sent_with() {
    let sent = Decoded {
        properties: Some(Properties::builder().message_id(7).content_type("text/plain").build()),
        application_properties: Some(ApplicationProperties::builder().insert("greeting", "hi").build()),
        ..fe2o3_amqp_types::messaging::Message::builder()
            .body(Body::Value(AmqpValue(serde_amqp::Value::Long(5))))
            .build()
    };
    let (bytes, mut draft) = (serde_amqp::to_vec(&Serializable(&sent)).unwrap(), Draft::default());
    let Event { record, .. } = draft.of_message(&Message::parse(&bytes).unwrap(), Some("key")).unwrap();
    assert_eq!(record.key, Some(&b"key"[..]));
    assert_eq!(record.headers().next(), Some((&b"greeting"[..], Some(&b"\xa1\x02hi"[..]))));
    assert_eq!(Decoded { message_annotations: None, ..received(&record) }, sent);
}

#[test]
fn a_kafka_header_is_binary_even_if_it_looks_encoded_and_the_last_of_a_name_wins() {
    let mut headers = Headers::default();
    headers.push(b"name", b"first");
    headers.push(b"name", b"\xa1\x02hi");
    let properties = received(&Record::new(0, 0, None, Some(b"")).with_headers(&mut headers)).application_properties;
    let binary = serde_amqp::primitives::Binary::from(*b"\xa1\x02hi");
    assert_eq!(properties, Some(ApplicationProperties::builder().insert("name", binary).build()));
}

#[test]
fn nesting_and_claimed_counts_are_bounded() {
    let nested = |depth| (0..depth).fold(vec![0x40], |inner, _| [vec![0xc0, inner.len() as u8 + 1, 1], inner].concat());
    assert!(Value::whole(&nested(AMQP_NESTING)).is_some());
    assert!(Value::whole(&nested(AMQP_NESTING + 1)).is_none());
    assert_eq!(Value::take(&mut &[0; 100_000][..]), Err(Malformed));
    assert_eq!(Value::take(&mut &[0xf0, 0, 0, 0, 5, 0xff, 0xff, 0xff, 0xff, 0x40][..]), Err(Malformed));
}

#[test]
fn an_address_may_be_a_path_or_a_url_in_any_case() {
    let expected = Address { hub: "h".into(), group: Some("g".into()), partition: Some("0".into()), publisher: None };
    for text in [
        "h/ConsumerGroups/g/Partitions/0",
        "/h/consumergroups/g/partitions/0",
        "amqps://x:1/h/consumerGroups/g/Partitions/0/",
    ] {
        assert_eq!(Address::parse(path_of(text)).as_ref(), Some(&expected));
    }
    for text in ["", "sb://host", "h/Partitions", "h/Queues/1", "h/Partitions/0/Partitions/1", "sb://x/h/://x/i"] {
        assert_eq!(Address::parse(path_of(text)), None);
    }
}

#[test]
fn a_selector_is_read_as_each_sdk_writes_it() {
    let parse = |rest: &str| Position::parse(&format!("amqp.annotation.x-opt-{rest}"));
    assert_eq!(parse("offset > '-1'"), Some(Position::Start));
    assert_eq!(parse("offset >= @latest"), Some(Position::End));
    assert_eq!(parse("offset > 256"), Some(Position::Offset { offset: 256, inclusive: false }));
    assert_eq!(parse("sequence-number >= '4'"), Some(Position::Sequence { sequence: 4, inclusive: true }));
    assert_eq!(parse("sequence-number > -1:4"), Some(Position::Sequence { sequence: 4, inclusive: false }));
    assert_eq!(parse("enqueued-time > '1000'"), Some(Position::Time(1001)));
    assert_eq!(parse("enqueuedtimeutc > 1000"), Some(Position::Time(1001)));
    assert_eq!([parse("offset < '1'"), parse("offset > 'x'"), parse("size > '1'")], [None; 3]);
}

proptest! {
    #[test]
    fn whatever_a_record_holds_its_message_is_valid(marks in 0..4u8, name: bool, header: Vec<u8>, key: Vec<u8>, body: Vec<u8>) {
        let (mut headers, mut bytes) = (Headers::default(), Vec::new());
        headers.push(if name { OTHER_SECTIONS.as_bytes() } else { &key }, &header);
        let mut record = Record::new(0, 0, Some(&key), Some(&body)).with_headers(&mut headers);
        record.attributes = marks;
        write_message(&record, Stamp::default(), &mut bytes);
        prop_assert!(Message::parse(&bytes).is_ok());
    }

    #[test]
    fn a_damaged_message_is_refused_or_read_but_never_panics(at in 0..200usize, byte: u8) {
        let (mut draft, mut bytes) = (Draft::default(), Vec::new());
        draft.property("ids", Put::Strings(&["a".into(), "b".into()]));
        draft.system_properties(&[Put::String("id")]);
        write_message(&draft.finish(Some("key"), b"body").record, Stamp::default(), &mut bytes);
        let at = at % bytes.len();
        bytes[at] = byte;
        let mut again = Vec::new();
        if let Ok(event) = Message::parse(&bytes).and_then(|message| draft.of_message(&message, None)) {
            write_message(&event.record, Stamp::default(), &mut again);
        }
        prop_assert!(Message::parse(&again).is_ok());
    }
}
