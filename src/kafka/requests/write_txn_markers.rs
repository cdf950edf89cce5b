//! WriteTxnMarkers v1-2, with which an administrator aborts a hanging transaction (KIP-664).

use kafka_protocol::ResponseError::*;
use kafka_protocol::messages::write_txn_markers_request::WritableTxnMarker;
use kafka_protocol::messages::write_txn_markers_response::*;
use kafka_protocol::messages::{WriteTxnMarkersRequest, WriteTxnMarkersResponse};

use crate::auth::{Operation, Resource};
use crate::kafka::context::Context;
use crate::kafka::failure::{ErrorFields, Failure};
use crate::record::{Outcome, Producer};

pub fn handle(cx: &Context<'_>, request: WriteTxnMarkersRequest) -> WriteTxnMarkersResponse {
    let markers = request.markers.iter().map(|marker| {
        let topics = marker.topics.iter().map(|topic| {
            let partitions = topic.partition_indexes.iter().map(|&index| {
                let written = write(cx, marker, &topic.name, index);
                WritableTxnMarkerPartitionResult::default().with_partition_index(index).with_error_code(written.code())
            });
            WritableTxnMarkerTopicResult::default().with_name(topic.name.clone()).with_partitions(partitions.collect())
        });
        WritableTxnMarkerResult::default().with_producer_id(marker.producer_id).with_topics(topics.collect())
    });
    WriteTxnMarkersResponse::default().with_markers(markers.collect())
}

fn write(cx: &Context<'_>, marker: &WritableTxnMarker, topic: &str, partition: i32) -> Result<(), Failure> {
    cx.authorize(Operation::Alter, Resource::Cluster)
        .or_else(|_| cx.authorize(Operation::ClusterAction, Resource::Cluster))?;
    let producer = Producer { id: *marker.producer_id, epoch: marker.producer_epoch };
    if !producer.is_some() {
        return Err(InvalidRequest.into());
    }
    cx.namespace.topic(topic).map(|topic| cx.lead(&topic, partition, -1)).transpose()?;
    Ok(cx.namespace.write_marker(topic, partition, producer, Outcome::commit_if(marker.transaction_result))?)
}
