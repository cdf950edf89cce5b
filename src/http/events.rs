//! The events in an HTTP send: one in the headers and the body, or a batch in JSON.

use std::fmt::Display;

use axum::http::HeaderMap;
use axum::http::header::CONTENT_TYPE;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::event::Draft;
use crate::event::value::Put;
use crate::namespace::{HubError, Publication};
use crate::raw_json::{self, Fields, Text};

const BATCH_TYPE: &[u8] = b"application/vnd.microsoft.servicebus.json";
const BROKER_PROPERTIES: &str = "brokerproperties";

/// The headers that belong to HTTP. Every other one becomes a property of the event.
const OWN_HEADERS: &[&str] = &[
    "authorization",
    BROKER_PROPERTIES,
    "cache-control",
    "connection",
    "cookie",
    "date",
    "expect",
    "host",
    "http2-settings",
    "keep-alive",
    "origin",
    "pragma",
    "referer",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
    "user-agent",
    "via",
];
const OWN_HEADER_FAMILIES: [&str; 5] = ["accept", "content-", "proxy-", "sec-", "x-forwarded-"];

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase", bound = "'de: 'a")]
struct BrokerProperties<'a> {
    #[serde(alias = "partitionKey")]
    partition_key: Option<Text<'a>>,
    message_id: Option<Text<'a>>,
    correlation_id: Option<Text<'a>>,
    label: Option<Text<'a>>,
    content_type: Option<Text<'a>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct BatchItem<'a> {
    #[serde(borrow, alias = "body")]
    body: &'a RawValue,
    #[serde(default, alias = "isBodyBase64")]
    is_body_base64: bool,
    #[serde(alias = "userProperties")]
    user_properties: Option<Fields<'a>>,
    #[serde(alias = "brokerProperties")]
    broker_properties: Option<BrokerProperties<'a>>,
}

pub fn push_all(publication: &mut Publication<'_>, headers: &HeaderMap, body: &[u8]) -> Result<(), HubError> {
    let media = headers.get(CONTENT_TYPE).and_then(|media| media.as_bytes().get(..BATCH_TYPE.len()));
    if media.is_some_and(|media| media.eq_ignore_ascii_case(BATCH_TYPE)) {
        push_batch(publication, body)
    } else {
        push_single(publication, headers, body)
    }
}

fn push_single(publication: &mut Publication<'_>, headers: &HeaderMap, body: &[u8]) -> Result<(), HubError> {
    let mut draft = Draft::default();
    for (name, value) in headers.iter().map(|(name, value)| (name.as_str(), value.as_bytes())) {
        let is_own = OWN_HEADERS.contains(&name) || OWN_HEADER_FAMILIES.iter().any(|family| name.starts_with(family));
        if !is_own && serde_json::from_slice(value).ok().and_then(|json| add_scalar(&mut draft, name, json)).is_none() {
            draft.property(name, Put::String(&String::from_utf8_lossy(value)));
        }
    }
    let given = headers.get(BROKER_PROPERTIES).map(|json| serde_json::from_slice(json.as_bytes()));
    let given = given.transpose().map_err(|error| unreadable("BrokerProperties", error))?;
    push(publication, &mut draft, given.as_ref(), body)
}

fn push_batch(publication: &mut Publication<'_>, json: &[u8]) -> Result<(), HubError> {
    // Checked at one go, which spares the parser doing so for each string.
    let json = str::from_utf8(json).map_err(|error| unreadable("The batch", error))?.trim_start_matches('\u{feff}');
    let items: Vec<BatchItem<'_>> = serde_json::from_str(json).map_err(|error| unreadable("The batch", error))?;
    let mut draft = Draft::default();
    for BatchItem { body, is_body_base64, user_properties, broker_properties } in &items {
        for (name, json) in user_properties.as_ref().map_or(&[][..], |Fields(fields)| fields) {
            add_scalar(&mut draft, name, json).ok_or_else(|| {
                HubError::Invalid(format!("The user property '{name}' must be a string, a number, a boolean or null."))
            })?;
        }
        let (text, decoded) = (raw_json::text(body.get()).map_err(|error| unreadable("Body", error))?, &mut Vec::new());
        let body = if *is_body_base64 {
            BASE64_STANDARD.decode_vec(&*text, decoded).map_err(|error| unreadable("A body in base64", error))?;
            decoded
        } else {
            text.as_bytes()
        };
        push(publication, &mut draft, broker_properties.as_ref(), body)?;
    }
    Ok(())
}

fn push(
    publication: &mut Publication<'_>,
    draft: &mut Draft,
    given: Option<&BrokerProperties<'_>>,
    body: &[u8],
) -> Result<(), HubError> {
    let Some(given) = given else { return publication.push(draft.finish(None, body)) };
    let [key, id, label, correlation_id, content_type] =
        [&given.partition_key, &given.message_id, &given.label, &given.correlation_id, &given.content_type]
            .map(|field| field.as_ref().map(|Text(text)| &**text));
    if id.or(label).or(correlation_id).or(content_type).is_some() {
        let (text, none) = (|field: Option<_>| field.map_or(Put::Null, Put::String), Put::Null);
        let content_type = content_type.map_or(none, Put::Symbol);
        // In the order of AMQP's `properties`.
        draft.system_properties(&[text(id), none, none, text(label), none, text(correlation_id), content_type]);
    }
    publication.push(draft.finish(key, body))
}

/// Adds a property of the JSON's type, if a property can have that.
fn add_scalar(draft: &mut Draft, name: &str, json: &RawValue) -> Option<()> {
    let (json, text) = (json.get(), raw_json::text(json.get()).ok()?);
    let value = if json.starts_with('"') {
        Put::String(&text)
    } else {
        match serde_json::from_str(json).ok()? {
            Value::Null => Put::Null,
            Value::Bool(truth) => Put::Bool(truth),
            other => match other.as_i64() {
                Some(whole) => i32::try_from(whole).map_or(Put::Long(whole), Put::Int),
                None => Put::Double(other.as_f64()?),
            },
        }
    };
    draft.property(name, value);
    Some(())
}

pub fn unreadable(what: &str, error: impl Display) -> HubError {
    HubError::Invalid(format!("{what} cannot be read: {error}."))
}
