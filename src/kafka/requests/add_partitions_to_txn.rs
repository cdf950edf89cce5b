//! AddPartitionsToTxn v0-5. Clients send up to v3; later versions are how brokers verify a write (KIP-890).

use kafka_protocol::ResponseError::*;
use kafka_protocol::messages::add_partitions_to_txn_request::AddPartitionsToTxnTransaction;
use kafka_protocol::messages::add_partitions_to_txn_response::*;
use kafka_protocol::messages::{AddPartitionsToTxnRequest, AddPartitionsToTxnResponse};

use super::checks::{partition_of, with_transaction};
use crate::auth::{Operation, Resource};
use crate::kafka::context::Context;
use crate::kafka::failure::{ErrorFields, Failure};
use crate::record::Producer;
use crate::txn::Flow;

pub fn handle(cx: &Context<'_>, request: AddPartitionsToTxnRequest) -> AddPartitionsToTxnResponse {
    let response = AddPartitionsToTxnResponse::default();
    if cx.version < 4 {
        let asked = AddPartitionsToTxnTransaction::default()
            .with_transactional_id(request.v3_and_below_transactional_id)
            .with_producer_id(request.v3_and_below_producer_id)
            .with_producer_epoch(request.v3_and_below_producer_epoch)
            .with_topics(request.v3_and_below_topics);
        return response.with_results_by_topic_v3_and_below(add(cx, &asked));
    }
    if let Err(failure) = cx.authorize(Operation::ClusterAction, Resource::Cluster) {
        return response.with_error_code(failure.error.code());
    }
    let results = request.transactions.iter().map(|asked| {
        AddPartitionsToTxnResult::default()
            .with_transactional_id(asked.transactional_id.clone())
            .with_topic_results(add(cx, asked))
    });
    response.with_results_by_transaction(results.collect())
}

/// Adds all the partitions or none.
fn add(cx: &Context<'_>, asked: &AddPartitionsToTxnTransaction) -> Vec<AddPartitionsToTxnTopicResult> {
    let (id, producer) = (&asked.transactional_id, Producer { id: *asked.producer_id, epoch: asked.producer_epoch });
    let names: Vec<_> = asked.topics.iter().map(|topic| cx.namespace.stored_name(&topic.name)).collect();
    let named = asked.topics.iter().zip(&names);
    let partitions: Vec<_> =
        named.flat_map(|(topic, name)| topic.partitions.iter().map(move |&index| (&**name, index))).collect();
    let check = |&(name, index): &(&str, i32)| {
        cx.authorize(Operation::Write, Resource::TransactionalId(id))?;
        let is_internal = partition_of(cx, &cx.topic(Operation::Write, name), index)?.is_internal;
        if is_internal { Err(TopicAuthorizationFailed.into()) } else { Ok(()) }
    };
    let mut results: Vec<Result<(), Failure>> = partitions.iter().map(check).collect();
    if results.iter().any(Result::is_err) {
        results
            .iter_mut()
            .filter(|result| result.is_ok())
            .for_each(|result| *result = Err(OperationNotAttempted.into()));
    } else if asked.verify_only {
        let verify = |&(name, index): &(&str, i32)| {
            with_transaction(cx, id, |transaction, _| transaction.verify(producer, name, index))
        };
        results = partitions.iter().map(verify).collect();
    } else {
        results.fill(with_transaction(cx, id, |transaction, host| {
            transaction.add(host, producer, Flow::Classic, &partitions)
        }));
    }

    let mut results = results.into_iter().map(|result| {
        let result = result.map_err(|failure| failure.downgrade(cx.version < 2, ProducerFenced, InvalidProducerEpoch));
        result.map_err(|failure| failure.downgrade(cx.version < 5, TransactionAbortable, InvalidTxnState))
    });
    let topics = asked.topics.iter().map(|topic| {
        let partitions = topic.partitions.iter().zip(&mut results).map(|(&index, result)| {
            AddPartitionsToTxnPartitionResult::default()
                .with_partition_index(index)
                .with_partition_error_code(result.code())
        });
        AddPartitionsToTxnTopicResult::default()
            .with_name(topic.name.clone())
            .with_results_by_partition(partitions.collect())
    });
    topics.collect()
}
