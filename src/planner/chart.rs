//! Draws a replay as SVG: load against capacity above, the backlog's wait below, and throttling across both.

use std::fmt::{self, Write};

use itertools::Itertools;

use super::replay::Second;
use super::sizing::units_filled;
use crate::autoscale::timestamp;
use crate::capacity::Plan;
use crate::limits::CHART_COLUMNS;

const WIDTH: f64 = 960.0;
const HEIGHT: f64 = 470.0;
const LEFT: f64 = 56.0;
const RIGHT: f64 = WIDTH - 36.0;
const UNITS: Panel = Panel { top: 78.0, bottom: 300.0, most: 1.0, ticks: 5.0 };
const WAIT: Panel = Panel { top: 340.0, bottom: 420.0, most: 1.0, ticks: 2.0 };

const LOAD_COLOUR: &str = "#2b7bba";
const CAPACITY_COLOUR: &str = "#1f2933";
const THROTTLE_COLOUR: &str = "#e4572e";

const HOUR: i64 = 3600;
const DAY: i64 = 24 * HOUR;
const TIME_STEPS: [i64; 17] = [
    1,
    5,
    15,
    60,
    300,
    600,
    1800,
    HOUR,
    2 * HOUR,
    3 * HOUR,
    6 * HOUR,
    12 * HOUR,
    DAY,
    2 * DAY,
    7 * DAY,
    28 * DAY,
    91 * DAY,
];

/// The worst of some seconds.
#[derive(Clone, Copy, Default)]
struct Column {
    load: f64,
    units: f64,
    wait_seconds: f64,
    is_throttled: bool,
}

impl Column {
    fn merge(self, other: Self) -> Self {
        Self {
            load: self.load.max(other.load),
            units: self.units.max(other.units),
            wait_seconds: self.wait_seconds.max(other.wait_seconds),
            is_throttled: self.is_throttled || other.is_throttled,
        }
    }
}

pub struct Chart {
    plan: Plan,
    start_seconds: i64,
    seconds: i64,
    /// Doubles whenever the columns run out, so that memory does not grow.
    seconds_per_column: i64,
    columns: Vec<Column>,
}

#[derive(Clone, Copy)]
struct Panel {
    top: f64,
    bottom: f64,
    /// The value at the top.
    most: f64,
    /// Roughly how many grid lines it has.
    ticks: f64,
}

impl Panel {
    fn y(self, value: f64) -> f64 {
        self.bottom - (self.bottom - self.top) * value / self.most
    }

