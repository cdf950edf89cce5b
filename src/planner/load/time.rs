//! The spellings of a moment that a load file may use.

use jiff::civil::{Date, Time};
use jiff::fmt::temporal::Pieces;
use jiff::fmt::{rfc2822, strtime};
use jiff::tz::{Offset, TimeZone};
use jiff::{SignedDuration, Timestamp};

const NAMED_MONTHS: [&str; 6] = ["%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d-%b-%Y", "%d-%B-%Y"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum DateOrder {
    Dmy,
    Mdy,
}

/// A moment as far as its cell alone tells.
pub enum Written {
    Exact(Timestamp),
    Local(Day, Time, Option<Offset>),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Day {
    Known(Date),
    /// Day and month in either order, and the year.
    Either(i8, i8, i16),
}

impl Day {
    pub fn date(self, order: DateOrder) -> Option<Date> {
        match (self, order) {
            (Self::Known(date), _) => Some(date),
            (Self::Either(day, month, year), DateOrder::Dmy) | (Self::Either(month, day, year), DateOrder::Mdy) => {
                Date::new(year, month, day).ok()
            }
        }
    }

    /// The only order in which this is a date, or else the only one in which it is the day after `previous`.
    pub fn evidence(self, previous: Option<Self>) -> Option<DateOrder> {
        let only = |fits: &dyn Fn(DateOrder) -> bool| match (fits(DateOrder::Dmy), fits(DateOrder::Mdy)) {
            (true, false) => Some(DateOrder::Dmy),
            (false, true) => Some(DateOrder::Mdy),
            _ => None,
        };
        let next_day = |order| previous?.date(order)?.tomorrow().ok();
        only(&|order| self.date(order).is_some())
            .or_else(|| only(&|order| next_day(order).is_some_and(|next| Some(next) == self.date(order))))
    }
}

impl Written {
    pub fn parse(cell: &str) -> Option<Self> {
        if let Ok(number) = cell.parse() {
            return Self::from_number(number);
        }
        if let Ok(pieces) = Pieces::parse(cell) {
            let time = pieces.time().unwrap_or_default();
            return Some(Self::Local(Day::Known(pieces.date()), time, pieces.to_numeric_offset()));
        }
        Self::from_words(cell).or_else(|| Some(Self::Exact(rfc2822::parse(cell).ok()?.timestamp())))
    }

    /// Since 1970, in the unit that its size suggests. So seconds from 0 will do where the date does not matter.
    fn from_number(number: f64) -> Option<Self> {
        let per_second = [1.0, 1e3, 1e6, 1e9].into_iter().find(|per_second| number / per_second < 1e11)?;
        Timestamp::from_millisecond((number * 1e3 / per_second).round() as i64).ok().map(Self::Exact)
    }

    fn from_words(cell: &str) -> Option<Self> {
        let is_in_date = |letter: char| !letter.is_ascii_digit();
        let (date, clock) = match cell.find(':') {
            Some(colon) => cell.split_at(cell[..colon].trim_end_matches(|letter| !is_in_date(letter)).len()),
            None => (cell, "0:00"),
        };
        let (time, offset) = clock_reading(clock)?;
        Some(Self::Local(day(date.trim_end_matches(['T', ',', ' ']))?, time, offset))
    }
}

/// A local time that comes twice is the first, unless the file is past that already.
pub fn locate(date: Date, time: Time, offset: Option<Offset>, zone: &TimeZone, after_ms: i64) -> Option<Timestamp> {
    let local = date.to_datetime(time);
    if let Some(offset) = offset {
        return offset.to_timestamp(local).ok();
    }
    let candidates = zone.to_ambiguous_timestamp(local);
    candidates.compatible().ok().filter(|first| first.as_millisecond() > after_ms).or_else(|| candidates.later().ok())
}

fn day(text: &str) -> Option<Day> {
    // A time of day alone counts from the start of 1970, as bare seconds do.
    if text.is_empty() {
        return Some(Day::Known(Date::constant(1970, 1, 1)));
    }
    let mut parts = text.split_terminator(['/', '.', '-']).map(|part| part.trim().parse::<i16>().ok());
    let (Some(Some(first)), Some(Some(second)), Some(Some(third)), None) =
        (parts.next(), parts.next(), parts.next(), parts.next())
    else {
        let text = text.replace(',', "");
        let date = NAMED_MONTHS.iter().find_map(|format| strtime::parse(format, &text).ok()?.to_date().ok())?;
        return Date::new(full_year(date.year()), date.month(), date.day()).ok().map(Day::Known);
    };
    let small = |number: i16| i8::try_from(number).ok();
    if first > 31 {
        return Date::new(first, small(second)?, small(third)?).ok().map(Day::Known);
    }
    let either = Day::Either(small(first)?, small(second)?, full_year(third));
    // Nobody who writes dots puts the month first.
    if text.contains('.') || first == second { either.date(DateOrder::Dmy).map(Day::Known) } else { Some(either) }
}

fn full_year(year: i16) -> i16 {
    if year < 100 { year + 2000 } else { year }
}

/// Such as `6:05`, `6:05:30.5 PM` or `18:05 UTC+01:00`.
fn clock_reading(text: &str) -> Option<(Time, Option<Offset>)> {
    let rest = text.trim_start_matches(|letter: char| letter.is_ascii_digit() || ":.,".contains(letter));
    let mut fields = text[..text.len() - rest.len()].splitn(3, ':');
    let (hour, minute): (i8, i8) = (fields.next()?.parse().ok()?, fields.next()?.parse().ok()?);
    let seconds = fields.next().map_or(Ok(0.0), |seconds| seconds.replace(',', ".").parse::<f64>()).ok()?;
    let rest = rest.trim().to_ascii_uppercase();
    let (hour, zone) = match rest.split_at_checked(2) {
        Some(("AM", zone)) if hour <= 12 => (hour % 12, zone.trim()),
        Some(("PM", zone)) if hour <= 12 => (hour % 12 + 12, zone.trim()),
        _ => (hour, rest.as_str()),
    };
    let offset = match ["UTC", "GMT", "Z"].iter().find_map(|name| zone.strip_prefix(name)) {
        None if zone.is_empty() => None,
        Some("") => Some(Offset::UTC),
        shift => ["%:z", "%z"].iter().find_map(|format| strtime::parse(format, shift.unwrap_or(zone)).ok())?.offset(),
    };
    let seconds = SignedDuration::try_from_secs_f64(seconds).ok()?;
    Some((Time::new(hour, minute, 0, 0).ok()?.checked_add(seconds).ok()?, offset))
}
