//! What a receiver asks for in its `attach`: where to start, and with what claim to the partition.

use fe2o3_amqp_types::performatives::Attach;
use serde_amqp::Value;
use serde_amqp::descriptor::Descriptor;
use serde_amqp::primitives::Symbol;

use super::failure::{Failure, NOT_ALLOWED};
use crate::event::Position;
use crate::limits::AMQP_NAME_CHARS;
use crate::ownership::Claim;

const SELECTOR: &str = "apache.org:selector-filter:string";
const SELECTOR_CODE: u64 = 0x468c_0000_0004;
const EPOCH: &str = "com.microsoft:epoch";
const RECEIVER_NAME: &str = "com.microsoft:receiver-name";
const WANTS_LAST_EVENT: &str = "com.microsoft:enable-receiver-runtime-metric";

pub fn claim(attach: &Attach) -> Result<Claim, Failure> {
    let property = |name: &str| attach.properties.as_ref()?.get(name).filter(|value| **value != Value::Null);
    let epoch = property(EPOCH).map(|epoch| match *epoch {
        Value::Long(epoch) => Ok(epoch),
        Value::Int(epoch) => Ok(epoch.into()),
        Value::Uint(epoch) => Ok(epoch.into()),
        _ => Err(Failure::new(NOT_ALLOWED, format!("{EPOCH} must be a long."))),
    });
    let name = property(RECEIVER_NAME).and_then(text_of).unwrap_or("nil").chars().take(AMQP_NAME_CHARS).collect();
    Ok(Claim { name, epoch: epoch.transpose()? })
}

pub fn wants_last_event(attach: &Attach) -> bool {
    attach.desired_capabilities.iter().flat_map(|all| all.iter()).any(|it| it.as_str() == WANTS_LAST_EVENT)
}

pub fn position(attach: &Attach) -> Result<Position, Failure> {
    let mut filters = attach.source.as_ref().and_then(|source| source.filter.as_ref()).into_iter().flatten();
    let Some((_, filter)) = filters.find(|(name, filter)| is_selector(name, filter)) else {
        return Ok(Position::Start);
    };
    text_of(filter).and_then(Position::parse).ok_or_else(|| {
        let form =
            "amqp.annotation.FIELD > 'VALUE' or >=, with x-opt-offset, x-opt-sequence-number or x-opt-enqueued-time";
        Failure::new(NOT_ALLOWED, format!("The filter must be {form}."))
    })
}

/// The SDKs agree on its name and not on its descriptor. Qpid Proton and rhea give it names of their own.
pub fn is_selector(name: &Symbol, filter: &Value) -> bool {
    let is_described_so = |descriptor: &Descriptor| match descriptor {
        Descriptor::Name(name) => name.as_str() == SELECTOR,
        Descriptor::Code(code) => *code == SELECTOR_CODE,
    };
    name.as_str() == SELECTOR || matches!(filter, Value::Described(filter) if is_described_so(&filter.descriptor))
}

fn text_of(value: &Value) -> Option<&str> {
    match value {
        Value::Described(described) => text_of(&described.value),
        Value::String(text) => Some(text),
        Value::Symbol(text) => Some(text.as_str()),
        Value::Binary(bytes) => str::from_utf8(bytes).ok(),
        _ => None,
    }
}
