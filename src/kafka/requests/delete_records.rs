//! DeleteRecords v0-2.

use kafka_protocol::messages::delete_records_response::{DeleteRecordsPartitionResult, DeleteRecordsTopicResult};
use kafka_protocol::messages::{DeleteRecordsRequest, DeleteRecordsResponse};

use super::checks::led_here;
use crate::auth::Operation;
use crate::kafka::context::Context;
use crate::kafka::failure::ErrorFields;
use crate::namespace::WriteError;

const HIGH_WATERMARK: i64 = -1;

pub fn handle(cx: &Context<'_>, request: DeleteRecordsRequest) -> DeleteRecordsResponse {
    let topics = request.topics.into_iter().map(|asked| {
        let topic = cx.topic(Operation::Delete, &asked.name);
        let topic =
            topic.and_then(|topic| if topic.is_internal { Err(WriteError::Internal.into()) } else { Ok(topic) });
        let led: Vec<_> = asked.partitions.iter().map(|cut| led_here(cx, &topic, cut.partition_index, -1)).collect();
        let cuts = asked.partitions.iter().zip(&led).filter(|(_, led)| led.is_ok());
        let cuts = cuts.map(|(cut, _)| (cut.partition_index, Some(cut.offset).filter(|&at| at != HIGH_WATERMARK)));
        let cuts: Vec<_> = cuts.collect();
        let mut starts = topic.iter().flat_map(|topic| cx.namespace.delete_records(topic, &cuts));
        let partitions = asked.partitions.iter().zip(led).map(|(cut, led)| {
            let (index, start) = (cut.partition_index, led.and_then(|_| Ok(starts.next().expect("one for each cut")?)));
            let result = DeleteRecordsPartitionResult::default().with_partition_index(index);
            result.with_error_code(start.code()).with_low_watermark(start.unwrap_or(-1))
        });
        DeleteRecordsTopicResult::default().with_partitions(partitions.collect()).with_name(asked.name)
    });
    DeleteRecordsResponse::default().with_topics(topics.collect())
}
