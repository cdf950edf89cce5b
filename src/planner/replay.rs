//! Replays a load, a second at a time, through the gate and the autoscale engine that the server runs.
//!
//! Each second's traffic reaches the gate at once, from clients that wait for as long as it takes. The gate's debt
//! is then their backlog, and Azure's metrics count traffic as it leaves that backlog. CPU load has no events to
//! queue: what is beyond the units is throttled and gone.

use std::time::{Duration, Instant};

use super::load::Span;
use super::rates::{Quantity, Rates};
use crate::autoscale::{Decision, Engine, Metric, Pace, Setting, Source};
use crate::capacity::{Demand, Direction, Gate, Hold, Limit, Load, Plan, Reading, Step, Verdict};
use crate::clock::{FOREVER, Now};
use crate::config::Allowance;

const SECOND: Duration = Duration::from_secs(1);

/// What one second came to.
pub struct Second {
    pub unix_ms: i64,
    pub rates: Rates,
    pub units: u32,
    pub throttled_by: Option<Limit>,
    /// At its end.
    pub backlog: Backlog,
}

/// In and out together.
#[derive(Clone, Copy, Debug, Default, serde::Serialize)]
pub struct Backlog {
    pub events: u64,
    pub bytes: u64,
    /// How long the last in the queue has yet to wait.
    pub wait_seconds: u64,
}

pub trait Observer {
    fn second(&mut self, second: &Second);
    fn step(&mut self, step: &Step);
    fn decision(&mut self, decision: Decision);
}

/// The traffic in one direction.
#[derive(Default)]
struct Flow {
    /// Events and bytes that are due but do not make a whole one yet.
    fractions: [f64; 2],
    waiting: [f64; 2],
    served: [f64; 2],
    /// Of the last in the queue.
    hold: Option<Hold>,
}

/// What autoscale can see of a replay.
struct Gauges {
    plan: Plan,
    flows: [Flow; 2],
    throttled_requests: u64,
    has_cpu_column: bool,
    /// Since the engine last looked.
    had_cpu_value: bool,
}

pub struct Replay {
    gate: Gate,
    engine: Option<Engine>,
    gauges: Gauges,
    /// The start of the second whose load is being gathered.
    now: Now,
    gathered: Rates,
    steps_seen: u64,
}

impl Replay {
    pub fn new(plan: Plan, start_ms: i64, has_cpu_column: bool) -> Self {
        let now = Now { instant: Instant::now(), unix_ms: start_ms - start_ms.rem_euclid(1000) };
        // A second's traffic is many requests, not one batch that may overdraw its credits.
        let mut metered = plan.clone().with(Limit::Overdraft, Allowance::Is(0));
        if has_cpu_column {
            // Measured CPU takes the place of the model's, also on a tier that has none.
            metered = metered.with(Limit::Cpu, Allowance::Is(u64::MAX)).with(Limit::CpuBytes, Allowance::Unlimited);
        }
        let gauges =
            Gauges { plan, flows: Default::default(), throttled_requests: 0, has_cpu_column, had_cpu_value: true };
        Self { gate: Gate::new(metered, now), engine: None, gauges, now, gathered: Rates::default(), steps_seen: 0 }
    }

    pub fn follow(&mut self, setting: Setting, pace: Pace) {
        let steps = self.gauges.plan.allowed_units();
        self.engine =
            Some(Engine::new(setting, steps, pace, self.now.unix_ms, |source: &_| self.first_reading(source)));
    }

    pub fn first_reading(&self, source: &Source) -> Option<f64> {
        self.gauges.read(source, &Reading::default())
    }

    pub fn feed(&mut self, span: &Span, observer: &mut impl Observer) {
        loop {
            let second_end_ms = self.now.unix_ms + 1000;
            let share = (span.end_ms.min(second_end_ms) - span.start_ms.max(self.now.unix_ms)) as f64 / 1000.0;
            for (sum, rate) in self.gathered.0.iter_mut().zip(span.rates.0).filter(|_| share > 0.0) {
                *sum = rate.map(|rate| sum.unwrap_or(0.0) + rate * share).or(*sum);
            }
            if span.end_ms < second_end_ms {
                return;
            }
            self.play_second(observer);
        }
    }

    /// Plays what is left of a last second, and returns the unit-hours.
    pub fn finish(mut self, observer: &mut impl Observer) -> u64 {
        if self.gathered != Rates::default() {
            self.play_second(observer);
        }
        self.gate.unit_hours(self.now.instant)
    }