    /// Scales the panel to hold `highest`, and draws its title and grid.
    fn frame(mut self, svg: &mut String, title: &str, highest: f64) -> Result<Self, fmt::Error> {
        let rough = (highest / self.ticks).max(1.0);
        let magnitude = 10f64.powf(rough.log10().floor());
        let step = [1.0, 2.0, 5.0].map(|digit| digit * magnitude).into_iter().find(|step| *step >= rough);
        let step = step.unwrap_or(10.0 * magnitude);
        self.most = (highest * 1.02 / step).ceil().max(1.0) * step;
        writeln!(svg, r#"<text x="{LEFT}" y="{}">{title}</text>"#, self.top - 10.0)?;
        for value in (0..=(self.most / step) as u32).map(|line| f64::from(line) * step) {
            let y = self.y(value);
            writeln!(svg, r##"<path d="M{LEFT} {y:.1}H{RIGHT}" stroke="#d9dee3"/>"##)?;
            writeln!(svg, r#"<text x="{}" y="{:.1}" text-anchor="end">{value}</text>"#, LEFT - 8.0, y + 4.0)?;
        }
        Ok(self)
    }
}

impl Chart {
    pub fn new(plan: &Plan) -> Self {
        Self { plan: plan.clone(), start_seconds: 0, seconds: 0, seconds_per_column: 1, columns: Vec::new() }
    }

    pub fn add(&mut self, second: &Second) {
        let column = Column {
            load: units_filled(&self.plan, &second.rates).0,
            units: second.units.into(),
            wait_seconds: second.backlog.wait_seconds as f64,
            is_throttled: second.throttled_by.is_some(),
        };
        if self.seconds == self.seconds_per_column * CHART_COLUMNS as i64 {
            self.columns = self.columns.iter().tuples().map(|(one, other)| one.merge(*other)).collect();
            self.seconds_per_column *= 2;
        }
        match self.columns.get_mut((self.seconds / self.seconds_per_column) as usize) {
            Some(last) => *last = last.merge(column),
            None => self.columns.push(column),
        }
        self.start_seconds = second.unix_ms / 1000 - self.seconds;
        self.seconds += 1;
    }

    /// `title` must have no markup in it.
    pub fn draw(&self, title: &str) -> String {
        let mut svg = String::new();
        self.write(&mut svg, title).expect("a string takes any text");
        svg
    }

    fn write(&self, svg: &mut String, title: &str) -> fmt::Result {
        writeln!(
            svg,
            r##"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{HEIGHT}" viewBox="0 0 {WIDTH} {HEIGHT}"
font-family="sans-serif" font-size="12" fill="#52606d" role="img">
<title>{title}</title>
<rect width="{WIDTH}" height="{HEIGHT}" fill="#fff"/>
<text x="{LEFT}" y="32" font-size="16" font-weight="bold" fill="{CAPACITY_COLOUR}">{title}</text>"##
        )?;
        legend(svg)?;
        let highest = |value: fn(&Column) -> f64| self.columns.iter().map(value).fold(0.0, f64::max);
        let unit_name = self.plan.tier.unit_name();
        let units = UNITS.frame(svg, &format!("In {unit_name}"), highest(|column| column.load.max(column.units)))?;
        let longest = highest(|column| column.wait_seconds);
        let spans = [("hours", 3600.0), ("minutes", 60.0)];
        let (name, span) = spans.into_iter().find(|(_, span)| longest >= 2.0 * span).unwrap_or(("seconds", 1.0));
        let wait = WAIT.frame(svg, &format!("Wait in the backlog, in {name}"), longest / span)?;
        self.time_axis(svg)?;

        let is_throttled = |column: &Column| f64::from(u8::from(column.is_throttled));
        for panel in [UNITS, WAIT] {
            let bands = self.outline(panel, is_throttled, true);
            writeln!(svg, r#"<path d="{bands}" fill="{THROTTLE_COLOUR}" fill-opacity="0.25"/>"#)?;
        }
        let load = self.outline(units, |column| column.load, true);
        writeln!(svg, r#"<path d="{load}" fill="{LOAD_COLOUR}" fill-opacity="0.55"/>"#)?;
        let capacity = self.outline(units, |column| column.units, false);
        writeln!(svg, r#"<path d="{capacity}" fill="none" stroke="{CAPACITY_COLOUR}" stroke-width="2"/>"#)?;
        let backlog = self.outline(wait, |column| column.wait_seconds / span, true);
        writeln!(svg, r#"<path d="{backlog}" fill="{THROTTLE_COLOUR}"/>"#)?;
        writeln!(svg, "</svg>")
    }

    fn x(&self, seconds: i64) -> f64 {
        LEFT + (RIGHT - LEFT) * seconds.min(self.seconds) as f64 / self.seconds.max(1) as f64
    }

    /// A path of steps, perhaps closed along the bottom of the panel.
    fn outline(&self, panel: Panel, value: impl Fn(&Column) -> f64, is_closed: bool) -> String {
        let heights = self.columns.iter().map(|column| (panel.y(value(column)) * 10.0).round() / 10.0);
        let mut changes = heights.zip(0..).dedup_by(|one, other| one.0 == other.0);
        let first = changes.next().map_or(panel.bottom, |(y, _)| y);
        let steps = changes.map(|(y, at)| format!("H{:.1}V{y}", self.x(at * self.seconds_per_column))).join("");
        let end = if is_closed { format!("V{}H{LEFT}Z", panel.bottom) } else { String::new() };
        format!("M{LEFT} {first}{steps}H{RIGHT}{end}")
    }

    fn time_axis(&self, svg: &mut String) -> fmt::Result {
        let step = TIME_STEPS.into_iter().find(|step| self.seconds <= 9 * step).unwrap_or(364 * DAY);
        let mut last_day = None;
        for offset in ((-self.start_seconds).rem_euclid(step)..=self.seconds).step_by(step as usize) {
            let (x, seconds) = (self.x(offset), self.start_seconds + offset);
            let format = |format| timestamp(seconds * 1000).strftime(format).to_string();
            let is_new_day = last_day.replace(seconds.div_euclid(DAY)) != Some(seconds.div_euclid(DAY));
            let clock = (step < DAY).then(|| format(if step < 60 { "%T" } else { "%R" }));
            let day = is_new_day.then(|| format("%a %-d %b"));
            writeln!(svg, r##"<path d="M{x:.1} {}v5" stroke="#9aa5b1"/>"##, WAIT.bottom)?;
            for (label, y) in clock.into_iter().chain(day).zip([WAIT.bottom + 19.0, WAIT.bottom + 35.0]) {
                writeln!(svg, r#"<text x="{x:.1}" y="{y}" text-anchor="middle">{label}</text>"#)?;
            }
        }
        writeln!(svg, r#"<text x="{RIGHT}" y="{}" text-anchor="end">Times are UTC</text>"#, WAIT.top - 10.0)
    }
}

fn legend(svg: &mut String) -> fmt::Result {
    let keys = [
        ("Load", LOAD_COLOUR, 0.55, 12),
        ("Capacity", CAPACITY_COLOUR, 1.0, 2),
        ("Throttled", THROTTLE_COLOUR, 0.25, 12),
    ];
    for ((name, colour, opacity, height), x) in keys.into_iter().zip([RIGHT - 245.0, RIGHT - 175.0, RIGHT - 80.0]) {
        let y = UNITS.top - 14.0;
        writeln!(
            svg,
            r#"<path d="M{x} {y}h18" stroke="{colour}" stroke-opacity="{opacity}" stroke-width="{height}"/>"#
        )?;
        writeln!(svg, r#"<text x="{}" y="{}">{name}</text>"#, x + 24.0, y + 4.0)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_load_is_drawn_more_coarsely_and_keeps_its_peak() {
        let mut chart = Chart::new(&Plan::new(&Default::default()).unwrap());
        for at in 0..5000 {
            let (units, (rates, backlog)) = (if at == 777 { 9 } else { 1 }, Default::default());
            chart.add(&Second { unix_ms: at * 1000, rates, units, throttled_by: None, backlog });
        }
        assert_eq!((chart.columns.len(), chart.columns[777 / 8].units), (5000 / 8, 9.0));
    }
}
