//! Heartbeat v0-4.

use kafka_protocol::messages::{HeartbeatRequest, HeartbeatResponse};

use super::checks::authorize_member;
use crate::group::Caller;
use crate::kafka::context::Context;
use crate::kafka::failure::ErrorFields;

pub fn handle(cx: &Context<'_>, request: HeartbeatRequest) -> HeartbeatResponse {
    let caller = Caller::new(&request.member_id, request.group_instance_id.as_deref(), request.generation_id);
    let beat = |()| Ok(cx.namespace.with_group(&request.group_id, |group, at| group.heartbeat(at, caller))?);
    HeartbeatResponse::default().with_error_code(authorize_member(cx, &request.group_id).and_then(beat).code())
}
