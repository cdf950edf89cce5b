//! DeleteRecords v0-2.

use kafka_protocol::messages::delete_records_response::{DeleteRecordsPartitionResult, DeleteRecordsTopicResult};
use kafka_protocol::messages::{DeleteRecordsRequest, DeleteRecordsResponse};

use crate::auth::Operation;
use crate::kafka::context::Context;
use crate::kafka::failure::{ErrorFields, Failure};

const HIGH_WATERMARK: i64 = -1;

pub fn handle(cx: &Context<'_>, request: DeleteRecordsRequest) -> DeleteRecordsResponse {
    let topics = request.topics.into_iter().map(|asked| {
        let cuts = asked
            .partitions
            .iter()
            .map(|cut| (cut.partition_index, Some(cut.offset).filter(|&offset| offset != HIGH_WATERMARK)));
        let cuts: Vec<_> = cuts.collect();
        let starts = match cx.topic(Operation::Delete, &asked.name) {
            Ok(topic) => cx
                .namespace
                .delete_records(&topic, &cuts)
                .into_iter()
                .map(|start| start.map_err(Failure::from))
                .collect(),
            Err(failure) => vec![Err(failure); cuts.len()],
        };
        let partitions = cuts.iter().zip(starts).map(|(&(index, _), start)| {
            let result = DeleteRecordsPartitionResult::default().with_partition_index(index);
            result.with_error_code(start.code()).with_low_watermark(start.unwrap_or(-1))
        });
        DeleteRecordsTopicResult::default().with_partitions(partitions.collect()).with_name(asked.name)
    });
    DeleteRecordsResponse::default().with_topics(topics.collect())
}
