//! AddOffsetsToTxn v0-4: makes the log that holds the group's commits part of the transaction.

use kafka_protocol::ResponseError::*;
use kafka_protocol::messages::{AddOffsetsToTxnRequest, AddOffsetsToTxnResponse};

use super::checks::{authorize_transactional_commit, with_transaction};
use crate::kafka::context::Context;
use crate::kafka::failure::ErrorFields;
use crate::namespace::OFFSETS_TOPIC;
use crate::record::Producer;
use crate::txn::Flow;

pub fn handle(cx: &Context<'_>, request: AddOffsetsToTxnRequest) -> AddOffsetsToTxnResponse {
    let (id, producer) =
        (&request.transactional_id, Producer { id: *request.producer_id, epoch: request.producer_epoch });
    let added = authorize_transactional_commit(cx, id, &request.group_id)
        .and_then(|()| {
            with_transaction(cx, id, |transaction, host| {
                transaction.add(host, producer, Flow::Classic, &[(OFFSETS_TOPIC, 0)])
            })
        })
        .map_err(|failure| failure.downgrade(cx.version < 2, ProducerFenced, InvalidProducerEpoch));
    AddOffsetsToTxnResponse::default().with_error_code(added.code())
}
