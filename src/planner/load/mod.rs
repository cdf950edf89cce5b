//! Reads a load file as spans of steady load, one row at a time.
//!
//! What a cell leaves open, such as `1.234` or `01/02/2030`, is settled by the rest of the file or by an option,
//! and is otherwise an error.

mod columns;
pub mod number;
mod table;
mod time;

use std::io;
use std::path::{Path, PathBuf};

use clap::Args;
use jiff::tz::TimeZone;

use super::rates::{Quantity, Rates};
use crate::autoscale::{time_zone, timestamp};
use crate::limits::{LOAD_DAYS, LOAD_RATE};
use columns::{Alias, Column, KILOBYTE};
use number::Decimal;
use table::Table;
use time::{DateOrder, Day};

/// What spreadsheets and dashboards put where there was no reading.
const BLANKS: [&str; 9] = ["", "-", "--", "null", "nan", "n/a", "#n/a", "na", "undefined"];
/// A first time in this range is a spreadsheet's count of days, from 1990 to 2100.
const DAY_NUMBERS: std::ops::Range<f64> = 32_874.0..73_051.0;

#[derive(Args, Clone, Debug, Default)]
#[command(next_help_heading = "Load file")]
pub struct Reading {
    /// What a column holds whose heading does not say, such as orders=ingress_events_per_s; repeatable
    #[arg(long, value_name = "HEADING=NAME")]
    column: Vec<Alias>,

    /// The zone of times that have no offset, by its Windows or IANA name [default: UTC]
    #[arg(long, value_name = "ZONE", value_parser = time_zone)]
    time_zone: Option<TimeZone>,

    /// How to read 01/02/2030, if the file does not show it
    #[arg(long, value_name = "ORDER", ignore_case = true)]
    date_order: Option<DateOrder>,

    /// The decimal mark, if the file does not show it
    #[arg(long, value_name = "MARK", ignore_case = true)]
    decimal: Option<Decimal>,

    /// The units on which the CPU column was measured [default: 1]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    cpu_units: Option<u32>,
}

/// One row, which holds until the next. The last row of rates only marks the end.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Span {
    pub start_ms: i64,
    pub end_ms: i64,
    pub rates: Rates,
}

#[derive(Debug, thiserror::Error)]
#[error("cannot use the load in {}: {problem}", .path.display())]
pub struct LoadError {
    path: PathBuf,
    problem: Problem,
}

#[derive(Debug, thiserror::Error)]
enum Problem {
    #[error(transparent)]
    Read(#[from] io::Error),
    #[error(transparent)]
    Csv(#[from] csv::Error),
    #[error("it is a workbook; save it as CSV")]
    Workbook,
    #[error(
        "no row is a header with `time` and any of ingress_bytes_per_s, ingress_events_per_s, egress_bytes_per_s, \
         egress_events_per_s and cpu_percent; name other headings with --column HEADING=NAME"
    )]
    NoHeader,
    #[error("it needs two rows of load or more, as the last one marks the end")]
    TooShort,
    #[error("row {0}: {1}")]
    Row(u64, String),
}

#[derive(Clone, Copy)]
struct Row {
    time_ms: i64,
    rates: Rates,
    /// Until the next row.
    totals: Rates,
}

pub struct LoadFile {
    path: PathBuf,
    table: Table,
    /// As given, and as found out since.
    reading: Reading,
    pub start_ms: i64,
    /// Read, and waiting for the row that ends it.
    row: Option<Row>,
    last_length_ms: Option<i64>,
    blanks: u64,
}

impl LoadFile {
    pub fn open(path: &Path, reading: &Reading) -> Result<Self, LoadError> {
        let open = || {
            let (path, table, reading) = (path.to_owned(), Table::open(path, &reading.column)?, reading.clone());
            let mut file = Self { path, table, reading, start_ms: 0, row: None, last_length_ms: None, blanks: 0 };
            let first = file.read_row()?.ok_or(Problem::TooShort)?;
            Ok(Self { start_ms: first.time_ms, row: Some(first), ..file })
        };
        open().map_err(|problem| LoadError { path: path.to_owned(), problem })
    }

    pub fn has(&self, quantity: Quantity) -> bool {
        self.table.header.columns.iter().any(|column| column.quantity == quantity)
    }

    /// What the user should know of how the rows so far were read.
    pub fn notes(&self) -> Vec<String> {
        let header = &self.table.header;
        let ignored = header
            .ignored
            .iter()
            .map(|heading| format!("the column {heading:?} is ignored; if it is a load, name it with --column"));
        let totals = header.columns.iter().filter(|column| column.is_total);
        let totals = totals.map(|column| format!("the column {:?} is read as totals for each row", column.heading));
        let blanks =
            (self.blanks > 0).then(|| format!("cells without a value count as no load; there are {}", self.blanks));
        ignored.chain(totals).chain(blanks).collect()
    }

    pub fn next_span(&mut self) -> Result<Option<Span>, LoadError> {
        self.read_span().map_err(|problem| LoadError { path: self.path.clone(), problem })
    }

    fn read_span(&mut self) -> Result<Option<Span>, Problem> {
        let Some(Row { time_ms, mut rates, totals }) = self.row else { return Ok(None) };
        self.row = self.read_row()?;
        let length_ms = match (self.row, self.last_length_ms) {
            (Some(next), _) => next.time_ms - time_ms,
            (None, None) => return Err(Problem::TooShort),
            (None, Some(_)) if totals == Rates::default() => 0,
            (None, Some(as_before)) => as_before,
        };
        self.last_length_ms = Some(length_ms);
        for (rate, total) in rates.0.iter_mut().zip(totals.0) {
            *rate = total.map(|total| rate.unwrap_or(0.0) + total * 1000.0 / length_ms as f64).or(*rate);
        }
        Ok(Some(Span { start_ms: time_ms, end_ms: time_ms + length_ms, rates }))
    }

