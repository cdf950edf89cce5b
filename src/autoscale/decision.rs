//! One entry of the run history.

use std::time::Instant;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::capacity::Gate;

/// A change of units, or one that was considered and not made.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Decision {
    #[schema(value_type = String, format = DateTime)]
    pub time: Timestamp,
    pub outcome: Outcome,
    pub from: u32,
    pub to: u32,
    pub profile: String,
    /// The rule that it turned on, if any.
    pub rule: Option<String>,
    /// The value of that rule's metric.
    pub value: Option<f64>,
    pub reason: String,
    /// Until when no rule may act.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub cooldown_until: Option<Timestamp>,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema, strum::Display, strum::EnumIter,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Outcome {
    ScaledOut,
    ScaledIn,
    /// Scaled in by less than the rules asked for, to avoid flapping.
    FlappingReduced,
    /// Moved into the profile's range.
    Bounds,
    /// Raised to the profile's default for want of a metric.
    Default,
    /// Not taken: the last action's cooldown is not over.
    Cooldown,
    /// Not taken: the profile or the tier allows no such count.
    AtLimit,
    /// Not taken: a scale-out rule would fire at the smaller count.
    Flapping,
    /// Not taken: some scale-in rules fired, but not all.
    NotAllRules,
    /// Not taken: nothing scales in while a metric is missing.
    MetricMissing,
    /// Not taken: the namespace refused the count.
    Failed,
}

impl Decision {
    pub fn is_taken(&self) -> bool {
        self.from != self.to
    }

    /// Sets the units if the decision is to. The gate refuses a count above the maximum of auto-inflate.
    pub fn carry_out(self, gate: &mut Gate, now: Instant) -> Self {
        let from = gate.units();
        match self.is_taken().then(|| gate.set_units(now, self.to, &self.reason)) {
            Some(Err(error)) => Self {
                outcome: Outcome::Failed,
                from,
                to: from,
                reason: format!("{}, but {error}", self.reason),
                ..self
            },
            _ => self,
        }
    }
}