    fn play_second(&mut self, observer: &mut impl Observer) {
        self.autoscale(observer);
        let (now, rates) = (self.now.instant, std::mem::take(&mut self.gathered));
        let is_short_of_cpu = rates[Quantity::Cpu].is_some_and(|percent| !self.work(percent));
        self.offer(Direction::Ingress, [Quantity::IngressEvents, Quantity::IngressBytes].map(|it| rates.of(it)));
        self.offer(Direction::Egress, [Quantity::EgressEvents, Quantity::EgressBytes].map(|it| rates.of(it)));
        self.report_steps(observer);

        let (mut throttled_by, mut backlog) = (is_short_of_cpu.then_some(Limit::Cpu), Backlog::default());
        // Traffic that is spread over its second needs no burst for that second.
        let unnoticed = SECOND.saturating_sub(self.gauges.plan.span(Limit::Burst));
        for flow in &mut self.gauges.flows {
            let wait = flow.hold.and_then(|hold| self.gate.wait_left(now, hold)).unwrap_or_default();
            flow.hold = flow.hold.filter(|_| wait > unnoticed);
            flow.serve(SECOND.div_duration_f64(wait).min(1.0));
            throttled_by = throttled_by.or(flow.hold.map(|hold| hold.limit));
            backlog.events = backlog.events.saturating_add(flow.waiting[0] as u64);
            backlog.bytes = backlog.bytes.saturating_add(flow.waiting[1] as u64);
            backlog.wait_seconds = backlog.wait_seconds.max(wait.saturating_sub(SECOND / 2).as_secs());
            self.gauges.throttled_requests += u64::from(wait > self.gauges.plan.span(Limit::MinTimeout));
        }
        self.gauges.throttled_requests += u64::from(is_short_of_cpu);
        observer.second(&Second { unix_ms: self.now.unix_ms, rates, units: self.gate.units(), throttled_by, backlog });
        self.now = self.now + SECOND;
    }

    fn autoscale(&mut self, observer: &mut impl Observer) {
        let Now { instant, unix_ms } = self.now;
        let Some(engine) = self.engine.as_mut().filter(|engine| engine.next_run_ms() <= unix_ms) else { return };
        let reading = self.gate.reading(instant);
        for decision in engine.run(unix_ms, reading.units, |source: &_| self.gauges.read(source, &reading)) {
            observer.decision(decision.carry_out(&mut self.gate, instant));
        }
        self.gauges.had_cpu_value = false;
    }

    /// Whether the units have that much CPU.
    fn work(&mut self, percent: f64) -> bool {
        let (wanted, available) = (percent / 100.0, f64::from(self.gate.units()));
        self.gate.admit(self.now.instant, Demand::Cpu(Duration::from_secs_f64(wanted.min(available))), FOREVER);
        self.gauges.had_cpu_value = true;
        wanted <= available
    }

    fn offer(&mut self, direction: Direction, amounts: [f64; 2]) {
        let flow = &mut self.gauges.flows[direction as usize];
        let mut load = flow.take_whole(amounts);
        // Credits hold a request only for those before it, so the last event goes by itself.
        let last = Load { events: load.events.min(self.gauges.plan.amount(Limit::Credits).is_some().into()), bytes: 0 };
        load -= last;
        for load in [load, last].into_iter().filter(|load| *load != Load::default()) {
            flow.hold = match self.gate.admit(self.now.instant, Demand::Traffic(direction, load, &[]), FOREVER) {
                Verdict::Admit => None,
                Verdict::Hold(hold) | Verdict::Refuse(hold) => Some(hold),
            };
        }
    }

    fn report_steps(&mut self, observer: &mut impl Observer) {
        let (steps, taken) = self.gate.steps();
        let new = (taken - std::mem::replace(&mut self.steps_seen, taken)) as usize;
        steps.range(steps.len().saturating_sub(new)..).for_each(|step| observer.step(step));
    }
}

impl Flow {
    fn take_whole(&mut self, amounts: [f64; 2]) -> Load {
        let [events, bytes] = std::array::from_fn(|at| {
            let due = self.fractions[at] + amounts[at];
            let whole = due as u64;
            self.fractions[at] = due - whole as f64;
            self.waiting[at] += whole as f64;
            whole
        });
        Load { events, bytes }
    }

    fn serve(&mut self, share: f64) {
        for (waiting, served) in self.waiting.iter_mut().zip(&mut self.served) {
            *served += *waiting * share;
            *waiting *= 1.0 - share;
        }
    }
}

impl Gauges {
    /// A load file says nothing of topics, requests or connections.
    fn read(&self, source: &Source, reading: &Reading) -> Option<f64> {
        let [incoming, outgoing] = self.flows.each_ref().map(|flow| flow.served);
        match source.metric? {
            Metric::IncomingMessages => Some(incoming[0]),
            Metric::IncomingBytes => Some(incoming[1]),
            Metric::OutgoingMessages => Some(outgoing[0]),
            Metric::OutgoingBytes => Some(outgoing[1]),
            Metric::ActiveMessages | Metric::Messages => Some((incoming[0] - outgoing[0]).max(0.0)),
            Metric::ThrottledRequests => Some(self.throttled_requests as f64),
            Metric::ServerErrors => Some(0.0),
            Metric::NamespaceCpuUsage if self.has_cpu_column => {
                self.had_cpu_value.then_some(reading.cpu_seconds * 100.0)
            }
            metric @ (Metric::NamespaceCpuUsage | Metric::NamespaceMemoryUsage) => metric.at_gate(reading, &self.plan),
            Metric::IncomingRequests | Metric::SuccessfulRequests | Metric::ActiveConnections | Metric::Size => None,
        }
    }
}
