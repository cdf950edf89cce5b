//! One answer to `/metrics`, gathered from any number of namespaces.
//!
//! A large namespace has a hundred thousand series, so each is written straight into the text of its
//! family, without an allocation. That text is in pieces, which never have to be moved or joined.

use std::collections::BTreeMap;
use std::fmt::{Display, Write};
use std::hash::{DefaultHasher, Hash, Hasher};

use prometheus::TextEncoder;
use prometheus::proto::{MetricFamily, MetricType};

use super::series::Series;
use crate::limits::LABEL_BYTES;

pub(super) const NAMESPACE: &str = "namespace";

const PIECE_BYTES: usize = 64 << 10;
/// Above the length of a series' name and a usual value.
const LINE_ROOM: usize = 128;

/// Every whole number up to this is exact as a float.
const EXACT: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;

#[derive(Default)]
pub struct Scrape {
    /// By name, the text of each family that is read at the scrape.
    read: BTreeMap<&'static str, Vec<String>>,
    /// By name, the families that are counted as things happen.
    counted: BTreeMap<String, MetricFamily>,
    /// The labels being written, kept for its memory.
    labels: String,
}

impl Scrape {
    pub fn sample<const N: usize>(
        &mut self,
        series: &Series<N>,
        namespace: &str,
        labels: [&dyn Display; N],
        value: f64,
    ) {
        self.samples(namespace, labels, &[(series, value)]);
    }

    /// One sample each of several series that have the same labels.
    pub fn samples<const N: usize>(
        &mut self,
        namespace: &str,
        labels: [&dyn Display; N],
        values: &[(&Series<N>, f64)],
    ) {
        let Some((first, _)) = values.first() else { return };
        self.labels.clear();
        push_label(&mut self.labels, '{', NAMESPACE, &namespace);
        for (name, value) in first.labels.into_iter().zip(labels) {
            push_label(&mut self.labels, ',', name, value);
        }
        self.labels.push_str("} ");
        for &(series, value) in values {
            debug_assert_eq!(series.labels, first.labels);
            let pieces = self.read.entry(series.name).or_insert_with(|| vec![heading(series)]);
            if pieces.last().is_none_or(|last| last.len() + self.labels.len() + LINE_ROOM > PIECE_BYTES) {
                pieces.push(String::with_capacity(PIECE_BYTES));
            }
            let text = pieces.last_mut().expect("there is a heading");
            text.push_str(series.name);
            text.push_str(&self.labels);
            push_value(text, value);
        }
    }

    pub(super) fn merge(&mut self, mut family: MetricFamily) {
        match self.counted.get_mut(family.name()) {
            Some(known) => known.mut_metric().append(family.mut_metric()),
            None if family.get_metric().is_empty() => {}
            None => drop(self.counted.insert(family.name().to_owned(), family)),
        }
    }

    /// The pieces of the answer, in Prometheus's text format.
    pub fn into_text(self) -> Vec<String> {
        let counted: Vec<_> = self.counted.into_values().collect();
        let text = TextEncoder::new().encode_to_string(&counted).expect("every family has a name and a sample");
        [text].into_iter().chain(self.read.into_values().flatten()).collect()
    }
}

fn heading<const N: usize>(Series { name, help, kind, .. }: &Series<N>) -> String {
    format!("# HELP {name} {help}\n# TYPE {name} {}\n", type_name(*kind))
}

pub(super) fn type_name(kind: MetricType) -> String {
    format!("{kind:?}").to_ascii_lowercase()
}

fn push_label(text: &mut String, separator: char, name: &str, value: &dyn Display) {
    text.push(separator);
    text.push_str(name);
    text.push_str("=\"");
    let start = text.len();
    let _ = write!(text, "{value}");
    if text.len() - start > LABEL_BYTES || text[start..].bytes().any(|byte| matches!(byte, b'\\' | b'"' | b'\n')) {
        let value = shortened(text.split_off(start));
        text.push_str(&value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n"));
    }
    text.push('"');
}

/// A value that is too long ends in a hash of all of it, so that two of them stay two series.
fn shortened(value: String) -> String {
    if value.len() <= LABEL_BYTES {
        return value;
    }
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    let ending = format!("~{:016x}", hasher.finish());
    value[..value.floor_char_boundary(LABEL_BYTES - ending.len())].to_owned() + &ending
}

fn push_value(text: &mut String, value: f64) {
    // Nearly all values are whole, and those are printed several times faster as integers.
    let is_whole = value.abs() <= EXACT && value as i64 as f64 == value;
    let _ = if is_whole { writeln!(text, "{}", value as i64) } else { writeln!(text, "{value}") };
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::metrics::series::MEMBERS;

    fn lines(samples: &[(&str, f64)]) -> Vec<String> {
        let mut scrape = Scrape::default();
        samples.iter().for_each(|(group, value)| scrape.sample(&MEMBERS, "a", [group], *value));
        scrape
            .into_text()
            .concat()
            .lines()
            .filter_map(|line| Some(line.split_once("consumergroup=")?.1.to_owned()))
            .collect()
    }

    #[test]
    fn a_name_stays_text() {
        assert_eq!(lines(&[("x\"} 1\nup\\", 2.0)]), [r#""x\"} 1\nup\\"} 2"#]);
    }

    #[test]
    fn long_names_are_cut_and_stay_apart() {
        let long = "é".repeat(LABEL_BYTES);
        let lines = lines(&[(&format!("{long}1"), 0.0), (&format!("{long}2"), 0.0)]);
        assert_ne!(lines[0], lines[1]);
        assert!(lines.iter().all(|line| line.len() <= LABEL_BYTES + r#"""} 0"#.len()), "{lines:?}");
    }

    #[test]
    fn a_family_of_many_pieces_has_every_line_in_order() {
        let samples = Vec::from_iter((0..10_000).map(|number| ("g", f64::from(number))));
        assert!(lines(&samples).into_iter().eq((0..10_000).map(|number| format!(r#""g"}} {number}"#))));
    }

    #[test]
    fn values_keep_their_sign_and_fraction() {
        assert_eq!(
            lines(&[("", -1.0), ("", 0.25), ("", 1e19)]),
            [r#"""} -1"#, r#"""} 0.25"#, r#"""} 10000000000000000000"#]
        );
    }
}
