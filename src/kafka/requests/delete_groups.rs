//! DeleteGroups v0-3.

use itertools::Itertools;
use kafka_protocol::messages::delete_groups_response::DeletableGroupResult;
use kafka_protocol::messages::{DeleteGroupsRequest, DeleteGroupsResponse};

use crate::auth::Operation;
use crate::group::Group;
use crate::kafka::context::Context;
use crate::kafka::failure::ErrorFields;

pub fn handle(cx: &Context<'_>, request: DeleteGroupsRequest) -> DeleteGroupsResponse {
    let results = request.groups_names.into_iter().unique().map(|id| {
        let deleted = cx
            .authorize_group(Operation::Delete, &id)
            .and_then(|()| Ok(cx.namespace.with_group(&id, Group::delete)?));
        DeletableGroupResult::default()
            .with_group_id(id)
            .with_error_code(deleted.code())
            .with_error_message(deleted.message())
    });
    DeleteGroupsResponse::default().with_results(results.collect())
}