    fn read_row(&mut self) -> Result<Option<Row>, Problem> {
        if !self.table.advance()? {
            return Ok(None);
        }
        let mut row = Row { time_ms: self.read_time()?, rates: Rates::default(), totals: Rates::default() };
        for at in 0..self.table.header.columns.len() {
            self.read_cell(at, &mut row)?;
        }
        Ok(Some(row))
    }

    fn read_time(&mut self) -> Result<i64, Problem> {
        let (cell, before_ms) = (self.table.time_cell(), self.row.map(|row| row.time_ms));
        let problem = |what: &str| self.table.problem(format!("the time {cell:?} {what}"));
        let unreadable = || problem("cannot be read; write it like 2030-01-31T18:00:00Z");
        if before_ms.is_none() && cell.parse().is_ok_and(|number| DAY_NUMBERS.contains(&number)) {
            return Err(problem("looks like a spreadsheet's day number; format the column as dates"));
        }
        let moment = match time::Written::parse(&cell).ok_or_else(unreadable)? {
            time::Written::Exact(moment) => Some(moment),
            time::Written::Local(day, time, offset) => {
                if matches!(day, Day::Either(..)) && self.reading.date_order.is_none() {
                    let unclear = || problem("may have its day or its month first; give --date-order dmy or mdy");
                    self.reading.date_order = Some(self.survey_dates().or(day.evidence(None)).ok_or_else(unclear)?);
                }
                let zone = &self.reading.time_zone.clone().unwrap_or(TimeZone::UTC);
                let date = day.date(self.reading.date_order.unwrap_or(DateOrder::Dmy));
                date.and_then(|date| time::locate(date, time, offset, zone, before_ms.unwrap_or(i64::MIN)))
            }
        };
        let time_ms = moment.ok_or_else(unreadable)?.as_millisecond();
        match before_ms {
            Some(before_ms) if time_ms <= before_ms => Err(problem(&format!(
                "is not after {} in the row before; sort the rows oldest first, and give --time-zone for local times",
                timestamp(before_ms)
            ))),
            Some(_) if time_ms - self.start_ms > LOAD_DAYS * 86_400_000 => {
                Err(problem(&format!("is more than {LOAD_DAYS} days after the first")))
            }
            _ => Ok(time_ms),
        }
    }

    fn read_cell(&mut self, at: usize, row: &mut Row) -> Result<(), Problem> {
        let Column { index, ref heading, quantity, factor, is_total } = self.table.header.columns[at];
        let cell = self.table.cell(index);
        if BLANKS.iter().any(|blank| blank.eq_ignore_ascii_case(&cell)) {
            self.blanks += 1;
            return Ok(());
        }
        let (written, problem) =
            (number::Written::new(&cell), |what| self.table.problem(format!("{heading}: {cell:?} {what}")));
        if self.reading.decimal.is_none() && written.has_mark() {
            // Only a file with semicolons is likely to have points between its thousands.
            let likely = (!cell.contains(',') && self.table.separator != b';').then_some(Decimal::Point);
            let found = written.evidence().or_else(|| self.survey_numbers()).or(likely);
            let unclear = || problem("may have a decimal or a thousands mark; give --decimal point or comma");
            self.reading.decimal = Some(found.ok_or_else(unclear)?);
        }
        let amount = written.amount(self.reading.decimal.unwrap_or(Decimal::Point), KILOBYTE);
        let amount = amount.ok_or_else(|| problem("is not a number of 0 or more, written like the others"))?;
        if amount > LOAD_RATE {
            return Err(problem("is too large"));
        }
        let units = self.reading.cpu_units.filter(|_| quantity == Quantity::Cpu).unwrap_or(1);
        let sums = if is_total && !written.is_rate() { &mut row.totals } else { &mut row.rates };
        sums[quantity] = Some(sums.of(quantity) + amount * factor * f64::from(units));
        Ok(())
    }

    fn survey_numbers(&self) -> Option<Decimal> {
        let evidence = |table: &Table, column: &Column| number::Written::new(&table.cell(column.index)).evidence();
        self.survey(|table| table.header.columns.iter().find_map(|column| evidence(table, column)))
    }

    fn survey_dates(&self) -> Option<DateOrder> {
        let days = |table: &Table| match time::Written::parse(&table.time_cell())? {
            time::Written::Local(day, ..) => Some(day),
            time::Written::Exact(_) => None,
        };
        let mut previous = None;
        self.survey(|table| days(table)?.evidence(None))
            .or_else(|| self.survey(|table| days(table).and_then(|day| day.evidence(previous.replace(day)))))
    }

    /// Reads the file afresh until a row tells, unless it is a pipe, which can be read only once.
    fn survey<T>(&self, mut tell: impl FnMut(&Table) -> Option<T>) -> Option<T> {
        let mut table = Table::open(Some(&self.path).filter(|path| path.is_file())?, &self.reading.column).ok()?;
        while table.advance().ok()? {
            if let Some(told) = tell(&table) {
                return Some(told);
            }
        }
        None
    }
}

#[cfg(test)]
mod tests;
