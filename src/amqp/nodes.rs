//! The two nodes that answer requests: `$cbs` takes tokens, and `$management` describes hubs and partitions.

use std::collections::BTreeMap;

use super::context::Context;
use super::failure::{Failure, NOT_ALLOWED, NOT_IMPLEMENTED, UNAUTHORIZED};
use super::session::Session;
use crate::auth::sas::Need;
use crate::clock::Now;
use crate::event::value::{Put, put_list, put_map};
use crate::event::{Message, Section, offset_of, path_of};
use crate::log::Arrival;
use crate::namespace::Topic;

const HUB_TYPE: &str = "com.microsoft:eventhub";
const PARTITION_TYPE: &str = "com.microsoft:partition";

/// Places in the `properties` section.
const MESSAGE_ID: usize = 0;
const REPLY_TO: usize = 4;
const CORRELATION_ID: usize = 5;

/// What an empty partition gives as its last event: .NET's smallest date, in the year 1.
const NO_EVENT: Arrival = Arrival { offset: -1, unix_ms: -62_135_596_800_000 };

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Node {
    Cbs,
    Management,
}

pub struct Reply {
    node: Node,
    reply_to: Option<String>,
    message: Vec<u8>,
}

impl Node {
    pub fn at(address: &str) -> Option<Self> {
        match path_of(address).rsplit('/').next()? {
            "$cbs" => Some(Self::Cbs),
            "$management" => Some(Self::Management),
            _ => None,
        }
    }

    pub fn answer(self, request: &Message<'_>, cx: &mut Context) -> Reply {
        let mut body = Vec::new();
        let outcome = match (self, argument(request, "operation")) {
            (Self::Cbs, Ok("put-token")) => put_token(request, cx).map(|()| (202, "Accepted")),
            (Self::Management, Ok("READ")) => describe(request, cx, &mut body).map(|()| (200, "OK")),
            _ => Err(Failure::new(NOT_IMPLEMENTED, "The operations are put-token on $cbs and READ on $management.")),
        };
        let (status, text, condition) = match &outcome {
            Ok((status, text)) => (*status, *text, None),
            Err(why) if self == Self::Cbs && why.condition == UNAUTHORIZED => {
                (why.status(), why.text.as_str(), Some("com.microsoft:auth-failed"))
            }
            Err(why) => (why.status(), why.text.as_str(), Some(why.condition)),
        };
        let property = |place| request.section(Section::Properties)?.items().nth(place);
        let mut message = Vec::new();
        let id = property(MESSAGE_ID).map_or(Put::Null, Put::Encoded);
        put_list(Section::Properties.start(&mut message), [Put::Null; CORRELATION_ID].into_iter().chain([id]));
        let fields = [("status-code", Put::Int(status)), ("status-description", Put::String(text))];
        let fields = fields.into_iter().chain(condition.map(|condition| ("error-condition", Put::Symbol(condition))));
        put_fields(Section::ApplicationProperties.start(&mut message), fields);
        if body.is_empty() {
            Put::Null.write(&mut body);
        }
        Section::Value.start(&mut message).extend(body);
        Reply { node: self, reply_to: property(REPLY_TO).and_then(|to| to.text()).map(str::to_owned), message }
    }
}

/// Queues a reply on the link that the request named. The Python SDK names none, and means the one in its session.
pub fn route(reply: Reply, channel: u16, sessions: &mut BTreeMap<u16, Session>) -> Result<(), Failure> {
    let links = sessions.iter_mut().flat_map(|(&at, session)| session.outbound().map(move |link| (at, link)));
    let ranked = links.filter_map(|(at, link)| {
        let (_, target) = link.replies_of().filter(|(node, _)| *node == reply.node)?;
        Some(((Some(target) == reply.reply_to.as_deref(), at == channel), link))
    });
    ranked.max_by_key(|(rank, _)| *rank).map_or(Ok(()), |(_, link)| link.push_reply(&reply.message))
}

fn argument<'a>(request: &Message<'a>, name: &str) -> Result<&'a str, Failure> {
    let value = request.get(Section::ApplicationProperties, name).and_then(|value| value.text());
    value.ok_or_else(|| Failure::new(NOT_ALLOWED, format!("The request needs the text property '{name}'.")))
}

