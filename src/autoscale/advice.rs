//! What is legal in a setting but unlikely to be meant.

use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;

use super::engine::Meter;
use super::metric::Metric;
use super::schedule::{Schedule, can_apply};
use super::setting::{Direction, Operator, Profile, Rule, Setting};

/// Microsoft's advice for Service Bus, where memory can rise faster than autoscale reacts.
const MEMORY_SCALE_OUT_PERCENT: f64 = 60.0;
const SCALE_IN_COOLDOWN: Duration = Duration::from_mins(30);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, utoipa::ToSchema, thiserror::Error)]
#[error("{path}: {message}")]
pub struct Advice {
    /// The JSON path of the profile or rule.
    pub path: String,
    pub message: String,
}

pub fn advise(setting: &Setting, steps: &[u32], now: Timestamp, meter: impl Meter) -> Vec<Advice> {
    let mut all = Vec::new();
    let mut add = |path: &str, messages: &[Option<String>]| {
        let advice = |message: &String| Advice { path: path.to_owned(), message: message.clone() };
        all.extend(messages.iter().flatten().map(advice));
    };
    let is_off = "the setting is not enabled, so it never scales; set \"enabled\": true";
    add("$", &[(!setting.enabled).then(|| is_off.to_owned())]);
    for (at, profile) in setting.profiles.iter().enumerate() {
        let unreachable = (!can_apply(&setting.profiles, at, now)).then(|| never_applies(profile));
        add(&profile.path, &[unreachable, off_the_steps(profile, steps), ignores_memory(profile)]);
        for rule in profile.rules.iter().filter(|rule| rule.direction.is_some()) {
            let missing = meter(&rule.source).is_none().then(|| {
                format!("the metric {} will be missing here, so this profile never scales in", rule.source.name)
            });
            add(&rule.path, &[missing, narrow_margin(rule, profile), late_for_memory(rule), short_cooldown(rule)]);
        }
    }
    all
}

fn never_applies(profile: &Profile) -> String {
    let why = match profile.schedule {
        Schedule::Default => "a weekly profile, which lasts until the next one starts, or another default comes first",
        Schedule::Fixed(_) => "its dates are past, or belong to an earlier profile",
        Schedule::Weekly(_) => "an earlier profile starts at the same times",
    };
    format!("the profile {:?} can never apply: {why}", profile.name)
}

fn off_the_steps(profile: &Profile, steps: &[u32]) -> Option<String> {
    let Profile { minimum, maximum, .. } = *profile;
    let (least, most) = (profile.allowed(minimum, steps), profile.allowed(maximum, steps));
    ((least, most) != (minimum, maximum))
        .then(|| format!("on this tier a capacity of {minimum} to {maximum} comes to {least} to {most}"))
}

fn ignores_memory(profile: &Profile) -> Option<String> {
    let watches = |metric| profile.rules_for(Direction::Out).any(|rule| rule.source.metric == Some(metric));
    (watches(Metric::NamespaceCpuUsage) && !watches(Metric::NamespaceMemoryUsage)).then(|| {
        "it has rules for CPU but none for memory, which throttles too; scale out on NamespaceMemoryUsage".to_owned()
    })
}

fn narrow_margin(rule: &Rule, profile: &Profile) -> Option<String> {
    let is_below = matches!(rule.operator, Operator::LessThan | Operator::LessThanOrEqual);
    let is_counterpart = |out: &&Rule| {
        let is_above = matches!(out.operator, Operator::GreaterThan | Operator::GreaterThanOrEqual);
        is_above && out.source.name.eq_ignore_ascii_case(&rule.source.name) && out.per_unit == rule.per_unit
    };
    let out = profile.rules_for(Direction::Out).filter(is_counterpart).map(|out| out.threshold).reduce(f64::min)?;
    (rule.direction == Some(Direction::In) && is_below && rule.threshold >= out / 2.0).then(|| {
        let threshold = rule.threshold;
        format!("the scale-in threshold {threshold} is not below half the scale-out one, {out}; halving would flap")
    })
}

fn late_for_memory(rule: &Rule) -> Option<String> {
    let is_for_memory = rule.source.metric == Some(Metric::NamespaceMemoryUsage);
    (is_for_memory && rule.direction == Some(Direction::Out) && rule.threshold > MEMORY_SCALE_OUT_PERCENT).then(|| {
        format!("memory can fill within minutes; scale out at {MEMORY_SCALE_OUT_PERCENT}%, not {}%", rule.threshold)
    })
}

fn short_cooldown(rule: &Rule) -> Option<String> {
    (rule.direction == Some(Direction::In) && rule.cooldown < SCALE_IN_COOLDOWN)
        .then(|| "a scale-in cooldown under 30 minutes saves little, as each hour is billed at its peak".to_owned())
}
