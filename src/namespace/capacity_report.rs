//! A namespace's capacity as metrics.

use std::sync::atomic::Ordering;

use super::Namespace;
use crate::capacity::{Limit, Usage};
use crate::config::Tier;
use crate::metrics::Scrape;
use crate::metrics::series::*;

impl Namespace {
    /// How full each limit is that has a level: the rates, and then the counts.
    pub fn usage(&self) -> Vec<Usage> {
        let Some(rates) = self.with_gate(|gate, now| gate.usage(now)) else { return Vec::new() };
        let topics = self.user_topics();
        let partitions = || topics.iter().map(|topic| topic.partitions.len() as u64);
        let receives = topics.iter().map(|topic| topic.traffic.receives.load(Ordering::Relaxed));
        let counts = [
            (Limit::Topics, topics.len() as u64),
            (Limit::TopicPartitions, partitions().max().unwrap_or(0)),
            (Limit::Partitions, partitions().sum()),
            (Limit::KafkaGroups, self.groups.by_id.len() as u64),
            (Limit::Connections, self.metrics.connections.get() as u64),
            (Limit::Receives, receives.max().unwrap_or(0)),
        ];
        let counts = counts.into_iter().filter_map(|(limit, count)| {
            let most = self.quota(limit)?;
            Some(Usage { limit, allowed: Some(most), ratio: (count as f64 / most as f64).min(1.0), busy_seconds: None })
        });
        rates.into_iter().chain(counts).collect()
    }

    pub(super) fn report_capacity(&self, scrape: &mut Scrape) {
        let name = &self.name;
        for limit in Limit::ALL.iter().filter(|&&limit| self.plan.allowance(limit) != limit.on(Tier::Unlimited)) {
            self.metrics.expect_throttling_by(limit.name());
        }
        scrape.sample(&TIER, name, [&self.plan.tier], 1.0);
        let gauges = self.with_gate(|gate, now| {
            let (reading, has_resources) = (gate.reading(now), self.plan.has_resources());
            [
                (&UNITS, Some(reading.units.into())),
                (&AUTO_INFLATE, gate.auto_inflate().map(f64::from)),
                (&UNIT_CHANGES, Some(gate.steps().1 as f64)),
                (&UNIT_HOURS, Some(gate.unit_hours(now) as f64)),
                (&CREDITS, gate.credits_left(now).map(|credits| credits as f64)),
                (&CPU, has_resources.then_some(reading.cpu)),
                (&MEMORY, has_resources.then_some(reading.memory)),
            ]
        });
        for (series, value) in gauges.into_iter().flatten() {
            value.into_iter().for_each(|value| scrape.sample(series, name, [], value));
        }
        for Usage { limit, allowed, ratio, busy_seconds } in self.usage() {
            let allowed = allowed.map(|allowed| allowed as f64);
            for (series, value) in [(&LIMIT, allowed), (&LIMIT_USE, Some(ratio)), (&LIMIT_BUSY, busy_seconds)] {
                value.into_iter().for_each(|value| scrape.sample(series, name, [&limit], value));
            }
        }
    }
}