fn put_token(request: &Message<'_>, cx: &mut Context) -> Result<(), Failure> {
    let audience = path_of(argument(request, "name")?);
    let token = request.body().next().and_then(|(_, body)| body.text());
    let grants = cx.namespace.grants_of_token(token.unwrap_or_default())?;
    let hub = audience.split('/').next().filter(|hub| !hub.starts_with('$')).unwrap_or_default();
    cx.namespace.authorize(&grants, hub, Need::Any)?;
    if !hub.is_empty() {
        cx.namespace.hub(hub)?;
    }
    cx.grants.add(grants);
    Ok(())
}

fn describe(request: &Message<'_>, cx: &Context, body: &mut Vec<u8>) -> Result<(), Failure> {
    let (name, namespace) = (argument(request, "name")?, &cx.namespace);
    // Some SDKs send a token with the request, and some put one on `$cbs` first.
    match argument(request, "security_token") {
        Ok(token) => namespace.authorize(&namespace.grants_of_token(token)?, name, Need::Any)?,
        Err(_) => cx.authorize(name, Need::Any)?,
    }
    let hub = namespace.hub(name)?;
    namespace.charge_for_description();
    match argument(request, "type")? {
        HUB_TYPE => describe_hub(&hub, body),
        PARTITION_TYPE => {
            let partition = hub.partition_named(argument(request, "partition")?)?;
            let info = namespace.partition_info(&hub, partition)?;
            // A partition that retention has emptied still tells how far it had come.
            let last = info.last.unwrap_or(Arrival { offset: info.first_sequence - 1, ..NO_EVENT });
            let (id, offset) = (partition.to_string(), offset_of(last.offset).to_string());
            let fields = [
                ("name", Put::String(hub.name())),
                ("type", Put::String(PARTITION_TYPE)),
                ("partition", Put::String(&id)),
                ("begin_sequence_number", Put::Long(info.first_sequence.min(last.offset))),
                ("is_partition_empty", Put::Bool(info.last.is_none())),
            ];
            put_fields(body, fields.into_iter().chain(last_event_fields(last, &offset)));
        }
        _ => return Err(Failure::new(NOT_IMPLEMENTED, format!("The types are {HUB_TYPE} and {PARTITION_TYPE}."))),
    }
    Ok(())
}

fn describe_hub(hub: &Topic, body: &mut Vec<u8>) {
    let ids: Vec<_> = (0..hub.partition_count()).map(|partition| partition.to_string()).collect();
    let fields = [
        ("name", Put::String(hub.name())),
        ("type", Put::String(HUB_TYPE)),
        ("created_at", Put::Timestamp(hub.created_ms())),
        ("partition_count", Put::Int(hub.partition_count())),
        ("partition_ids", Put::Strings(&ids)),
        ("georeplication_factor", Put::Int(1)),
    ];
    put_fields(body, fields);
}

/// The delivery annotations that tell a receiver how far behind it is.
pub fn write_last_event(last: Option<Arrival>, now: Now, out: &mut Vec<u8>) {
    let last = last.unwrap_or(NO_EVENT);
    let offset = offset_of(last.offset).to_string();
    let retrieved = ("runtime_info_retrieval_time_utc", Put::Timestamp(now.unix_ms));
    let fields = last_event_fields(last, &offset).into_iter().chain([retrieved]);
    put_map(Section::DeliveryAnnotations.start(out), fields.map(|(name, value)| (Put::Symbol(name), value)));
}

fn last_event_fields(last: Arrival, offset: &str) -> [(&'static str, Put<'_>); 3] {
    [
        ("last_enqueued_sequence_number", Put::Long(last.offset)),
        ("last_enqueued_offset", Put::String(offset)),
        ("last_enqueued_time_utc", Put::Timestamp(last.unix_ms)),
    ]
}

fn put_fields<'a>(out: &mut Vec<u8>, fields: impl IntoIterator<Item = (&'a str, Put<'a>)>) {
    put_map(out, fields.into_iter().map(|(name, value)| (Put::String(name), value)));
}
