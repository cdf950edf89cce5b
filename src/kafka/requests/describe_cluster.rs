//! DescribeCluster v0-2: stopped brokers on request from v2. There is no controller endpoint to describe.

use kafka_protocol::ResponseError::*;
use kafka_protocol::messages::describe_cluster_response::DescribeClusterBroker;
use kafka_protocol::messages::{DescribeClusterRequest, DescribeClusterResponse};

use super::checks::cluster_operations;
use crate::auth::Resource;
use crate::kafka::context::{Context, text};
use crate::kafka::routing::Node;

const BROKERS: i8 = 1;
const CONTROLLERS: i8 = 2;

pub fn handle(cx: &Context<'_>, request: DescribeClusterRequest) -> DescribeClusterResponse {
    let response = DescribeClusterResponse::default();
    if request.endpoint_type != BROKERS {
        let error = if request.endpoint_type == CONTROLLERS { MismatchedEndpointType } else { UnsupportedEndpointType };
        return response.with_error_code(error.code()).with_error_message(Some("This endpoint is a broker.".into()));
    }
    if let Err(failure) = cx.spared(Resource::Cluster) {
        return response.with_error_code(failure.error.code());
    }
    let cluster = cx.namespace.cluster();
    let listed = (0..cluster.size).filter(|&broker| request.include_fenced_brokers || cluster.is_running(broker));
    let describe = |broker| {
        let Node { id, host, port } = cx.node(broker);
        let described = DescribeClusterBroker::default().with_broker_id(id).with_host(host).with_port(port);
        described.with_is_fenced(!cluster.is_running(broker))
    };
    response
        .with_cluster_id(text(&cx.namespace.cluster_id))
        .with_controller_id(cx.controller_id())
        .with_brokers(listed.map(describe).collect())
        .with_cluster_authorized_operations(cluster_operations(cx, request.include_cluster_authorized_operations))
}
