//! A namespace's topics and groups as metrics. Each lock is held for one partition or one group at a time.

use super::{Namespace, Topic};
use crate::config::HostPort;
use crate::metrics::Scrape;
use crate::metrics::series::*;

impl Namespace {
    /// `address` is where Kafka clients reach the broker.
    pub fn report(&self, scrape: &mut Scrape, address: &HostPort) {
        let node_id = self.config().node_id;
        self.report_capacity(scrape);
        self.metrics.report(scrape);
        self.report_autoscale(scrape);
        scrape.sample(&BROKERS, &self.name, [], 1.0);
        scrape.sample(&BROKER_INFO, &self.name, [&node_id, address], 1.0);
        let topics = self.topics();
        let ends = topics.iter().map(|topic| (topic.name(), self.report_topic(scrape, topic, node_id))).collect();
        self.report_groups(scrape, &ends);
    }

    /// Returns the end offset of each partition.
    fn report_topic(&self, scrape: &mut Scrape, topic: &Topic, node_id: i32) -> Vec<i64> {
        let (name, mut ends, mut size) = (topic.name(), Vec::new(), 0);
        for partition in 0..topic.partition_count() {
            let marks = topic.inspect(partition, |log| (log.start_offset(), log.end_offset(), log.size()));
            let (start, end, bytes) = marks.unwrap_or_default();
            let values = [
                (&END_OFFSET, end as f64),
                (&START_OFFSET, start as f64),
                (&LEADER, node_id.into()),
                (&REPLICAS, 1.0),
                (&IN_SYNC, 1.0),
                (&IS_PREFERRED, 1.0),
                (&UNDER_REPLICATED, 0.0),
            ];
            scrape.samples(&self.name, [&name, &partition], &values);
            ends.push(end);
            size += bytes;
        }
        let (incoming, outgoing) = (topic.traffic.incoming.total(), topic.traffic.outgoing.total());
        let totals = [
            (&PARTITIONS, ends.len() as u64),
            (&STORED_BYTES, size),
            (&INCOMING_EVENTS, incoming.events),
            (&INCOMING_BYTES, incoming.bytes),
            (&OUTGOING_EVENTS, outgoing.events),
            (&OUTGOING_BYTES, outgoing.bytes),
        ];
        scrape.samples(&self.name, [&name], &totals.map(|(series, value)| (series, value as f64)));
        topic.report_hub(scrape, &self.name);
        ends
    }
}
