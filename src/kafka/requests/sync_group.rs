//! SyncGroup v0-5. From v5 it must repeat the protocol that the join agreed on.

use kafka_protocol::messages::{SyncGroupRequest, SyncGroupResponse};
use tokio::sync::oneshot;

use super::checks::authorize_member;
use crate::group::{Caller, GroupError, Sync, Synced};
use crate::kafka::connection::Close;
use crate::kafka::context::Context;
use crate::kafka::failure::Failure;
use crate::kafka::reply::{Reply, throttle_ms};

pub async fn handle(cx: &Context<'_>, request: SyncGroupRequest) -> Result<Reply, Close> {
    let response = match sync(cx, &request).await {
        Ok(synced) => SyncGroupResponse::default()
            .with_protocol_type(Some(synced.protocol_type.into()))
            .with_protocol_name(synced.protocol.map(Into::into))
            .with_assignment(synced.assignment),
        Err(failure) => SyncGroupResponse::default().with_error_code(failure.error.code()),
    };
    Reply::new(cx, &response.with_throttle_time_ms(throttle_ms(cx, None)))
}

async fn sync(cx: &Context<'_>, request: &SyncGroupRequest) -> Result<Synced, Failure> {
    if cx.version >= 5 && (request.protocol_type.is_none() || request.protocol_name.is_none()) {
        return Err(GroupError::InconsistentProtocol.into());
    }
    authorize_member(cx, &request.group_id)?;
    let sync = Sync {
        caller: Caller::new(&request.member_id, request.group_instance_id.as_deref(), request.generation_id),
        protocol_type: request.protocol_type.as_deref(),
        protocol: request.protocol_name.as_deref(),
        assignments: request
            .assignments
            .iter()
            .map(|share| (share.member_id.as_str(), &share.assignment[..]))
            .collect(),
    };
    let (reply, answer) = oneshot::channel();
    cx.namespace.with_group(&request.group_id, |group, at| group.sync(at, sync, reply));
    Ok(cx.while_coordinator(&request.group_id, answer).await?.unwrap_or(Err(GroupError::UnknownMember))?)
}
