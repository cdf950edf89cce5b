//! EndTxn v0-5. From v5 the producer gets a new epoch with each transaction (KIP-890). The markers are
//! written before the answer.

use kafka_protocol::ResponseError::*;
use kafka_protocol::messages::{EndTxnRequest, EndTxnResponse};

use super::checks::with_transaction;
use crate::kafka::context::Context;
use crate::kafka::failure::ErrorFields;
use crate::record::{Outcome, Producer};
use crate::txn::Flow;

pub fn handle(cx: &Context<'_>, request: EndTxnRequest) -> EndTxnResponse {
    let producer = Producer { id: *request.producer_id, epoch: request.producer_epoch };
    let flow = if cx.version >= 5 { Flow::EpochPerTransaction } else { Flow::Classic };
    let outcome = Outcome::commit_if(request.committed);
    let next = with_transaction(cx, &request.transactional_id, |transaction, host| {
        transaction.end(host, producer, flow, outcome)
    })
    .map_err(|failure| failure.downgrade(cx.version < 2, ProducerFenced, InvalidProducerEpoch));
    let response = EndTxnResponse::default().with_error_code(next.code());
    let Producer { id, epoch } = next.unwrap_or(Producer::NONE);
    response.with_producer_id(id.into()).with_producer_epoch(epoch)
}
