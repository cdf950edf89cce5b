//! An autoscale setting, as Azure Monitor defines it.

use std::fmt;
use std::time::Duration;

use super::metric::Source;
use super::schedule::Schedule;

#[derive(Clone, Debug)]
pub struct Setting {
    pub name: String,
    pub enabled: bool,
    /// The resource id of the namespace that it was written for.
    pub target: Option<String>,
    pub region: Option<String>,
    pub profiles: Vec<Profile>,
    pub recipients: Vec<Recipient>,
}

#[derive(Clone, Debug)]
pub struct Profile {
    pub name: String,
    /// Where the document has it.
    pub path: String,
    pub minimum: u32,
    pub maximum: u32,
    pub default: u32,
    pub rules: Vec<Rule>,
    pub schedule: Schedule,
}

#[derive(Clone, Debug)]
pub struct Rule {
    pub path: String,
    pub source: Source,
    pub grain_minutes: usize,
    /// Makes one value of each grain's samples.
    pub statistic: Aggregate,
    pub window_minutes: usize,
    /// Makes one value of the window's grains.
    pub aggregation: Aggregate,
    pub per_unit: bool,
    pub operator: Operator,
    pub threshold: f64,
    /// `None` for a rule that never acts.
    pub direction: Option<Direction>,
    pub change: Change,
    pub cooldown: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Aggregate {
    Average,
    Minimum,
    Maximum,
    Total,
    Count,
    Last,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Equals,
    NotEquals,
    GreaterThan,
    GreaterThanOrEqual,
    LessThan,
    LessThanOrEqual,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Out,
    In,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    By(u32),
    ByPercent(u32),
    To(u32),
    NextStep,
}

/// Who is told of a scale action.
#[derive(Clone, Debug)]
pub enum Recipient {
    Webhook {
        url: String,
        properties: serde_json::Value,
    },
    Mail(String),
    /// Its address depends on something that has no value, for this reason.
    Unknown(String),
}

impl Profile {
    pub fn rules_for(&self, direction: Direction) -> impl Iterator<Item = &Rule> {
        self.rules.iter().filter(move |rule| rule.direction == Some(direction))
    }
}

impl Rule {
    pub fn fires_at(&self, value: f64) -> bool {
        // A mean of equal samples may be off in its last bits, which must not tip a rule.
        let is_equal = (value - self.threshold).abs() <= self.threshold.abs().max(1.0) * 1e-9;
        match self.operator {
            Operator::Equals => is_equal,
            Operator::NotEquals => !is_equal,
            Operator::GreaterThan => !is_equal && value > self.threshold,
            Operator::GreaterThanOrEqual => is_equal || value > self.threshold,
            Operator::LessThan => !is_equal && value < self.threshold,
            Operator::LessThanOrEqual => is_equal || value < self.threshold,
        }
    }

    /// The count that the rule asks for, before the profile's bounds and the tier's steps have their say.
    pub fn wish(&self, units: u32, steps: &[u32]) -> u32 {
        let share = |percent| u64::from(units) * u64::from(percent);
        let at_least_one = |count: u64| count.clamp(1, u32::MAX.into()) as u32;
        match (self.direction, self.change) {
            (None, _) => units,
            (Some(Direction::Out), Change::By(count)) => units.saturating_add(count),
            (Some(Direction::In), Change::By(count)) => units.saturating_sub(count),
            (Some(Direction::Out), Change::ByPercent(by)) => {
                units.saturating_add(at_least_one(share(by).div_ceil(100)))
            }
            (Some(Direction::In), Change::ByPercent(by)) => units.saturating_sub(at_least_one(share(by) / 100)),
            (Some(Direction::Out), Change::To(count)) => count.max(units),
            (Some(Direction::In), Change::To(count)) => count.min(units),
            (Some(Direction::Out), Change::NextStep) => *steps.iter().find(|&&step| step > units).unwrap_or(&units),
            (Some(Direction::In), Change::NextStep) => *steps.iter().rfind(|&&step| step < units).unwrap_or(&units),
        }
    }
}

/// Such as `average NamespaceCpuUsage over 10 min > 75`.
impl fmt::Display for Rule {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sign = match self.operator {
            Operator::Equals => "=",
            Operator::NotEquals => "!=",
            Operator::GreaterThan => ">",
            Operator::GreaterThanOrEqual => ">=",
            Operator::LessThan => "<",
            Operator::LessThanOrEqual => "<=",
        };
        let Self { source, window_minutes, threshold, .. } = self;
        let aggregation = format!("{:?}", self.aggregation).to_lowercase();
        let per_unit = if self.per_unit { " per unit" } else { "" };
        write!(out, "{aggregation} {}{per_unit} over {window_minutes} min {sign} {threshold}", source.name)
    }
}

impl Aggregate {
    /// `values` come newest first.
    pub fn of(self, mut values: impl Iterator<Item = f64>) -> Option<f64> {
        let newest = values.next()?;
        let sums = |(count, total): (f64, f64), value| (count + 1.0, total + value);
        Some(match self {
            Self::Last => newest,
            Self::Minimum => values.fold(newest, f64::min),
            Self::Maximum => values.fold(newest, f64::max),
            Self::Count => values.fold((1.0, newest), sums).0,
            Self::Total => values.fold((1.0, newest), sums).1,
            Self::Average => {
                let (count, total) = values.fold((1.0, newest), sums);
                total / count
            }
        })
    }
}
