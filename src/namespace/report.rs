//! A namespace's topics and groups as metrics. Each lock is held for one partition or one group at a time.

use std::collections::HashMap;

use super::{Namespace, Topic};
use crate::config::HostPort;
use crate::metrics::Scrape;
use crate::metrics::series::*;

impl Namespace {
    /// `address` is where Kafka clients reach the broker.
    pub fn report(&self, scrape: &mut Scrape, address: &HostPort) {
        let node_id = self.config().node_id;
        self.metrics.report(scrape);
        self.report_capacity(scrape);
        scrape.sample(&BROKERS, &self.name, [], 1.0);
        scrape.sample(&BROKER_INFO, &self.name, [&node_id, address], 1.0);
        let topics = self.topics();
        let ends = topics.iter().map(|topic| (topic.name(), self.report_topic(scrape, topic, node_id))).collect();
        for id in self.group_ids() {
            self.report_group(scrape, &id, &ends);
        }
    }

    /// Returns the end offset of each partition.
    fn report_topic(&self, scrape: &mut Scrape, topic: &Topic, node_id: i32) -> Vec<i64> {
        let (name, mut ends, mut size) = (topic.name(), Vec::new(), 0);
        for partition in 0..topic.partition_count() {
            let marks = topic.inspect(partition, |log| (log.start_offset(), log.end_offset(), log.size()));
            let (start, end, bytes) = marks.unwrap_or_default();
            let values = [(&END_OFFSET, end), (&START_OFFSET, start), (&LEADER, node_id.into())];
            for (series, value) in
                values.into_iter().chain([(&REPLICAS, 1), (&IN_SYNC, 1), (&IS_PREFERRED, 1), (&UNDER_REPLICATED, 0)])
            {
                scrape.sample(series, &self.name, [&name, &partition], value as f64);
            }
            ends.push(end);
            size += bytes;
        }
        let (incoming, outgoing) = (topic.traffic.incoming.total(), topic.traffic.outgoing.total());
        for (series, value) in [
            (&PARTITIONS, ends.len() as u64),
            (&STORED_BYTES, size),
            (&INCOMING_EVENTS, incoming.events),
            (&INCOMING_BYTES, incoming.bytes),
            (&OUTGOING_EVENTS, outgoing.events),
            (&OUTGOING_BYTES, outgoing.bytes),
        ] {
            scrape.sample(series, &self.name, [&name], value as f64);
        }
        ends
    }

    fn report_group(&self, scrape: &mut Scrape, id: &str, ends: &HashMap<&str, Vec<i64>>) {
        let Some(slot) = self.groups.by_id.get(id) else { return };
        let (members, rebalances) = (slot.group.summary().members, slot.rebalances.clone());
        let commits = slot.group.offsets().by_topic().clone();
        drop(slot);

        scrape.sample(&MEMBERS, &self.name, [&id], members as f64);
        for (cause, count) in rebalances {
            scrape.sample(&REBALANCES, &self.name, [&id, &cause], count as f64);
        }
        for (topic, commits) in commits {
            let Some(ends) = ends.get(topic.as_str()) else { continue };
            let (mut committed_sum, mut lag_sum) = (0.0, 0.0);
            for (partition, end) in (0..).zip(ends) {
                let committed = commits.get(&partition).map(|commit| commit.offset).filter(|&offset| offset >= 0);
                // The end was read a moment earlier than the commit.
                let (committed, lag) =
                    committed.map_or((-1.0, -1.0), |offset| (offset as f64, (end - offset).max(0) as f64));
                scrape.sample(&COMMITTED, &self.name, [&id, &topic, &partition], committed);
                scrape.sample(&LAG, &self.name, [&id, &topic, &partition], lag);
                committed_sum += committed.max(0.0);
                lag_sum += lag.max(0.0);
            }
            scrape.sample(&COMMITTED_SUM, &self.name, [&id, &topic], committed_sum);
            scrape.sample(&LAG_SUM, &self.name, [&id, &topic], lag_sum);
        }
    }
}
