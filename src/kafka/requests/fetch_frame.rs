//! The frame of a Fetch response whose larger record sets stay in their files.

use itertools::Itertools;
use kafka_protocol::messages::FetchResponse;
use kafka_protocol::protocol::{Encodable, HeaderVersion};

use crate::kafka::connection::Close;
use crate::kafka::context::Context;
use crate::kafka::reply::{self, Reply, unencodable};
use crate::log::FileRange;
use crate::record::put_unsigned_varint;

/// Encodes the response, and gives each partition that has a range that range's length in place of
/// its empty records. Records are a partition's last field, so sizes alone tell where they are.
pub fn encode(cx: &Context<'_>, response: &FetchResponse, mut ranges: Vec<Option<FileRange>>) -> Result<Reply, Close> {
    let encoded = reply::encode(cx, response, cx.version)?;
    if ranges.iter().all(Option::is_none) {
        return Reply::from_parts(encoded, Vec::new());
    }
    let is_flexible = FetchResponse::header_version(cx.version) > 0;
    // In flexible versions every structure ends with a count of its tagged fields, here 0.
    let (tags, empty_length) = if is_flexible { (1, 1) } else { (0, 4) };
    // Only the endpoints of new leaders can follow the last topic's.
    let size_with = |endpoints| {
        FetchResponse::default().with_node_endpoints(endpoints).compute_size(cx.version).map_err(unencodable)
    };
    let endpoints = size_with(response.node_endpoints.clone())? - size_with(Vec::new())?;
    let (mut lengths_at, mut topic_end) = (Vec::new(), encoded.len() - tags - endpoints);
    for topic in response.responses.iter().rev() {
        let mut partition_end = topic_end - tags;
        for partition in topic.partitions.iter().rev() {
            lengths_at.extend(ranges.pop().flatten().map(|range| (partition_end - tags - empty_length, range)));
            partition_end -= partition.compute_size(cx.version).map_err(unencodable)?;
        }
        topic_end -= topic.compute_size(cx.version).map_err(unencodable)?;
    }

    let (mut frame, mut copied) = (Vec::with_capacity(encoded.len() + 4 * lengths_at.len()), 0);
    let splice = |(at, range): (usize, FileRange)| {
        frame.extend_from_slice(&encoded[copied..at]);
        if is_flexible {
            put_unsigned_varint(&mut frame, range.size() as u64 + 1);
        } else {
            frame.extend_from_slice(&(range.size() as i32).to_be_bytes());
        }
        copied = at + empty_length;
        (frame.len(), range)
    };
    let ranges = lengths_at.into_iter().rev().map(splice).collect_vec();
    frame.extend_from_slice(&encoded[copied..]);
    Reply::from_parts(frame, ranges)
}
