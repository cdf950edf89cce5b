//! Runs a setting: once a minute it samples the metrics, finds the profile in force and judges its rules.
//!
//! A speed-up shortens that minute, and with it windows, cooldowns and the lag. Schedules and the times in
//! the history keep to the clock, and a count is still per 60 seconds, so that thresholds keep their meaning.

use jiff::Timestamp;

use super::decision::{Decision, Outcome};
use super::judge::Situation;
use super::metric::{Source, Track};
use super::schedule::profile_at;
use super::setting::{Profile, Rule, Setting};
use crate::config::NamespaceSettings;
use crate::limits::AUTOSCALE_CATCH_UP_RUNS;

const MINUTE_MS: i64 = 60_000;

#[derive(Clone, Copy, Debug)]
pub struct Pace {
    pub speedup: u32,
    /// How old the newest sample is that rules can see.
    pub lag_minutes: usize,
}

impl Pace {
    pub fn of(settings: &NamespaceSettings) -> Self {
        let speedup = settings.autoscale_speedup.map_or(1, |speedup| speedup.0);
        Self { speedup, lag_minutes: settings.autoscale_lag.map_or(0, |lag| lag.0 as usize) }
    }
}

/// The present reading of a metric, unless it is missing.
pub trait Meter: Fn(&Source) -> Option<f64> {}
impl<T: Fn(&Source) -> Option<f64>> Meter for T {}

pub struct Engine {
    setting: Setting,
    steps: Vec<u32>,
    pace: Pace,
    /// By profile, then rule. All are kept up, so that a profile starts with full windows.
    tracks: Vec<Vec<Track>>,
    read_at_ms: i64,
    due_ms: i64,
    has_samples: bool,
    cooldown_until: Option<Timestamp>,
    /// What the last run declined, so that a long wait is recorded once.
    declined: Option<(Outcome, u32, Option<String>)>,
}

impl Engine {
    /// `steps` are the counts that the tier allows, in rising order. The first run is due at once.
    pub fn new(setting: Setting, steps: Vec<u32>, pace: Pace, now_ms: i64, meter: impl Meter) -> Self {
        let tracks = |profile: &Profile| profile.rules.iter().map(|rule| Track::new(meter(&rule.source))).collect();
        Self {
            tracks: setting.profiles.iter().map(tracks).collect(),
            setting,
            steps,
            pace,
            read_at_ms: now_ms,
            due_ms: now_ms,
            has_samples: false,
            cooldown_until: None,
            declined: None,
        }
    }

    /// Honours the cooldown of an earlier decision. A restart undoes steps of the clock, so it may lie ahead.
    pub fn continue_after(&mut self, decision: &Decision) {
        let ahead_ms = (decision.time.as_millisecond() - self.read_at_ms).max(0);
        self.cooldown_until = decision.cooldown_until.map(|until| timestamp(until.as_millisecond() - ahead_ms));
    }

    pub fn setting(&self) -> &Setting {
        &self.setting
    }

    pub fn profile(&self, now_ms: i64) -> Option<&Profile> {
        profile_at(&self.setting.profiles, timestamp(now_ms)).map(|at| &self.setting.profiles[at])
    }

    /// The rules of the profile in force, each with its value unless that is missing.
    pub fn values(&self, now_ms: i64, units: u32) -> Vec<(&Rule, Option<f64>)> {
        profile_at(&self.setting.profiles, timestamp(now_ms)).map_or(Vec::new(), |at| self.values_of(at, units))
    }

    pub fn next_run_ms(&self) -> i64 {
        self.due_ms
    }

    /// Makes every run that is due, each starting from the count that the one before left.
    pub fn run(&mut self, now_ms: i64, mut units: u32, meter: impl Meter) -> Vec<Decision> {
        if now_ms < self.read_at_ms {
            // The system's clock has been put back.
            (self.read_at_ms, self.due_ms) = (now_ms, now_ms);
        }
        if now_ms < self.due_ms {
            return Vec::new();
        }
        self.read(now_ms, meter);
        let (minute_ms, mut decisions) = (self.minute_ms(), Vec::new());
        let missed = (now_ms - self.due_ms) / minute_ms;
        self.due_ms += (missed - AUTOSCALE_CATCH_UP_RUNS).max(0) * minute_ms;
        while self.due_ms <= now_ms {
            self.end_minute();
            if let Some(decision) = self.decide(timestamp(self.due_ms), units) {
                units = decision.to;
                decisions.push(decision);
            }
            self.due_ms = (self.due_ms.div_euclid(minute_ms) + 1) * minute_ms;
        }
        decisions
    }

    fn minute_ms(&self) -> i64 {
        MINUTE_MS / i64::from(self.pace.speedup)
    }

    fn values_of(&self, profile: usize, units: u32) -> Vec<(&Rule, Option<f64>)> {
        let (lag, tracked) =
            (self.pace.lag_minutes, self.setting.profiles[profile].rules.iter().zip(&self.tracks[profile]));
        let acting = tracked.filter(|(rule, track)| rule.direction.is_some() && !track.is_new(lag));
        acting.map(|(rule, track)| (rule, track.value(rule, lag, units))).collect()
    }

    fn read(&mut self, now_ms: i64, meter: impl Meter) {
        let elapsed_ms = now_ms - self.read_at_ms;
        // One request in a moment would pass for a flood.
        if elapsed_ms < self.minute_ms() / 2 {
            return;
        }
        let rules = self.setting.profiles.iter().flat_map(|profile| &profile.rules);
        for (track, rule) in self.tracks.iter_mut().flatten().zip(rules) {
            track.read(&rule.source, meter(&rule.source), elapsed_ms as f64 / 1000.0);
        }
        (self.read_at_ms, self.has_samples) = (now_ms, true);
    }

    fn end_minute(&mut self) {
        if self.has_samples {
            let (lag, rules) = (self.pace.lag_minutes, self.setting.profiles.iter().flat_map(|profile| &profile.rules));
            self.tracks.iter_mut().flatten().zip(rules).for_each(|(track, rule)| track.end_minute(rule, lag));
        }
    }

    fn decide(&mut self, time: Timestamp, units: u32) -> Option<Decision> {
        let declined_before = self.declined.take();
        let at = profile_at(&self.setting.profiles, time).filter(|_| self.setting.enabled)?;
        let situation = Situation {
            time,
            units,
            steps: &self.steps,
            profile: &self.setting.profiles[at],
            values: self.values_of(at, units),
            cooldown_until: self.cooldown_until.filter(|until| *until > time),
            minute_ms: self.minute_ms(),
        };
        let decision = situation.judge()?;
        self.cooldown_until = decision.cooldown_until;
        self.declined = (!decision.is_taken()).then(|| (decision.outcome, units, decision.rule.clone()));
        (decision.is_taken() || self.declined != declined_before).then_some(decision)
    }
}

pub fn timestamp(unix_ms: i64) -> Timestamp {
    Timestamp::from_millisecond(unix_ms).unwrap_or(Timestamp::MAX)
}
