//! Azure's metrics as rules see them: one sample a minute.

use std::collections::VecDeque;

use itertools::Itertools;

use super::setting::Rule;
use crate::capacity::{Plan, Reading};

/// The metrics that Penstock has, by Azure's names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString)]
#[strum(ascii_case_insensitive)]
pub enum Metric {
    IncomingMessages,
    OutgoingMessages,
    IncomingBytes,
    OutgoingBytes,
    IncomingRequests,
    SuccessfulRequests,
    ThrottledRequests,
    ServerErrors,
    ActiveConnections,
    Size,
    Messages,
    ActiveMessages,
    #[strum(serialize = "NamespaceCpuUsage", serialize = "CPUXNS")]
    NamespaceCpuUsage,
    #[strum(serialize = "NamespaceMemoryUsage", serialize = "WSXNS")]
    NamespaceMemoryUsage,
}

/// How readings of a metric become samples.
enum Kind {
    /// The reading is a running total, and a sample is its growth in a minute.
    Count,
    /// The reading is a running total of percent times seconds, and a sample is the mean.
    Percent,
    /// The reading is the sample.
    Level,
}

impl Metric {
    /// The reading, if it is the gate that has it.
    pub fn at_gate(self, reading: &Reading, plan: &Plan) -> Option<f64> {
        // The gate sums whole seconds, and under a speed-up a sample may be shorter than one.
        let percent_seconds = |sum: f64, latest: f64| Some((sum + latest * reading.open_second) * 100.0);
        let count = match self {
            Self::IncomingMessages => reading.incoming.events,
            Self::OutgoingMessages => reading.outgoing.events,
            Self::IncomingBytes => reading.incoming.bytes,
            Self::OutgoingBytes => reading.outgoing.bytes,
            Self::IncomingRequests => reading.requests,
            Self::SuccessfulRequests => reading.requests - reading.throttled_requests,
            Self::ThrottledRequests => reading.throttled_requests,
            Self::NamespaceCpuUsage if plan.has_resources() => {
                return percent_seconds(reading.cpu_seconds, reading.cpu);
            }
            Self::NamespaceMemoryUsage if plan.has_resources() => {
                return percent_seconds(reading.memory_seconds, reading.memory);
            }
            _ => return None,
        };
        Some(count as f64)
    }

    fn kind(self) -> Kind {
        match self {
            Self::NamespaceCpuUsage | Self::NamespaceMemoryUsage => Kind::Percent,
            Self::ActiveConnections | Self::Size | Self::Messages | Self::ActiveMessages => Kind::Level,
            _ => Kind::Count,
        }
    }
}

/// What a rule watches.
#[derive(Clone, Debug, PartialEq)]
pub struct Source {
    pub name: String,
    /// `None` if Penstock does not have it, so that it is always missing.
    pub metric: Option<Metric>,
    pub filters: Vec<Filter>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Filter {
    pub dimension: String,
    pub are_included: bool,
    pub values: Vec<String>,
}

impl Source {
    pub fn new(name: &str, filters: Vec<Filter>) -> Self {
        let has_dimensions = filters.iter().all(|filter| filter.dimension.eq_ignore_ascii_case("EntityName"));
        Self { name: name.to_owned(), metric: name.parse().ok().filter(|_| has_dimensions), filters }
    }

    pub fn covers(&self, topic: &str) -> bool {
        let is_named = |value: &String| value == "*" || value.eq_ignore_ascii_case(topic);
        self.filters.iter().all(|filter| filter.values.iter().any(is_named) == filter.are_included)
    }
}

/// The recent samples of one rule's metric.
pub(super) struct Track {
    /// Newest first.
    samples: VecDeque<Option<f64>>,
    reading: Option<f64>,
    /// The sample for every minute since the reading before.
    latest: Option<f64>,
}

impl Track {
    pub fn new(reading: Option<f64>) -> Self {
        Self { samples: VecDeque::new(), reading, latest: None }
    }

    pub fn read(&mut self, source: &Source, reading: Option<f64>, elapsed_seconds: f64) {
        // A total falls when a topic is deleted.
        let per_second = reading.zip(self.reading).map(|(now, before)| (now - before).max(0.0) / elapsed_seconds);
        self.latest = source.metric.and_then(|metric| match metric.kind() {
            Kind::Count => per_second.map(|rate| rate * 60.0),
            Kind::Percent => per_second.map(|mean| mean.min(100.0)),
            Kind::Level => reading,
        });
        self.reading = reading.or(self.reading);
    }

    pub fn end_minute(&mut self, rule: &Rule, lag_minutes: usize) {
        self.samples.push_front(self.latest);
        self.samples.truncate(lag_minutes + rule.window_minutes);
    }

    /// Whether the first sample is yet to come through. Until then the metric is not missing, only new.
    pub fn is_new(&self, lag_minutes: usize) -> bool {
        self.samples.len() <= lag_minutes
    }

    /// What the rule compares with its threshold. A window that is partly filled uses the samples that it has.
    pub fn value(&self, rule: &Rule, lag_minutes: usize, units: u32) -> Option<f64> {
        let grains = self.samples.iter().skip(lag_minutes).chunks(rule.grain_minutes);
        let values = grains.into_iter().filter_map(|grain| rule.statistic.of(grain.copied().flatten()));
        rule.aggregation.of(values).map(|value| if rule.per_unit { value / f64::from(units) } else { value })
    }
}
