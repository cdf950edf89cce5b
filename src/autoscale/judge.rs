//! What one profile makes of its rules' values at one moment.

use jiff::Timestamp;

use super::decision::{Decision, Outcome};
use super::setting::{Direction, Profile, Rule};

pub(super) struct Situation<'a> {
    pub time: Timestamp,
    pub units: u32,
    /// The counts that the tier allows, in rising order.
    pub steps: &'a [u32],
    pub profile: &'a Profile,
    /// The profile's rules that act, each with its value unless that is missing.
    pub values: Vec<(&'a Rule, Option<f64>)>,
    /// `None` once it is over.
    pub cooldown_until: Option<Timestamp>,
    /// The length of a minute of cooldown.
    pub minute_ms: i64,
}

/// A rule that fired.
#[derive(Clone, Copy)]
struct Vote<'a> {
    rule: &'a Rule,
    value: f64,
    units: u32,
}

impl Profile {
    /// The least of the tier's counts that is `wish` or more, as far as the profile's range has one.
    pub(super) fn allowed(&self, wish: u32, steps: &[u32]) -> u32 {
        let at_least = |count| steps.iter().copied().find(|&step| step >= count).or(steps.last().copied());
        let most = steps.iter().copied().rfind(|&step| step <= self.maximum);
        at_least(wish).min(most).max(at_least(self.minimum)).unwrap_or(wish)
    }
}

impl<'a> Situation<'a> {
    pub fn judge(&self) -> Option<Decision> {
        let Profile { minimum, maximum, .. } = self.profile;
        let within = self.profile.allowed(self.units, self.steps);
        if within != self.units {
            let range = if minimum == maximum { minimum.to_string() } else { format!("{minimum} to {maximum}") };
            let reason = format!("the profile {:?} has a capacity of {range}", self.profile.name);
            return Some(self.decision(Outcome::Bounds, within, None, reason));
        }
        let out = self.highest_vote(Direction::Out).map(|vote| self.act_on(vote, Outcome::ScaledOut));
        let Some((missing, _)) = self.values.iter().find(|(_, value)| value.is_none()) else {
            return out.or_else(|| self.scale_in());
        };
        let default = self.profile.allowed(self.profile.default, self.steps);
        let about = |outcome, to, consequence| Decision {
            rule: Some(missing.to_string()),
            ..self.decision(outcome, to, None, format!("{} is missing, so {consequence}", missing.source.name))
        };
        Some(match out {
            Some(out) if out.to >= default => out,
            _ if self.units < default => about(Outcome::Default, default, "the profile's default applies"),
            _ => about(Outcome::MetricMissing, self.units, "nothing scales in"),
        })
    }

    fn values(&self, direction: Direction) -> impl Iterator<Item = (&'a Rule, f64)> {
        let known = self.values.iter().filter_map(|(rule, value)| Some((*rule, (*value)?)));
        known.filter(move |(rule, _)| rule.direction == Some(direction))
    }

    /// Either way the largest count wins, and of equals the first.
    fn highest_vote(&self, direction: Direction) -> Option<Vote<'a>> {
        let vote = |(rule, value): (&'a Rule, f64)| Vote {
            rule,
            value,
            units: self.profile.allowed(rule.wish(self.units, self.steps), self.steps),
        };
        let votes = self.values(direction).filter(|(rule, value)| rule.fires_at(*value)).map(vote);
        votes.reduce(|highest, vote| if vote.units > highest.units { vote } else { highest })
    }

    fn scale_in(&self) -> Option<Decision> {
        let vote = self.highest_vote(Direction::In)?;
        if let Some((rule, value)) = self.values(Direction::In).find(|(rule, value)| !rule.fires_at(*value)) {
            let why = format!("not {rule} (it is {})", rounded(value));
            return Some(self.declined(Outcome::NotAllRules, vote, &why));
        }
        let wished = self.act_on(vote, Outcome::ScaledIn);
        let Some(objection) = self.objection(wished.to).filter(|_| wished.is_taken()) else { return Some(wished) };
        let mut between = self.steps.iter().copied().filter(|step| (vote.units..self.units).contains(step));
        Some(match between.find(|&step| self.objection(step).is_none()) {
            Some(to) => {
                let reason = format!("{}, but {objection}", wished.reason);
                Decision { outcome: Outcome::FlappingReduced, to, reason, ..wished }
            }
            None => self.declined(Outcome::Flapping, vote, &objection),
        })
    }

    /// Why the namespace would scale out again if the same load fell on `units`.
    fn objection(&self, units: u32) -> Option<String> {
        let factor = f64::from(self.units) / f64::from(units);
        let (rule, value) = self.values(Direction::Out).find(|(rule, value)| rule.fires_at(value * factor))?;
        Some(format!("a count of {units} would flap: {rule} (it would be {})", rounded(value * factor)))
    }

    fn act_on(&self, vote: Vote<'_>, outcome: Outcome) -> Decision {
        if vote.units == self.units {
            return self.declined(Outcome::AtLimit, vote, "that leads to no other count that profile and tier allow");
        }
        if let Some(until) = self.cooldown_until {
            return self.declined(Outcome::Cooldown, vote, &format!("the cooldown lasts until {until:.0}"));
        }
        self.decision(outcome, vote.units, Some(vote), vote.describe())
    }

    fn declined(&self, outcome: Outcome, vote: Vote<'_>, why: &str) -> Decision {
        self.decision(outcome, self.units, Some(vote), format!("{}, but {why}", vote.describe()))
    }

    fn decision(&self, outcome: Outcome, to: u32, vote: Option<Vote<'_>>, reason: String) -> Decision {
        let acting_rule = vote.map(|vote| vote.rule).filter(|_| to != self.units);
        Decision {
            time: self.time,
            outcome,
            from: self.units,
            to,
            profile: self.profile.name.clone(),
            rule: vote.map(|vote| vote.rule.to_string()),
            value: vote.map(|vote| rounded(vote.value)),
            reason,
            cooldown_until: acting_rule.map_or(self.cooldown_until, |rule| {
                self.time.checked_add(rule.cooldown * self.minute_ms as u32 / 60_000).ok()
            }),
        }
    }
}

impl Vote<'_> {
    fn describe(self) -> String {
        format!("{} (it is {})", self.rule, rounded(self.value))
    }
}

fn rounded(value: f64) -> f64 {
    (value * 100.0).round() / 100.0
}
