//! Azure's metrics, read from the gate and the topics.

use std::collections::HashMap;

use crate::autoscale::{Metric, Source};
use crate::log::Log;
use crate::namespace::{Namespace, Topic};

impl Namespace {
    /// Only what is counted for each topic can be filtered by `EntityName`; the rest is the whole namespace's.
    pub(super) fn gauges(&self) -> impl Fn(&Source) -> Option<f64> {
        let reading = self.reading();
        move |source| {
            let sum = |amount: &dyn Fn(&Topic) -> u64| {
                let topics =
                    self.topics().into_iter().filter(|topic| !topic.is_internal && source.covers(topic.name()));
                Some(topics.map(|topic| amount(&topic)).sum::<u64>() as f64)
            };
            match (source.metric?, source.filters.is_empty()) {
                (Metric::IncomingMessages, false) => sum(&|topic| topic.traffic.incoming.total().events),
                (Metric::IncomingBytes, false) => sum(&|topic| topic.traffic.incoming.total().bytes),
                (Metric::OutgoingMessages, false) => sum(&|topic| topic.traffic.outgoing.total().events),
                (Metric::OutgoingBytes, false) => sum(&|topic| topic.traffic.outgoing.total().bytes),
                (Metric::Size, _) => sum(&|topic| over_partitions(topic, |_, log| log.size())),
                (Metric::Messages | Metric::ActiveMessages, _) => {
                    let commits = self.slowest_commits();
                    sum(&|topic| {
                        over_partitions(topic, |at, log| unread(log, commits.get(&(topic.name().to_owned(), at))))
                    })
                }
                (Metric::ActiveConnections, _) => Some(self.metrics.connections.get() as f64),
                (Metric::ServerErrors, _) => Some(self.metrics.storage_errors.get() as f64),
                (metric, _) => metric.at_gate(&reading?, &self.plan),
            }
        }
    }

    /// By topic and partition.
    fn slowest_commits(&self) -> HashMap<(String, i32), i64> {
        let mut slowest = HashMap::new();
        for slot in self.group_ids().iter().filter_map(|id| self.groups.by_id.get(id)) {
            for (topic, commits) in slot.group.offsets().by_topic() {
                for (partition, offset) in commits.offsets() {
                    let lowest = slowest.entry((topic.clone(), partition)).or_insert(offset);
                    *lowest = offset.min(*lowest);
                }
            }
        }
        slowest
    }
}

fn over_partitions(topic: &Topic, amount: impl Fn(i32, &Log) -> u64) -> u64 {
    (0..topic.partition_count()).filter_map(|at| topic.inspect(at, |log| amount(at, log))).sum()
}

/// A queue's messages are gone once they are handled, which here is once they are committed.
fn unread(log: &Log, commit: Option<&i64>) -> u64 {
    (log.end_offset() - log.start_offset().max(commit.copied().unwrap_or(0))).max(0) as u64
}
