//! A namespace's topics and groups as metrics. Each lock is held for one partition or one group at a time.

use super::{Namespace, Topic};
use crate::config::HostPort;
use crate::metrics::Scrape;
use crate::metrics::series::*;

impl Namespace {
    /// `addresses` are where Kafka clients reach the brokers.
    pub fn report(&self, scrape: &mut Scrape, addresses: &[HostPort]) {
        let running = || (0..).zip(addresses).filter(|&(broker, _)| self.cluster().is_running(broker));
        self.report_capacity(scrape);
        self.metrics.report(scrape);
        self.report_autoscale(scrape);
        scrape.sample(&BROKERS, &self.name, [], running().count() as f64);
        for (broker, address) in running() {
            scrape.sample(&BROKER_INFO, &self.name, [&self.broker_id(broker), address], 1.0);
        }
        let topics = self.topics();
        let ends = topics.iter().map(|topic| (topic.name(), self.report_topic(scrape, topic))).collect();
        self.report_groups(scrape, &ends);
    }

    /// Returns the end offset of each partition.
    fn report_topic(&self, scrape: &mut Scrape, topic: &Topic) -> Vec<i64> {
        let (name, mut ends, mut size) = (topic.name(), Vec::new(), 0);
        for partition in 0..topic.partition_count() {
            let marks = topic.inspect(partition, |log| (log.start_offset(), log.end_offset(), log.size()));
            let (start, end, bytes) = marks.unwrap_or_default();
            let leadership = self.leadership(topic, partition);
            let (replicas, in_sync) = (leadership.replicas.len(), leadership.in_sync().count());
            let values = [
                (&END_OFFSET, end as f64),
                (&START_OFFSET, start as f64),
                (&LEADER, leadership.leader.map_or(-1, |broker| self.broker_id(broker)).into()),
                (&REPLICAS, replicas as f64),
                (&IN_SYNC, in_sync as f64),
                (&IS_PREFERRED, leadership.is_preferred().into()),
                (&UNDER_REPLICATED, (in_sync < replicas).into()),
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
