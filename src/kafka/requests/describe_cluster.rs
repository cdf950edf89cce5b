//! DescribeCluster v0-2. There is no controller endpoint to describe.

use kafka_protocol::ResponseError::*;
use kafka_protocol::messages::describe_cluster_response::DescribeClusterBroker;
use kafka_protocol::messages::{DescribeClusterRequest, DescribeClusterResponse};

use super::checks::cluster_operations;
use crate::kafka::context::{Context, Node, text};

const BROKERS: i8 = 1;
const CONTROLLERS: i8 = 2;

pub fn handle(cx: &Context<'_>, request: DescribeClusterRequest) -> DescribeClusterResponse {
    let response = DescribeClusterResponse::default();
    if request.endpoint_type != BROKERS {
        let error = if request.endpoint_type == CONTROLLERS { MismatchedEndpointType } else { UnsupportedEndpointType };
        return response.with_error_code(error.code()).with_error_message(Some("This endpoint is a broker.".into()));
    }
    let Node { id, host, port } = cx.node();
    response
        .with_cluster_id(text(&cx.namespace.cluster_id))
        .with_controller_id(id)
        .with_brokers(vec![DescribeClusterBroker::default().with_broker_id(id).with_host(host).with_port(port)])
        .with_cluster_authorized_operations(cluster_operations(cx, request.include_cluster_authorized_operations))
}
