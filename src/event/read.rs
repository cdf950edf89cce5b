//! From a stored record to the AMQP message that a receiver gets.

use std::fmt::Write;

use arrayvec::ArrayString;
use indexmap::IndexMap;

use super::value::{Put, Value, put_map};
use super::{
    ENCODED_BODY, ENQUEUED_TIME, FROM_EVENT, KAFKA_KEY, Message, OFFSET, OTHER_SECTIONS, PARTITION_KEY,
    SEQUENCE_NUMBER, Section, is_stamped, offset_of,
};
use crate::record::Record;

/// What the service adds to an event on its way out.
#[derive(Clone, Copy, Debug, Default)]
pub struct Stamp<'a> {
    pub arrival_ms: i64,
    /// A whole section, or nothing.
    pub delivery_annotations: &'a [u8],
}

/// Any Kafka client could forge a record's marks, so what they promise is checked again here.
pub fn write_message(record: &Record<'_>, stamp: Stamp<'_>, out: &mut Vec<u8>) {
    let is_event = record.attributes & FROM_EVENT != 0;
    // A map has each key once; of a repeated header, Kafka clients also show the last.
    let (mut properties, mut others) = (IndexMap::new(), Message::default());
    for (name, bytes) in record.headers() {
        let sections = bytes.filter(|_| is_event && name == OTHER_SECTIONS.as_bytes());
        if let Some(Ok(sections)) = sections.map(Message::parse) {
            others = sections;
            continue;
        }
        let encoded = bytes.filter(|_| is_event).and_then(Value::whole).map(Put::Encoded);
        properties.insert(String::from_utf8_lossy(name), encoded.or(bytes.map(Put::Binary)).unwrap_or(Put::Null));
    }
    let copy = |section: Section, out: &mut _| others.section(section).map(|value| section.write(value, out));

    copy(Section::Header, out);
    out.extend_from_slice(stamp.delivery_annotations);
    write_annotations(record, stamp, others.section(Section::Annotations), out);
    copy(Section::Properties, out);
    if !properties.is_empty() {
        let entries = properties.iter().map(|(name, value)| (Put::String(name), *value));
        put_map(Section::ApplicationProperties.start(out), entries);
    }
    let encoded_body = record.value.filter(|_| record.attributes & ENCODED_BODY != 0).map(Message::parse);
    match (encoded_body, record.value) {
        (Some(Ok(message)), _) => message.body().for_each(|(section, value)| section.write(value, out)),
        (_, Some(bytes)) => Put::Binary(bytes).write(Section::Data.start(out)),
        (_, None) => Put::Null.write(Section::Value.start(out)),
    }
    copy(Section::Footer, out);
}

fn write_annotations(record: &Record<'_>, stamp: Stamp<'_>, kept: Option<Value<'_>>, out: &mut Vec<u8>) {
    let mut offset = ArrayString::<20>::new();
    write!(offset, "{}", offset_of(record.offset)).expect("any 64-bit number fits");
    let from_kafka = record.attributes & FROM_EVENT == 0;
    let stamped = [
        (SEQUENCE_NUMBER, Some(Put::Long(record.offset))),
        (OFFSET, Some(Put::String(&offset))),
        (ENQUEUED_TIME, Some(Put::Timestamp(stamp.arrival_ms))),
        (PARTITION_KEY, record.key.and_then(|key| str::from_utf8(key).ok()).map(Put::String)),
        (KAFKA_KEY, record.key.filter(|_| from_kafka).map(Put::Binary)),
    ];
    let stamped = stamped.into_iter().filter_map(|(key, value)| Some((Put::Symbol(key), value?)));
    let kept = kept.into_iter().flat_map(Value::entries).filter(|(key, _)| !is_stamped(*key));
    let kept = kept.map(|(key, value)| (Put::Encoded(key), Put::Encoded(value)));
    put_map(Section::Annotations.start(out), stamped.chain(kept));
}
