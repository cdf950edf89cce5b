//! CreateAcls v1-3. A rule with an unknown code gets `INVALID_REQUEST`, where Kafka closes the connection.

use itertools::Itertools;
use kafka_protocol::messages::create_acls_request::AclCreation;
use kafka_protocol::messages::create_acls_response::AclCreationResult;
use kafka_protocol::messages::{CreateAclsRequest, CreateAclsResponse};

use crate::auth::acl::{Acl, Entry, Pattern};
use crate::auth::{Operation, Resource};
use crate::kafka::context::Context;
use crate::kafka::failure::{ErrorFields, for_each_item};

pub fn handle(cx: &Context<'_>, request: CreateAclsRequest) -> CreateAclsResponse {
    let acls = request.creations.iter().map(read).collect_vec();
    let created =
        cx.authorize(Operation::Alter, Resource::Cluster).and_then(|()| Ok(cx.namespace.create_acls(&acls)?));
    let results = for_each_item(created, acls.len())
        .map(|result| AclCreationResult::default().with_error_code(result.code()).with_error_message(result.message()));
    CreateAclsResponse::default().with_results(results.collect())
}

fn read(creation: &AclCreation) -> Acl {
    Acl {
        pattern: Pattern {
            resource_type: creation.resource_type,
            pattern_type: creation.resource_pattern_type,
            name: creation.resource_name.to_string(),
        },
        entry: Entry {
            principal: creation.principal.to_string(),
            host: creation.host.to_string(),
            operation: creation.operation,
            permission: creation.permission_type,
        },
    }
}
