//! `penstock simulate`: its flags, and the report that it gathers from a replay.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::{fmt, fs};

use clap::Args;
use itertools::Itertools;
use jiff::Timestamp;
use serde::Serialize;

use super::chart::Chart;
use super::load::{LoadFile, Reading};
use super::rates::Quantity;
use super::replay::{Backlog, Observer, Replay, Second};
use super::sizing::rate_limits;
use super::{Format, Outcome, show_bytes, show_seconds};
use crate::autoscale::{self, Decision, Given, Pace, timestamp};
use crate::capacity::{Plan, Step};
use crate::config::{NamespaceSettings, Tier};

#[derive(Args)]
pub struct SimulateCommand {
    /// A CSV file with a time column and any of ingress_bytes_per_s, ingress_events_per_s, egress_bytes_per_s,
    /// egress_events_per_s and cpu_percent; or metrics exported from the Azure portal or Grafana
    #[arg(long, value_name = "FILE")]
    load: PathBuf,

    /// Bytes in an event, for a file that has only events or only bytes
    #[arg(long, value_name = "BYTES", value_parser = super::size)]
    event_size: Option<f64>,

    /// How to print the result
    #[arg(long, default_value = "text", ignore_case = true)]
    format: Format,

    /// Draw load, capacity and throttling into this SVG file
    #[arg(long, visible_alias = "svg", value_name = "FILE")]
    chart: Option<PathBuf>,

    /// Also list the scale actions that autoscale did not take, and why
    #[arg(long)]
    explain: bool,

    #[command(flatten)]
    reading: Reading,
}

#[derive(Serialize)]
struct Report {
    tier: Tier,
    start: Timestamp,
    end: Timestamp,
    actions: Vec<Action>,
    /// Only with `--explain`.
    #[serde(skip_serializing_if = "Option::is_none")]
    not_taken: Option<Vec<Decision>>,
    throttled_seconds: u64,
    throttled_seconds_by_limit: BTreeMap<&'static str, u64>,
    worst_backlog: Backlog,
    peak_units: u32,
    unit_hours: u64,
    warnings: Vec<String>,
    #[serde(skip)]
    chart: Option<Chart>,
}

#[derive(Serialize)]
struct Action {
    time: Timestamp,
    from: u32,
    to: u32,
    reason: String,
}

impl SimulateCommand {
    pub fn run(&self, settings: &NamespaceSettings) -> Outcome {
        let plan = Plan::new(settings)?;
        let setting = Given::read(settings)?.map(|given| given.setting_for(&plan)).transpose()?;
        let mut load = LoadFile::open(&self.load, &self.reading)?;
        let mut report = self.empty_report(&plan, timestamp(load.start_ms));
        report.warnings.extend(self.blind_spots(&plan, &load));

        let mut replay = Replay::new(plan.clone(), load.start_ms, load.has(Quantity::Cpu) && !plan.is_unlimited());
        if let Some(setting) = setting {
            let meter = |source: &_| replay.first_reading(source);
            let advice = autoscale::advise(&setting, &plan.allowed_units(), report.start, meter);
            report.warnings.extend(advice.iter().map(ToString::to_string));
            // The speed-up is for watching a server; a load file has its own times.
            replay.follow(setting, Pace { speedup: 1, ..Pace::of(settings) });
        }
        let mut end_ms = load.start_ms;
        while let Some(mut span) = load.next_span()? {
            (span.rates, end_ms) = (span.rates.completed(self.event_size), span.end_ms);
            replay.feed(&span, &mut report);
        }
        (report.unit_hours, report.end) = (replay.finish(&mut report), timestamp(end_ms));
        report.warnings.extend(load.notes());

        if let Some((path, chart)) = self.chart.as_ref().zip(report.chart.as_ref()) {
            let failed = |error| format!("cannot write the chart to {}: {error}", path.display());
            fs::write(path, chart.draw(&report.headline())).map_err(failed)?;
        }
        self.format.print(&report, &report.warnings)
    }

