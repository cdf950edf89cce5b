//! From an event that was sent to the record that keeps it.

use super::value::{Malformed, Put, put_list, put_map};
use super::{ENCODED_BODY, FROM_EVENT, KAFKA_KEY, Message, OTHER_SECTIONS, PARTITION_KEY, Section, is_stamped};
use crate::record::{Headers, Record};

pub struct Event<'a> {
    pub partition_key: Option<&'a str>,
    /// Still without offset and timestamp.
    pub record: Record<'a>,
}

/// Buffers in which the events of one request are put together, one after the other.
#[derive(Default)]
pub struct Draft {
    headers: Headers,
    scratch: Vec<u8>,
    body: Vec<u8>,
}

impl Draft {
    /// Adds an application property to the next event.
    pub fn property(&mut self, name: &str, value: Put<'_>) {
        self.scratch.clear();
        value.write(&mut self.scratch);
        self.headers.push(name.as_bytes(), &self.scratch);
    }

    /// Gives the next event a `properties` section with these fields.
    pub fn system_properties(&mut self, fields: &[Put<'_>]) {
        self.scratch.clear();
        put_list(Section::Properties.start(&mut self.scratch), fields.iter().copied());
        self.headers.push(OTHER_SECTIONS.as_bytes(), &self.scratch);
    }

    pub fn finish<'a>(&'a mut self, partition_key: Option<&'a str>, body: &'a [u8]) -> Event<'a> {
        event(&mut self.headers, partition_key, None, Some(body), 0)
    }

    /// The event of an AMQP message. `batch_key` is that of the batch that it came in.
    pub fn of_message<'a>(
        &'a mut self,
        message: &Message<'a>,
        batch_key: Option<&'a str>,
    ) -> Result<Event<'a>, Malformed> {
        for (name, value) in message.section(Section::ApplicationProperties).into_iter().flat_map(|map| map.entries()) {
            self.headers.push(name.bytes().ok_or(Malformed)?, value.encoded());
        }
        self.keep_other_sections(message);
        let (body, marks) = match message.only_data() {
            Some(data) => (Some(data), 0),
            None => unusual_body(message, &mut self.body),
        };
        let own_key = message.get(Section::Annotations, PARTITION_KEY).map(|key| key.text().ok_or(Malformed));
        let kafka_key = message.get(Section::Annotations, KAFKA_KEY).and_then(|key| key.bytes());
        Ok(event(&mut self.headers, own_key.transpose()?.or(batch_key), kafka_key, body, marks))
    }

    fn keep_other_sections(&mut self, message: &Message<'_>) {
        let kept = &mut self.scratch;
        kept.clear();
        // Several SDKs send these with every field empty.
        for section in [Section::Header, Section::Properties, Section::Footer] {
            let value = message.section(section);
            if let Some(value) = value.filter(|it| it.items().any(|item| !item.is_null()) || it.entries().count() > 0) {
                section.write(value, kept);
            }
        }
        let annotations = message.section(Section::Annotations).into_iter().flat_map(|map| map.entries());
        let mut annotations = annotations.filter(|(key, _)| !is_stamped(*key)).peekable();
        if annotations.peek().is_some() {
            let entries = annotations.map(|(key, value)| (Put::Encoded(key), Put::Encoded(value)));
            put_map(Section::Annotations.start(kept), entries);
        }
        if !kept.is_empty() {
            self.headers.push(OTHER_SECTIONS.as_bytes(), kept);
        }
    }
}

/// No body at all, which is a tombstone; several runs of bytes, which are joined; or AMQP values.
fn unusual_body<'a>(message: &Message<'_>, body: &'a mut Vec<u8>) -> (Option<&'a [u8]>, u8) {
    body.clear();
    if message.body().next().is_none() {
        (None, 0)
    } else if message.body().all(|(section, _)| section == Section::Data) {
        message.body().for_each(|(_, data)| body.extend_from_slice(data.bytes().unwrap_or_default()));
        (Some(body), 0)
    } else {
        message.body().for_each(|(section, value)| section.write(value, body));
        (Some(body), ENCODED_BODY)
    }
}

fn event<'a>(
    headers: &'a mut Headers,
    partition_key: Option<&'a str>,
    kafka_key: Option<&'a [u8]>,
    body: Option<&'a [u8]>,
    marks: u8,
) -> Event<'a> {
    let partition_key = partition_key.filter(|key| !key.is_empty());
    let mut record = Record::new(0, 0, partition_key.map(str::as_bytes).or(kafka_key), body).with_headers(headers);
    record.attributes = FROM_EVENT | marks;
    Event { partition_key, record }
}
