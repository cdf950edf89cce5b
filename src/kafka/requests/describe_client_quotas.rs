//! DescribeClientQuotas v0-1. No client has a quota, but `kafka-configs` asks before it lists users' credentials.

use kafka_protocol::messages::{DescribeClientQuotasRequest, DescribeClientQuotasResponse};

use crate::auth::{Operation, Resource};
use crate::kafka::context::Context;
use crate::kafka::failure::ErrorFields;

pub fn handle(cx: &Context<'_>, _: DescribeClientQuotasRequest) -> DescribeClientQuotasResponse {
    let allowed = cx.authorize(Operation::DescribeConfigs, Resource::Cluster);
    DescribeClientQuotasResponse::default()
        .with_error_code(allowed.code())
        .with_error_message(allowed.message())
        .with_entries(allowed.ok().map(|()| Vec::new()))
}
