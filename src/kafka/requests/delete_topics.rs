//! DeleteTopics v1-6: by topic id from v6.

use itertools::Itertools;
use kafka_protocol::ResponseError::*;
use kafka_protocol::messages::delete_topics_response::DeletableTopicResult;
use kafka_protocol::messages::{DeleteTopicsRequest, DeleteTopicsResponse};

use super::checks::repeated;
use crate::auth::{Operation, Resource};
use crate::kafka::context::{Context, text};
use crate::kafka::failure::{ErrorFields, Failure, require};
use crate::namespace::TopicError;

pub fn handle(cx: &Context<'_>, request: DeleteTopicsRequest) -> DeleteTopicsResponse {
    let by_name = request.topic_names.into_iter().map(|name| (Some(name), uuid::Uuid::nil()));
    let asked = by_name.chain(request.topics.into_iter().map(|topic| (topic.name, topic.topic_id))).collect_vec();
    let repeated = repeated(asked.iter());
    let results = asked.iter().unique().map(|asked| {
        let mut result = DeletableTopicResult::default().with_name(asked.0.clone()).with_topic_id(asked.1);
        let once = require(!repeated.contains(asked), InvalidRequest, "The topic is named twice.");
        let deleted = once.and_then(|()| delete(cx, &mut result));
        let deleted =
            deleted.map_err(|failure| failure.downgrade(cx.version < 3, TopicDeletionDisabled, InvalidRequest));
        result.with_error_code(deleted.code()).with_error_message(deleted.message())
    });
    DeleteTopicsResponse::default().with_responses(results.collect())
}

/// Deletes the topic that `result` names, and fills in its other name.
fn delete(cx: &Context<'_>, result: &mut DeletableTopicResult) -> Result<(), Failure> {
    // Before the topic is looked for, so that a client which deletes whatever may exist finds out.
    if !cx.namespace.config().delete_topics {
        return Err(TopicError::DeletionDisabled.into());
    }
    let is_administrator = cx.may(Operation::Delete, Resource::Cluster);
    let topic = match (&result.name, result.topic_id.is_nil()) {
        (Some(name), true) if is_administrator => cx.namespace.topic(name).ok_or(UnknownTopicOrPartition)?,
        (Some(name), true) => cx.topic(Operation::Describe, name)?,
        (None, false) if is_administrator => cx.namespace.topic_by_id(result.topic_id).ok_or(UnknownTopicId)?,
        (None, false) => cx.topic_by_id(Operation::Describe, result.topic_id)?,
        _ => return Err(Failure::new(InvalidRequest, "Give either a topic's name or its id.")),
    };
    // A client finds its answer by the name as it spelled it, also where the tier ignores case.
    result.name.get_or_insert_with(|| text(topic.name()));
    result.topic_id = topic.id;
    cx.spared(Resource::Topic(topic.name()))?;
    if !is_administrator {
        cx.authorize(Operation::Delete, Resource::Topic(topic.name()))?;
    }
    Ok(cx.namespace.delete_topic(&topic)?)
}
