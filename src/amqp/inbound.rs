//! A link on which the client sends: events to a hub, or requests to a node.

use bytes::Bytes;
use fe2o3_amqp_types::performatives::{Attach, Transfer};

use super::context::{Context, Verdict};
use super::failure::{DECODE_ERROR, Failure, NOT_IMPLEMENTED, SERVER_BUSY, UNAUTHORIZED};
use super::nodes::{Node, Reply};
use super::session::{Credit, Numbers};
use crate::auth::sas::Need;
use crate::event::value::Malformed;
use crate::event::{Address, Draft, Message, PARTITION_KEY, Section, path_of};
use crate::fault::Request;
use crate::limits::{AMQP_FRAME_BYTES, HUB_BUFFER_BYTES};
use crate::namespace::{Fate, HubError};

/// Renewed when half is used, so a sender never waits for it.
const CREDIT: u32 = 1000;
/// Each data section is one whole message.
const BATCH_FORMAT: u32 = 0x8001_3700;

pub struct Inbound {
    target: Target,
    pub credit: Credit,
    pub max_bytes: usize,
    partial: Option<Partial>,
}

enum Target {
    Node(Node),
    Hub { address: Address, path: String },
}

/// A delivery whose last frame is still to come.
struct Partial {
    id: u32,
    format: u32,
    is_settled: bool,
    /// Of all its frames, though `bytes` stops growing at the limit.
    size: usize,
    /// `None` once others have needed the memory.
    bytes: Option<Vec<u8>>,
}

impl Inbound {
    pub fn open(attach: &Attach, target: &str, cx: &Context) -> Result<Self, Failure> {
        let (target, max_bytes) = match Node::at(target) {
            Some(node) => (Target::Node(node), AMQP_FRAME_BYTES),
            None => {
                let path = path_of(target).to_owned();
                cx.authorize(&path, Need::Send)?;
                let address = Address::parse(&path).ok_or_else(|| HubError::NotFound(path.clone()))?;
                let max_bytes = cx.namespace.publication(&address)?.max_bytes;
                (Target::Hub { address, path }, max_bytes)
            }
        };
        let credit =
            Credit { delivery_count: attach.initial_delivery_count.unwrap_or(0), credit: CREDIT, drain: false };
        Ok(Self { target, credit, max_bytes, partial: None })
    }

    pub fn unfinished_bytes(&self) -> usize {
        self.partial.as_ref().and_then(|partial| partial.bytes.as_ref()).map_or(0, Vec::capacity)
    }

    /// The message will be rejected when its last frame comes.
    pub fn drop_unfinished(&mut self) {
        if let Some(partial) = &mut self.partial {
            partial.bytes = None;
        }
    }

    /// An error ends the link. Where it can, a bad delivery is only rejected.
    pub fn transfer(
        &mut self,
        transfer: &Transfer,
        payload: Bytes,
        numbers: &Numbers,
        cx: &mut Context,
    ) -> Result<Option<Reply>, Failure> {
        let mut delivery = match self.partial.take() {
            Some(partial) => partial,
            None => self.start(transfer, numbers, cx)?,
        };
        if transfer.aborted {
            return Ok(None);
        }
        delivery.is_settled |= transfer.settled == Some(true);
        delivery.size += payload.len();
        let is_whole = !transfer.more && delivery.size == payload.len();
        if let Some(bytes) = delivery.bytes.as_mut().filter(|_| !is_whole && delivery.size <= self.max_bytes) {
            bytes.extend_from_slice(&payload);
        }
        if transfer.more {
            self.partial = Some(delivery);
            return Ok(None);
        }
        let outcome = match &delivery.bytes {
            _ if delivery.size > self.max_bytes => Err(cx.namespace.refuse_oversize(self.max_bytes).into()),
            Some(bytes) => self.take(if is_whole { &payload } else { bytes }, delivery.format, cx),
            None => Err(Failure::new(
                SERVER_BUSY,
                format!("The unfinished messages of all clients have taken their {HUB_BUFFER_BYTES} bytes. Try again."),
            )),
        };
        if let Fate::Lost = cx.fate {
            return Ok(None);
        }
        let (reply, refusal) = match outcome {
            Ok(reply) => (reply, None),
            // Only the end of its link tells a sender that asked for no outcome, or one whose token has run out.
            Err(why) if delivery.is_settled || why.condition == UNAUTHORIZED => return Err(why),
            Err(why) => (None, Some(why)),
        };
        if !delivery.is_settled {
            let has_stored = refusal.is_none() && matches!(self.target, Target::Hub { .. });
            cx.settle(Verdict { channel: numbers.channel, id: delivery.id, refusal, has_stored });
        }
        Ok(reply)
    }

    fn start(&mut self, transfer: &Transfer, numbers: &Numbers, cx: &mut Context) -> Result<Partial, Failure> {
        let id = transfer.delivery_id.ok_or_else(|| Failure::new(DECODE_ERROR, "A delivery needs an id."))?;
        if self.credit.credit <= CREDIT / 2 {
            self.credit.credit = CREDIT;
            numbers.flow(Some((transfer.handle.0, self.credit)), cx);
        }
        self.credit.credit -= 1;
        self.credit.delivery_count = self.credit.delivery_count.wrapping_add(1);
        Ok(Partial {
            id,
            format: transfer.message_format.unwrap_or(0),
            is_settled: false,
            size: 0,
            bytes: Some(Vec::new()),
        })
    }

    fn take(&self, encoded: &[u8], format: u32, cx: &mut Context) -> Result<Option<Reply>, Failure> {
        let message = Message::parse(encoded)?;
        let address = match &self.target {
            Target::Node(node) => return Ok(Some(node.answer(&message, cx))),
            Target::Hub { address, path } => cx.authorize(path, Need::Send).map(|()| address)?,
        };
        let (mut publication, mut draft) = (cx.namespace.publication(address)?, Draft::default());
        match format {
            0 => publication.push(draft.of_message(&message, None)?)?,
            BATCH_FORMAT => {
                let key = message.get(Section::Annotations, PARTITION_KEY).and_then(|key| key.text());
                for (_, part) in message.body() {
                    let event = Message::parse(part.bytes().ok_or(Malformed)?)?;
                    publication.push(draft.of_message(&event, key)?)?;
                }
            }
            _ => return Err(Failure::new(NOT_IMPLEMENTED, format!("The message format {format:#x} is unknown."))),
        }
        let (sent, fate) = cx.namespace.send_under_faults(Request::AmqpSend, publication);
        cx.fate = fate;
        Ok(sent.map(|()| None)?)
    }
}
