//! LeaveGroup v0-5. From v3 it takes several members, and each has its own result.

use kafka_protocol::messages::leave_group_response::MemberResponse;
use kafka_protocol::messages::{LeaveGroupRequest, LeaveGroupResponse};

use super::checks::authorize_member;
use crate::kafka::context::Context;
use crate::kafka::failure::{ErrorFields, Failure};

pub fn handle(cx: &Context<'_>, request: LeaveGroupRequest) -> LeaveGroupResponse {
    let response = LeaveGroupResponse::default();
    if let Err(failure) = authorize_member(cx, &request.group_id) {
        return response.with_error_code(failure.error.code());
    }
    let leave = |leaving: &[_]| {
        let results = cx.namespace.with_group(&request.group_id, |group, at| group.leave(at, leaving));
        results.into_iter().map(|result| result.map_err(Failure::from).code())
    };
    if cx.version < 3 {
        return response.with_error_code(leave(&[(request.member_id.as_str(), None)]).next().unwrap_or_default());
    }
    let leaving: Vec<_> =
        request.members.iter().map(|member| (member.member_id.as_str(), member.group_instance_id.as_deref())).collect();
    let members = request.members.iter().zip(leave(&leaving)).map(|(member, code)| {
        let answer = MemberResponse::default().with_member_id(member.member_id.clone());
        answer.with_group_instance_id(member.group_instance_id.clone()).with_error_code(code)
    });
    response.with_members(members.collect())
}
