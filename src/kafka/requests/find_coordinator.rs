//! FindCoordinator v0-6: transactions from v1, several keys at once from v4. Share groups are not served.

use kafka_protocol::ResponseError::{CoordinatorNotAvailable, InvalidRequest};
use kafka_protocol::messages::find_coordinator_response::Coordinator;
use kafka_protocol::messages::{FindCoordinatorRequest, FindCoordinatorResponse};
use kafka_protocol::protocol::StrBytes;

use crate::auth::{Operation, Resource};
use crate::capacity::Limit;
use crate::kafka::context::Context;
use crate::kafka::failure::{ErrorFields, Failure};
use crate::kafka::routing::Node;
use crate::namespace::Coordinated;

const GROUP: i8 = 0;
const TRANSACTION: i8 = 1;

pub fn handle(cx: &Context<'_>, request: FindCoordinatorRequest) -> FindCoordinatorResponse {
    let find = |key: StrBytes| {
        let allowed = match request.key_type {
            GROUP => cx.authorize(Operation::Describe, Resource::Group(&key)),
            // A producer keeps asking until its time is up, as on Event Hubs.
            TRANSACTION if let Err(refusal) = cx.namespace.require(Limit::Transactions) => {
                Err(Failure::new(CoordinatorNotAvailable, refusal))
            }
            TRANSACTION => cx.authorize(Operation::Describe, Resource::TransactionalId(&key)),
            _ => Err(Failure::new(InvalidRequest, "Only groups and transactions have a coordinator.")),
        };
        let of = if request.key_type == GROUP { Coordinated::Group(&key) } else { Coordinated::TransactionalId(&key) };
        let broker = allowed.and_then(|()| cx.namespace.coordinator(of).ok_or(CoordinatorNotAvailable.into()));
        let nobody = Node { id: cx.id_of(None), host: StrBytes::new(), port: -1 };
        let Node { id, host, port } = broker.as_ref().map_or(nobody, |&broker| cx.node(broker));
        let found = Coordinator::default().with_key(key).with_node_id(id).with_host(host).with_port(port);
        found.with_error_code(broker.code()).with_error_message(broker.message())
    };
    let response = FindCoordinatorResponse::default();
    if cx.version >= 4 {
        return response.with_coordinators(request.coordinator_keys.into_iter().map(find).collect());
    }
    let Coordinator { node_id, host, port, error_code, error_message, .. } = find(request.key);
    response
        .with_node_id(node_id)
        .with_host(host)
        .with_port(port)
        .with_error_code(error_code)
        .with_error_message(error_message)
}
