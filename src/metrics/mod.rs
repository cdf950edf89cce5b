//! Prometheus metrics. What happens is counted here as it happens; what can be read from a
//! namespace's topics and groups is read at each [`Scrape`], so those series end with their subject.

mod scrape;
pub mod series;

use std::fmt::Debug;
use std::sync::OnceLock;
use std::time::Duration;

use prometheus::core::Collector;
use prometheus::{CounterVec, Histogram, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, IntGauge, Opts};

pub use scrape::Scrape;

const REQUEST_SECONDS: &[f64] = &[0.0001, 0.0005, 0.001, 0.005, 0.025, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 30.0];
const REBALANCE_SECONDS: &[f64] = &[0.01, 0.1, 0.5, 1.0, 3.0, 5.0, 10.0, 30.0, 60.0, 300.0];
/// Above every Kafka API key.
const API_KEYS: usize = 128;

pub struct Metrics {
    pub connections: IntGauge,
    pub rebalance_seconds: Histogram,
    pub storage_errors: IntCounter,
    requests: IntCounterVec,
    request_seconds: HistogramVec,
    /// Spares each request the look-up by label.
    by_api_key: Box<[OnceLock<(IntCounter, Histogram)>]>,
    throttled: IntCounterVec,
    throttle_seconds: CounterVec,
    refused: IntCounterVec,
}

impl Metrics {
    pub fn new(namespace: &str) -> Self {
        Self::try_new(namespace).expect("the names and labels are valid")
    }

    fn try_new(namespace: &str) -> prometheus::Result<Self> {
        let opts = |name: &str, help: &str| Opts::new(name, help).const_label(scrape::NAMESPACE, namespace);
        let histogram = |name, help, buckets: &[f64]| HistogramOpts::from(opts(name, help)).buckets(buckets.to_vec());
        Ok(Self {
            connections: IntGauge::with_opts(opts("penstock_connections", "Open client connections."))?,
            rebalance_seconds: Histogram::with_opts(histogram(
                "penstock_rebalance_duration_seconds",
                "Time from the start of a rebalance until the group is stable or empty.",
                REBALANCE_SECONDS,
            ))?,
            storage_errors: IntCounter::with_opts(opts(
                "penstock_storage_errors_total",
                "Reads, writes and flushes that failed.",
            ))?,
            requests: IntCounterVec::new(opts("penstock_requests_total", "Requests handled."), &["api"])?,
            request_seconds: HistogramVec::new(
                histogram(
                    "penstock_request_duration_seconds",
                    "Time from a request's arrival until its answer is due, long polls and throttling included.",
                    REQUEST_SECONDS,
                ),
                &["api"],
            )?,
            by_api_key: (0..API_KEYS).map(|_| OnceLock::new()).collect(),
            throttled: IntCounterVec::new(
                opts("penstock_throttled_requests_total", "Requests held by a limit."),
                &["limit"],
            )?,
            throttle_seconds: CounterVec::new(
                opts("penstock_throttle_seconds_total", "Time for which requests were held."),
                &["limit"],
            )?,
            refused: IntCounterVec::new(
                opts("penstock_refused_requests_total", "Requests refused by a limit."),
                &["limit"],
            )?,
        })
    }

    pub fn request(&self, api_key: i16, api: &dyn Debug, took: Duration) {
        let resolve = || {
            let label = [format!("{api:?}")];
            (self.requests.with_label_values(&label), self.request_seconds.with_label_values(&label))
        };
        let (count, seconds) = self.by_api_key[api_key as usize].get_or_init(resolve);
        count.inc();
        seconds.observe(took.as_secs_f64());
    }

    /// Starts a limit's counters at zero. Prometheus sees no increase in a series that begins above it.
    pub fn expect_throttling_by(&self, limit: &str) {
        self.throttled.with_label_values(&[limit]);
        self.throttle_seconds.with_label_values(&[limit]);
        self.refused.with_label_values(&[limit]);
    }

    pub fn held(&self, limit: &str, delay: Duration) {
        self.throttled.with_label_values(&[limit]).inc();
        self.throttle_seconds.with_label_values(&[limit]).inc_by(delay.as_secs_f64());
    }

    pub fn refused(&self, limit: &str) {
        self.refused.with_label_values(&[limit]).inc();
    }

    pub fn report(&self, scrape: &mut Scrape) {
        self.collectors().into_iter().flat_map(Collector::collect).for_each(|family| scrape.merge(family));
    }

    fn collectors(&self) -> [&dyn Collector; 8] {
        [
            &self.connections,
            &self.rebalance_seconds,
            &self.storage_errors,
            &self.requests,
            &self.request_seconds,
            &self.throttled,
            &self.throttle_seconds,
            &self.refused,
        ]
    }
}

#[cfg(test)]
mod tests;
