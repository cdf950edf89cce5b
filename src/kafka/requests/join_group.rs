//! JoinGroup v0-9: member ids are given out first from v4, static members from v5.

use bytes::Bytes;
use kafka_protocol::messages::join_group_response::JoinGroupResponseMember;
use kafka_protocol::messages::{JoinGroupRequest, JoinGroupResponse};
use tokio::sync::oneshot;

use super::checks::{authorize_member, check_group};
use crate::clock::millis;
use crate::group::{GroupError, Join, JoinRefusal, Joined, Protocol};
use crate::kafka::connection::Close;
use crate::kafka::context::Context;
use crate::kafka::failure::Failure;
use crate::kafka::reply::{Reply, throttle_ms};

pub async fn handle(cx: &Context<'_>, request: JoinGroupRequest) -> Result<Reply, Close> {
    if let Err(failure) = authorize_member(cx, &request.group_id).and_then(|()| check_group(cx, &request.group_id)) {
        return Reply::new(cx, &refusal(cx, failure).with_member_id(request.member_id));
    }
    let protocols = request.protocols.iter().map(|offered| Protocol {
        name: offered.name.to_string(),
        metadata: Bytes::copy_from_slice(&offered.metadata),
    });
    let join = Join {
        member_id: request.member_id.to_string(),
        instance_id: request.group_instance_id.as_deref().map(str::to_owned),
        client_id: cx.client_id().to_owned(),
        client_host: cx.client_host(),
        session_timeout: millis(request.session_timeout_ms),
        rebalance_timeout: millis(if cx.version == 0 {
            request.session_timeout_ms
        } else {
            request.rebalance_timeout_ms
        }),
        protocol_type: request.protocol_type.to_string(),
        protocols: protocols.collect(),
        takes_id_first: cx.version >= 4,
        can_skip_assignment: cx.version >= 9,
    };
    let (reply, answer) = oneshot::channel();
    cx.namespace.with_group(&request.group_id, |group, at| group.join(at, join, reply));
    let response = match cx.while_coordinator(&request.group_id, answer).await {
        Ok(Ok(Ok(joined))) => success(joined),
        Ok(Ok(Err(JoinRefusal { error, member_id }))) => refusal(cx, error.into()).with_member_id(member_id.into()),
        Ok(Err(_group_is_gone)) => refusal(cx, GroupError::UnknownMember.into()),
        Err(moved) => refusal(cx, moved).with_member_id(request.member_id.clone()),
    };
    Reply::new(cx, &response.with_throttle_time_ms(throttle_ms(cx, None)))
}

fn success(joined: Joined) -> JoinGroupResponse {
    let members = joined.members.into_iter().map(|(id, instance_id, metadata)| {
        let member = JoinGroupResponseMember::default().with_member_id(id.into());
        member.with_group_instance_id(instance_id.map(Into::into)).with_metadata(metadata)
    });
    JoinGroupResponse::default()
        .with_member_id(joined.member_id.into())
        .with_generation_id(joined.generation)
        .with_protocol_type(Some(joined.protocol_type.into()))
        .with_protocol_name(Some(joined.protocol.unwrap_or_default().into()))
        .with_leader(joined.leader.into())
        .with_skip_assignment(joined.skip_assignment)
        .with_members(members.collect())
}

fn refusal(cx: &Context<'_>, failure: Failure) -> JoinGroupResponse {
    JoinGroupResponse::default()
        .with_error_code(failure.error.code())
        .with_protocol_name((cx.version < 7).then(Default::default))
}
