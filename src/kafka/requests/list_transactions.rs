//! ListTransactions v0-2: a filter by duration from v1, and by a pattern of the id from v2.

use kafka_protocol::ResponseError::InvalidRegularExpression;
use kafka_protocol::messages::list_transactions_response::TransactionState;
use kafka_protocol::messages::{ListTransactionsRequest, ListTransactionsResponse};

use crate::auth::{Operation, Resource};
use crate::kafka::context::{Context, text};
use crate::namespace::Coordinated;
use crate::pattern::Pattern;
use crate::txn::{State, Transaction};

pub fn handle(cx: &Context<'_>, request: ListTransactionsRequest) -> ListTransactionsResponse {
    let Ok(pattern) =
        request.transactional_id_pattern.as_deref().filter(|pattern| !pattern.is_empty()).map(Pattern::new).transpose()
    else {
        return ListTransactionsResponse::default().with_error_code(InvalidRegularExpression.code());
    };
    if let Err(failure) = cx.spared(Resource::Cluster) {
        return ListTransactionsResponse::default().with_error_code(failure.error.code());
    }
    let is_listed = |id: &String| {
        pattern.as_ref().is_none_or(|pattern| pattern.matches(id))
            && cx.coordinates(Coordinated::TransactionalId(id))
            && cx.may(Operation::Describe, Resource::TransactionalId(id))
    };
    let passes = |transaction: &Transaction| {
        let (states, producers) = (&request.state_filters, &request.producer_id_filters);
        (states.is_empty() || states.iter().any(|state| state == transaction.state.name()))
            && (producers.is_empty() || producers.contains(&transaction.producer.id.into()))
            && (request.duration_filter < 0
                || cx.arrived.unix_ms - transaction.started_ms.unwrap_or(-1) > request.duration_filter)
    };
    let states = cx.namespace.transactional_ids().into_iter().filter(is_listed).filter_map(|id| {
        let transaction = cx.namespace.transaction(&id).filter(passes)?;
        let listed = TransactionState::default()
            .with_transactional_id(text(&id))
            .with_producer_id(transaction.producer.id.into());
        Some(listed.with_transaction_state(transaction.state.name().into()))
    });
    let unknown = request.state_filters.iter().filter(|state| !State::NAMES.contains(&state.as_str())).cloned();
    ListTransactionsResponse::default()
        .with_unknown_state_filters(unknown.collect())
        .with_transaction_states(states.collect())
}
