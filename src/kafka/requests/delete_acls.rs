//! DeleteAcls v1-3. A filter with an unknown code gets `INVALID_REQUEST`, where Kafka closes the connection.

use itertools::Itertools;
use kafka_protocol::messages::delete_acls_request::DeleteAclsFilter;
use kafka_protocol::messages::delete_acls_response::{DeleteAclsFilterResult, DeleteAclsMatchingAcl};
use kafka_protocol::messages::{DeleteAclsRequest, DeleteAclsResponse};

use crate::auth::acl::{Acl, Filter};
use crate::auth::{Operation, Resource};
use crate::kafka::context::Context;
use crate::kafka::failure::{ErrorFields, for_each_item};

pub fn handle(cx: &Context<'_>, request: DeleteAclsRequest) -> DeleteAclsResponse {
    let filters = request.filters.iter().map(read).collect_vec();
    let deleted =
        cx.authorize(Operation::Alter, Resource::Cluster).and_then(|()| Ok(cx.namespace.delete_acls(&filters)?));
    let results = for_each_item(deleted, filters.len()).map(|result| {
        DeleteAclsFilterResult::default()
            .with_error_code(result.code())
            .with_error_message(result.message())
            .with_matching_acls(result.into_iter().flatten().map(describe).collect())
    });
    DeleteAclsResponse::default().with_filter_results(results.collect())
}

fn read(filter: &DeleteAclsFilter) -> Filter<'_> {
    Filter {
        resource_type: filter.resource_type_filter,
        pattern_type: filter.pattern_type_filter,
        name: filter.resource_name_filter.as_deref(),
        principal: filter.principal_filter.as_deref(),
        host: filter.host_filter.as_deref(),
        operation: filter.operation,
        permission: filter.permission_type,
    }
}

fn describe(Acl { pattern, entry }: Acl) -> DeleteAclsMatchingAcl {
    DeleteAclsMatchingAcl::default()
        .with_error_message(None)
        .with_resource_type(pattern.resource_type)
        .with_pattern_type(pattern.pattern_type)
        .with_resource_name(pattern.name.into())
        .with_principal(entry.principal.into())
        .with_host(entry.host.into())
        .with_operation(entry.operation)
        .with_permission_type(entry.permission)
}