    fn empty_report(&self, plan: &Plan, start: Timestamp) -> Report {
        Report {
            tier: plan.tier,
            start,
            end: start,
            actions: Vec::new(),
            not_taken: self.explain.then(Vec::new),
            throttled_seconds: 0,
            throttled_seconds_by_limit: BTreeMap::new(),
            worst_backlog: Backlog::default(),
            peak_units: 0,
            unit_hours: 0,
            warnings: Vec::new(),
            chart: self.chart.is_some().then(|| Chart::new(plan)),
        }
    }

    /// Where the result would look better than it should.
    fn blind_spots(&self, plan: &Plan, load: &LoadFile) -> Vec<String> {
        use Quantity::*;
        let (tier, mut warnings) = (plan.tier, Vec::new());
        if rate_limits(plan).is_empty() && (plan.is_unlimited() || !load.has(Cpu)) {
            warnings.push(format!("tier {tier} limits no rate, so nothing is throttled; give --tier or --limit"));
        } else if load.has(Cpu) && !plan.has_resources() {
            warnings.push(format!("tier {tier} has no CPU metric on Azure; the column is replayed all the same"));
        }
        let is_partial =
            load.has(IngressEvents) != load.has(IngressBytes) || load.has(EgressEvents) != load.has(EgressBytes);
        if is_partial && self.event_size.is_none() {
            warnings.push(super::EVENT_SIZE_WARNING.to_owned());
        }
        warnings
    }
}

impl Observer for Report {
    fn second(&mut self, second: &Second) {
        if let Some(limit) = second.throttled_by {
            self.throttled_seconds += 1;
            *self.throttled_seconds_by_limit.entry(limit.name()).or_default() += 1;
        }
        let (worst, now) = (self.worst_backlog, second.backlog);
        self.worst_backlog = Backlog {
            events: worst.events.max(now.events),
            bytes: worst.bytes.max(now.bytes),
            wait_seconds: worst.wait_seconds.max(now.wait_seconds),
        };
        self.peak_units = self.peak_units.max(second.units);
        self.chart.iter_mut().for_each(|chart| chart.add(second));
    }

    fn step(&mut self, Step { unix_ms, from, to, reason }: &Step) {
        self.actions.push(Action { time: timestamp(*unix_ms), from: *from, to: *to, reason: reason.clone() });
    }

    fn decision(&mut self, decision: Decision) {
        if let Some(not_taken) = self.not_taken.as_mut().filter(|_| !decision.is_taken()) {
            not_taken.push(decision);
        }
    }
}

impl Report {
    fn headline(&self) -> String {
        let Self { tier, unit_hours, .. } = self;
        format!("Tier {tier}: {unit_hours} unit-hours, throttled for {}", show_seconds(self.throttled_seconds))
    }
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { tier, start, end, unit_hours, peak_units, .. } = self;
        let taken = self.actions.iter().map(|it| (it.time, format!("{:>2} -> {:<2}", it.from, it.to), &it.reason));
        let not_taken =
            self.not_taken.iter().flatten().map(|it| (it.time, format!("{:>2} stays", it.from), &it.reason));
        writeln!(out, "Tier {tier}, {start} to {end}\n")?;
        for (time, change, reason) in taken.merge(not_taken) {
            writeln!(out, "{time}  {change}  {}", reason.replace(char::is_control, " "))?;
        }
        let limits = self.throttled_seconds_by_limit.keys().join(", ");
        let by = if limits.is_empty() { limits } else { format!(", by {limits}") };
        let Backlog { events, bytes, wait_seconds } = self.worst_backlog;
        let (bytes, wait) = (show_bytes(bytes as f64), show_seconds(wait_seconds));
        writeln!(out, "{}", if self.actions.is_empty() { "No scale actions.\n" } else { "" })?;
        writeln!(out, "Throttled      {}{by}", show_seconds(self.throttled_seconds))?;
        writeln!(out, "Worst backlog  {events} events, {bytes}, a wait of {wait}")?;
        writeln!(out, "Peak units     {peak_units}")?;
        writeln!(out, "Unit-hours     {unit_hours}")
    }
}
