//! An encoded response, ready for the outbox.

use std::sync::atomic::Ordering;

use bytes::{BufMut, Bytes};
use kafka_protocol::messages::ResponseHeader;
use kafka_protocol::protocol::{Encodable, HeaderVersion};

use super::connection::Close;
use super::context::Context;
use super::withdrawal;
use crate::capacity::Limit;
use crate::fault::Blow;
use crate::limits::ANSWER_BYTES;
use crate::log::FileRange;
use crate::namespace::Hold;

const SIZE_BYTES: usize = 4;

#[derive(Default)]
pub struct Reply {
    /// Size, header and body. Empty if the request gets no response.
    pub frame: Bytes,
    /// Parts of the body that are still in log files, each with the position in `frame` where it belongs.
    pub ranges: Vec<(usize, FileRange)>,
    pub hold: Option<Hold>,
    /// What goes out instead if the flush that it waits for fails.
    pub withdrawal: Option<Bytes>,
}

impl Reply {
    pub fn new<R: Encodable + HeaderVersion + 'static>(cx: &Context<'_>, response: &R) -> Result<Self, Close> {
        let withdrawal = if cx.namespace.syncs_to_acknowledge() { withdrawal::of(cx, response)? } else { None };
        Ok(Self { withdrawal, ..Self::at_version(cx, response, cx.version)? })
    }

    pub fn at_version<R: Encodable + HeaderVersion>(
        cx: &Context<'_>,
        response: &R,
        version: i16,
    ) -> Result<Self, Close> {
        Self::from_parts(encode(cx, response, version)?, Vec::new())
    }

    /// `frame` is from [`encode`], and has its size filled in here.
    pub fn from_parts(mut frame: Vec<u8>, ranges: Vec<(usize, FileRange)>) -> Result<Self, Close> {
        let size = frame.len() - SIZE_BYTES + ranges.iter().map(|(_, range)| range.size()).sum::<usize>();
        frame[..SIZE_BYTES].copy_from_slice(&i32::try_from(size).map_err(unencodable)?.to_be_bytes());
        Ok(Self { frame: frame.into(), ranges, ..Self::default() })
    }

    /// A frame without a header.
    pub fn bare(token: &[u8]) -> Result<Self, Close> {
        Self::from_parts([&[0; SIZE_BYTES], token].concat(), Vec::new())
    }

    pub fn is_silent(&self) -> bool {
        self.frame.is_empty()
    }
}

pub fn encode<R: Encodable + HeaderVersion>(cx: &Context<'_>, response: &R, version: i16) -> Result<Vec<u8>, Close> {
    const HEADER_ROOM: usize = 16;
    cx.check_cost()?;
    let size = response.compute_size(version).map_err(unencodable)?;
    if size > ANSWER_BYTES {
        return Err(Close::AnswerSize(cx.api.key));
    }
    let mut frame = Vec::with_capacity(HEADER_ROOM + size);
    frame.put_bytes(0, SIZE_BYTES);
    let header = ResponseHeader::default().with_correlation_id(cx.header.correlation_id);
    header.encode(&mut frame, R::header_version(version)).map_err(unencodable)?;
    response.encode(&mut frame, version).map_err(unencodable)?;
    Ok(frame)
}

pub fn unencodable(error: impl ToString) -> Close {
    Close::Unencodable(error.to_string())
}

/// A hold as a response's `throttle_time_ms`. A client that pauses would wait twice and fall short of its allowance,
/// so it is told no more than the namespace can save up meanwhile.
pub fn throttle_ms(cx: &Context<'_>, hold: Option<Hold>) -> i32 {
    if let Some(Blow::Throttle(span)) = cx.hit.as_ref().map(|hit| hit.blow) {
        return span.as_millis() as i32;
    }
    let Some(Hold { mut delay, .. }) = hold else { return 0 };
    if cx.client.pauses.load(Ordering::Relaxed) {
        delay = delay.min(cx.namespace.plan.span(Limit::ClientPause));
    }
    delay.as_micros().div_ceil(1000).try_into().unwrap_or(i32::MAX)
}
