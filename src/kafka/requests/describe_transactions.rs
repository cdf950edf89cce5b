//! DescribeTransactions v0.

use kafka_protocol::ResponseError::TransactionalIdNotFound;
use kafka_protocol::messages::describe_transactions_response::{TopicData, TransactionState};
use kafka_protocol::messages::{DescribeTransactionsRequest, DescribeTransactionsResponse};

use crate::auth::{Operation, Resource};
use crate::kafka::context::{Context, text};
use crate::kafka::failure::Failure;
use crate::txn;

pub fn handle(cx: &Context<'_>, request: DescribeTransactionsRequest) -> DescribeTransactionsResponse {
    let states = request.transactional_ids.into_iter().map(|id| {
        let failed = |failure: Failure| TransactionState::default().with_error_code(failure.error.code());
        describe(cx, &id).unwrap_or_else(failed).with_transactional_id(id)
    });
    let states = states.take_while(|state| cx.affords_part(state, state.topics.len()));
    DescribeTransactionsResponse::default().with_transaction_states(states.collect())
}

fn describe(cx: &Context<'_>, id: &str) -> Result<TransactionState, Failure> {
    cx.authorize_transaction(Operation::Describe, id)?;
    txn::check_id(id)?;
    let transaction = cx.namespace.transaction(id).ok_or(TransactionalIdNotFound)?;
    let visible =
        transaction.partitions.into_iter().filter(|(name, _)| cx.may(Operation::Describe, Resource::Topic(name)));
    let topics = visible.map(|(name, partitions)| {
        TopicData::default().with_topic(text(&name)).with_partitions(Vec::from_iter(partitions))
    });
    Ok(TransactionState::default()
        .with_transaction_state(transaction.state.name().into())
        .with_transaction_timeout_ms(transaction.timeout_ms)
        .with_transaction_start_time_ms(transaction.started_ms.unwrap_or(-1))
        .with_producer_id(transaction.producer.id.into())
        .with_producer_epoch(transaction.producer.epoch)
        .with_topics(topics.collect()))
}
