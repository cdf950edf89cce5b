//! Managing access rules.

use kafka_protocol::messages::create_acls_request::AclCreation;
use kafka_protocol::messages::delete_acls_request::DeleteAclsFilter;
use kafka_protocol::messages::{ApiKey, CreateAclsRequest, DeleteAclsRequest, DescribeAclsRequest};
use proto_tests::wire::{Connection, TOPIC_RESOURCE, assert_ok, only, text};

use crate::Family;

pub const FLAGS: &[&str] = &["--acls"];

pub const PROBES: Family = &[
    (ApiKey::CreateAcls, create_and_describe),
    (ApiKey::DescribeAcls, create_and_describe),
    (ApiKey::DeleteAcls, delete_acls),
];

const ANY: i8 = 1;
const LITERAL: i8 = 3;
const READ: i8 = 3;
const ALLOW: i8 = 3;

fn allow_reading(kafka: &mut Connection, topic: &str, principal: &str) {
    let rule = AclCreation::default()
        .with_resource_type(TOPIC_RESOURCE)
        .with_resource_name(text(topic))
        .with_resource_pattern_type(LITERAL)
        .with_principal(text(principal))
        .with_host(text("*"))
        .with_operation(READ)
        .with_permission_type(ALLOW);
    assert_ok(only(kafka.call(&CreateAclsRequest::default().with_creations(vec![rule])).results).error_code);
}

fn allowed_readers(kafka: &mut Connection, topic: &str) -> Vec<String> {
    let request = DescribeAclsRequest::default()
        .with_resource_type_filter(TOPIC_RESOURCE)
        .with_resource_name_filter(Some(text(topic)))
        .with_principal_filter(None)
        .with_host_filter(None)
        .with_operation(READ)
        .with_permission_type(ALLOW);
    let response = kafka.call(&request);
    assert_ok(response.error_code);
    response.resources.iter().flat_map(|resource| &resource.acls).map(|acl| acl.principal.to_string()).collect()
}

fn create_and_describe(kafka: &mut Connection, _: i16) {
    allow_reading(kafka, "orders", "User:ada");
    allow_reading(kafka, "refunds", "User:bob");
    assert_eq!(allowed_readers(kafka, "orders"), ["User:ada"]);
}

fn delete_acls(kafka: &mut Connection, _: i16) {
    allow_reading(kafka, "orders", "User:ada");
    allow_reading(kafka, "orders", "User:bob");
    let filter = DeleteAclsFilter::default()
        .with_principal_filter(Some(text("User:ada")))
        .with_resource_name_filter(None)
        .with_host_filter(None)
        .with_resource_type_filter(ANY)
        .with_pattern_type_filter(ANY)
        .with_operation(ANY)
        .with_permission_type(ANY);
    let result = only(kafka.call(&DeleteAclsRequest::default().with_filters(vec![filter])).filter_results);
    assert_ok(result.error_code);
    assert_eq!(only(result.matching_acls).principal.as_str(), "User:ada");
    assert_eq!(allowed_readers(kafka, "orders"), ["User:bob"]);
}
