//! One scrape of `/metrics`.

use prometheus_parse::{Sample, Scrape, Value};

pub struct Metrics {
    pub samples: Vec<Sample>,
}

impl Metrics {
    pub fn parse(text: &str) -> Self {
        let scrape = Scrape::parse(text.lines().map(|line| Ok(line.to_owned()))).expect("Prometheus text");
        Self { samples: scrape.samples }
    }

    /// The sum over the series called `name` that have all of `labels`, or `None` if there is no such series.
    /// A histogram counts as its number of observations.
    pub fn get(&self, name: &str, labels: &[(&str, &str)]) -> Option<f64> {
        self.samples
            .iter()
            .filter(|sample| sample.metric == name)
            .filter(|sample| labels.iter().all(|(label, value)| sample.labels.get(label) == Some(value)))
            .map(|sample| match &sample.value {
                Value::Counter(value) | Value::Gauge(value) | Value::Untyped(value) => *value,
                Value::Histogram(buckets) => buckets.iter().map(|bucket| bucket.count).fold(0.0, f64::max),
                Value::Summary(_) => panic!("{name} is a summary, which has no single value"),
            })
            .reduce(|sum, value| sum + value)
    }

    /// The sum over all series of a counter, which need not exist before its first increment.
    pub fn total(&self, name: &str) -> f64 {
        self.get(name, &[]).unwrap_or(0.0)
    }
}
