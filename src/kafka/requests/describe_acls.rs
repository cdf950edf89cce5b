//! DescribeAcls v1-3. A filter with an unknown code gets `INVALID_REQUEST`, where Kafka closes the connection.

use itertools::Itertools;
use kafka_protocol::messages::describe_acls_response::{AclDescription, DescribeAclsResource};
use kafka_protocol::messages::{DescribeAclsRequest, DescribeAclsResponse};

use crate::auth::acl::{Entry, Filter};
use crate::auth::{Operation, Resource};
use crate::kafka::context::Context;
use crate::kafka::failure::ErrorFields;

pub fn handle(cx: &Context<'_>, request: DescribeAclsRequest) -> DescribeAclsResponse {
    let filter = Filter {
        resource_type: request.resource_type_filter,
        pattern_type: request.pattern_type_filter,
        name: request.resource_name_filter.as_deref(),
        principal: request.principal_filter.as_deref(),
        host: request.host_filter.as_deref(),
        operation: request.operation,
        permission: request.permission_type,
    };
    let found =
        cx.authorize(Operation::Describe, Resource::Cluster).and_then(|()| Ok(cx.namespace.find_acls(filter)?));
    let response = DescribeAclsResponse::default().with_error_code(found.code()).with_error_message(found.message());
    let by_pattern = found.into_iter().flatten().chunk_by(|acl| acl.pattern.clone());
    let resources = by_pattern.into_iter().map(|(pattern, acls)| {
        DescribeAclsResource::default()
            .with_resource_type(pattern.resource_type)
            .with_pattern_type(pattern.pattern_type)
            .with_resource_name(pattern.name.into())
            .with_acls(acls.map(|acl| describe(acl.entry)).collect())
    });
    response.with_resources(resources.collect())
}

fn describe(entry: Entry) -> AclDescription {
    AclDescription::default()
        .with_principal(entry.principal.into())
        .with_host(entry.host.into())
        .with_operation(entry.operation)
        .with_permission_type(entry.permission)
}
