//! An AMQP message: a run of described sections (part 3.2 of the specification).

use super::value::{Malformed, Value, put_descriptor};

/// In the order that a message has them, with their descriptor codes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Section {
    Header = 0x70,
    DeliveryAnnotations,
    Annotations,
    Properties,
    ApplicationProperties,
    Data,
    Sequence,
    Value,
    Footer,
}

const SECTIONS: [(Section, &str); 9] = [
    (Section::Header, "amqp:header:list"),
    (Section::DeliveryAnnotations, "amqp:delivery-annotations:map"),
    (Section::Annotations, "amqp:message-annotations:map"),
    (Section::Properties, "amqp:properties:list"),
    (Section::ApplicationProperties, "amqp:application-properties:map"),
    (Section::Data, "amqp:data:binary"),
    (Section::Sequence, "amqp:amqp-sequence:list"),
    (Section::Value, "amqp:amqp-value:*"),
    (Section::Footer, "amqp:footer:map"),
];

impl Section {
    /// Starts this section; its value comes next.
    pub fn start(self, out: &mut Vec<u8>) -> &mut Vec<u8> {
        put_descriptor(out, self as u8);
        out
    }

    pub fn write(self, value: Value<'_>, out: &mut Vec<u8>) {
        self.start(out).extend_from_slice(value.encoded());
    }

    fn take<'a>(data: &mut &'a [u8]) -> Option<(Self, Value<'a>)> {
        let (descriptor, value) = Value::take(data).ok()?.described()?;
        let (section, _) = match descriptor.ulong() {
            Some(code) => SECTIONS.get(usize::try_from(code.checked_sub(Self::Header as u64)?).ok()?)?,
            None => SECTIONS.iter().find(|(_, name)| descriptor.text() == Some(name))?,
        };
        let fits = match section {
            Self::Header | Self::Properties | Self::Sequence => matches!(value.encoded()[0], 0x45 | 0xc0 | 0xd0),
            Self::Data => value.bytes().is_some(),
            Self::Value => true,
            _ => value.is_map(),
        };
        (fits || value.is_null()).then_some((*section, value))
    }
}

#[derive(Default)]
pub struct Message<'a> {
    /// The last of each kind.
    sections: [Option<Value<'a>>; SECTIONS.len()],
    encoded: &'a [u8],
    body_parts: usize,
}

impl<'a> Message<'a> {
    pub fn parse(encoded: &'a [u8]) -> Result<Self, Malformed> {
        let (mut message, mut rest) = (Self { encoded, ..Self::default() }, encoded);
        while !rest.is_empty() {
            let (section, value) = Section::take(&mut rest).ok_or(Malformed)?;
            if !value.is_null() {
                message.sections[section as usize - Section::Header as usize] = Some(value);
                message.body_parts += usize::from(is_body(section));
            }
        }
        Ok(message)
    }

    pub fn section(&self, section: Section) -> Option<Value<'a>> {
        self.sections[section as usize - Section::Header as usize]
    }

    /// The value under `key` in a section that is a map.
    pub fn get(&self, section: Section, key: &str) -> Option<Value<'a>> {
        self.section(section)?.get(key).filter(|value| !value.is_null())
    }

    /// The body, if it is what nearly every body is: one run of bytes.
    pub fn only_data(&self) -> Option<&'a [u8]> {
        self.section(Section::Data).filter(|_| self.body_parts == 1)?.bytes()
    }

    pub fn body(&self) -> impl Iterator<Item = (Section, Value<'a>)> + Clone + use<'a> {
        let mut rest = self.encoded;
        std::iter::from_fn(move || Section::take(&mut rest))
            .filter(|(section, value)| is_body(*section) && !value.is_null())
    }
}

fn is_body(section: Section) -> bool {
    matches!(section, Section::Data | Section::Sequence | Section::Value)
}
