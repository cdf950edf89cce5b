//! Reading back all that a broker has.

use std::collections::HashSet;

use bytes::Buf;
use proto_tests::batch;
use proto_tests::wire::{Connection, EARLIEST, Isolation, ResponseError, Topic};

use super::check::{History, Observed, Partition};
use super::clients::{IDEMPOTENT, LASTING};

pub fn everything(kafka: &mut Connection, history: &History) -> Observed {
    let mut observed = Observed::default();
    for (name, ..) in LASTING {
        let topic = kafka.topic(name).unwrap();
        for index in 0..topic.partitions {
            observed.partitions.insert((name.to_owned(), index), partition(kafka, &topic, index));
        }
    }
    let committed_on = kafka.topic(IDEMPOTENT).unwrap();
    for group in history.commits.keys() {
        observed.commits.insert(group.clone(), kafka.committed(group, &committed_on, 0));
    }
    for name in history.widths.keys() {
        observed.widths.insert(name.clone(), kafka.topic(name).map_or(0, |topic| topic.partitions));
    }
    observed
}

/// No transaction may be open.
pub fn partition(kafka: &mut Connection, topic: &Topic, index: i32) -> Partition {
    let start = kafka.offset_at(topic, index, EARLIEST);
    let (mut offset, mut records) = (start, Vec::new());
    loop {
        let fetched = match kafka.fetch_with(topic, index, offset, Isolation::ReadCommitted) {
            // Retention has overtaken the reader.
            Err(ResponseError::OffsetOutOfRange) => return partition(kafka, topic, index),
            fetched => fetched.unwrap(),
        };
        assert_eq!(fetched.last_stable_offset, fetched.high_watermark, "a transaction hangs in {topic:?}");
        if offset == fetched.high_watermark {
            return Partition { start, records };
        }
        let (mut listed, mut aborting) = (fetched.aborted_transactions.unwrap_or_default(), HashSet::new());
        for record in batch::records(&fetched.records).into_iter().filter(|record| record.offset >= offset) {
            aborting.extend(listed.extract_if(.., |it| it.first_offset <= record.offset).map(|it| *it.producer_id));
            if record.control {
                aborting.remove(&record.producer_id);
            } else if !aborting.contains(&record.producer_id) {
                records.push((record.offset, String::from_utf8_lossy(&record.value.unwrap()).into_owned()));
            }
        }
        offset = next_offset(&fetched.records.unwrap());
    }
}

/// Compaction leaves batches without records, so only their headers tell.
fn next_offset(mut batches: &[u8]) -> i64 {
    loop {
        let (base_offset, length) = (batches.get_i64(), batches.get_i32() as usize);
        if length == batches.len() {
            return base_offset + i64::from((&batches[11..]).get_i32()) + 1;
        }
        batches.advance(length);
    }
}
