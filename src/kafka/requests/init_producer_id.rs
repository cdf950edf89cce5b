//! InitProducerId v0-5. From v3 a transactional producer can ask for its own next epoch (KIP-360).
//! An open transaction is aborted before the answer, so the client need not ask twice as it must of Kafka.

use kafka_protocol::ResponseError::*;
use kafka_protocol::messages::{InitProducerIdRequest, InitProducerIdResponse};

use super::checks::with_transaction;
use crate::auth::{Operation, Resource};
use crate::kafka::context::Context;
use crate::kafka::failure::{ErrorFields, Failure, require};
use crate::record::Producer;
use crate::txn::TxnError;

pub fn handle(cx: &Context<'_>, request: InitProducerIdRequest) -> InitProducerIdResponse {
    let given =
        init(cx, &request).map_err(|failure| failure.downgrade(cx.version < 4, ProducerFenced, InvalidProducerEpoch));
    let response = InitProducerIdResponse::default().with_error_code(given.code());
    let Producer { id, epoch } = given.unwrap_or(Producer::NONE);
    response.with_producer_id(id.into()).with_producer_epoch(epoch)
}

fn init(cx: &Context<'_>, request: &InitProducerIdRequest) -> Result<Producer, Failure> {
    let asking = Producer { id: *request.producer_id, epoch: request.producer_epoch };
    require(
        (asking.id == -1) == (asking.epoch == -1),
        InvalidRequest,
        "Give both a producer id and an epoch, or neither.",
    )?;
    let Some(id) = &request.transactional_id else {
        cx.spared(Resource::Cluster)?;
        if !cx.may_write_some_topic() {
            cx.authorize(Operation::IdempotentWrite, Resource::Cluster)?;
        }
        return Ok(Producer { id: cx.namespace.new_producer_id().map_err(TxnError::from)?, epoch: 0 });
    };
    require(cx.namespace.has_room_for_transactional_id(id), PolicyViolation, "The namespace has too many ids.")?;
    let (timeout_ms, max_timeout_ms) =
        (request.transaction_timeout_ms, cx.namespace.config().max_transaction_timeout_ms);
    with_transaction(cx, id, |transaction, host| {
        if !(1..=max_timeout_ms).contains(&timeout_ms) {
            return Err(TxnError::InvalidTimeout);
        }
        transaction.init(host, timeout_ms, Some(asking).filter(|asking| asking.is_some()))
    })
}
