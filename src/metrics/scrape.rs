//! One answer to `/metrics`, gathered from any number of namespaces.

use std::collections::BTreeMap;
use std::fmt::Display;

use prometheus::TextEncoder;
use prometheus::proto::{Counter, Gauge, LabelPair, Metric, MetricFamily, MetricType};

use super::series::Series;

pub(super) const NAMESPACE: &str = "namespace";

#[derive(Default)]
pub struct Scrape {
    families: BTreeMap<String, MetricFamily>,
}

impl Scrape {
    pub fn sample<const N: usize>(
        &mut self,
        series: &Series<N>,
        namespace: &str,
        labels: [&dyn Display; N],
        value: f64,
    ) {
        let pair = |(name, value): (&str, &dyn Display)| {
            let mut pair = LabelPair::default();
            pair.set_name(name.to_owned());
            pair.set_value(value.to_string());
            pair
        };
        let labels = [(NAMESPACE, &namespace as &dyn Display)].into_iter().chain(series.labels.into_iter().zip(labels));
        let mut metric = Metric::from_label(labels.map(pair).collect());
        if series.kind == MetricType::COUNTER {
            let mut counter = Counter::default();
            counter.set_value(value);
            metric.set_counter(counter);
        } else {
            let mut gauge = Gauge::default();
            gauge.set_value(value);
            metric.set_gauge(gauge);
        }
        if let Some(family) = self.families.get_mut(series.name) {
            return family.mut_metric().push(metric);
        }
        let mut family = MetricFamily::default();
        family.set_name(series.name.to_owned());
        family.set_help(series.help.to_owned());
        family.set_field_type(series.kind);
        family.set_metric(vec![metric]);
        self.merge(family);
    }

    pub(super) fn merge(&mut self, mut family: MetricFamily) {
        match self.families.get_mut(family.name()) {
            Some(known) => known.mut_metric().append(family.mut_metric()),
            None if family.get_metric().is_empty() => {}
            None => drop(self.families.insert(family.name().to_owned(), family)),
        }
    }

    /// In Prometheus's text format.
    pub fn into_text(self) -> String {
        let families: Vec<_> = self.families.into_values().collect();
        TextEncoder::new().encode_to_string(&families).expect("every family has a name and a sample")
    }
}
