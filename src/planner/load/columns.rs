//! What the headings of a load file mean: ours, the Azure portal's, and what people call their Grafana series.

use std::ops::Range;
use std::str::FromStr;

use itertools::Itertools;

use super::{Quantity, number};

/// As Grafana and the Azure portal mean it.
pub const KILOBYTE: f64 = 1000.0;

pub struct Column {
    pub index: usize,
    pub heading: String,
    pub quantity: Quantity,
    /// For a unit in the heading.
    pub factor: f64,
    /// A cell is the total until the next row, as Azure's metrics are, not a rate.
    pub is_total: bool,
}

/// A heading that says nothing by itself, such as a topic's name, and one that says what it holds.
#[derive(Clone, Debug)]
pub struct Alias {
    heading: String,
    meaning: String,
}

impl FromStr for Alias {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_known = |meaning| meaning == "time" || Column::recognize(0, meaning, &words(meaning)).is_some();
        let (heading, meaning) = (text.rsplit_once('=').filter(|(_, meaning)| is_known(meaning.trim())))
            .ok_or("expected HEADING=NAME, where the name is time or one such as ingress_events_per_s")?;
        Ok(Self { heading: heading.trim().to_owned(), meaning: meaning.to_owned() })
    }
}

pub struct Header {
    /// One column, or a date and then a time.
    pub time: Range<usize>,
    /// Those of the same quantity add up, such as one for each topic.
    pub columns: Vec<Column>,
    pub ignored: Vec<String>,
    pub width: usize,
}

impl Header {
    /// `None` for a row that is no header, such as a title.
    pub fn recognize(cells: &[String], aliases: &[Alias]) -> Option<Result<Self, String>> {
        let alias = |cell: &str| aliases.iter().find(|alias| alias.heading.eq_ignore_ascii_case(cell));
        let all_words = cells.iter().map(|cell| words(alias(cell).map_or(cell, |alias| &alias.meaning))).collect_vec();
        let starts_with = |at: usize, names: &[&str]| {
            all_words.get(at).and_then(|words| words.first()).is_some_and(|word| names.contains(&word.as_str()))
        };
        let named = (0..cells.len()).find(|&at| starts_with(at, &["time", "timestamp", "date", "datetime"]));
        // The portal leaves the heading of its times empty.
        let first = named.or(cells.first()?.is_empty().then_some(0))?;
        let is_split = starts_with(first, &["date"]) && starts_with(first + 1, &["time"]);
        let time = first..first + 1 + usize::from(is_split);
        let (mut columns, mut ignored) = (Vec::new(), Vec::new());
        for (index, heading) in cells.iter().enumerate().filter(|(at, cell)| !time.contains(at) && !cell.is_empty()) {
            match Column::recognize(index, heading, &all_words[index]) {
                Some(column) => columns.push(column),
                None => ignored.push(heading.clone()),
            }
        }
        let header = Self { time, columns, ignored, width: cells.len() };
        (!header.columns.is_empty()).then(|| header.check().map(|()| header))
    }

    fn check(&self) -> Result<(), String> {
        for Column { heading, is_total, .. } in &self.columns {
            let has = |names: &[&str]| words(heading).iter().any(|word| names.contains(&word.as_str()));
            if *is_total && has(&["avg", "average", "min", "max", "count"]) {
                return Err(format!("the column {heading:?} does not give the traffic; export the metric's Sum"));
            }
            if *is_total && heading.contains("_total") {
                return Err(format!("the column {heading:?} is a running total; export its rate() instead"));
            }
        }
        let clashes = |[one, other]: &[&Column; 2]| {
            one.heading.eq_ignore_ascii_case(&other.heading) || [one.quantity, other.quantity] == [Quantity::Cpu; 2]
        };
        match self.columns.iter().array_combinations().find(clashes) {
            Some([one, other]) => {
                Err(format!("{:?} and {:?} give the same thing; keep one", one.heading, other.heading))
            }
            None => Ok(()),
        }
    }
}

impl Column {
    fn recognize(index: usize, heading: &str, words: &[String]) -> Option<Self> {
        let position = |names: &[&str]| words.iter().position(|word| names.contains(&word.as_str()));
        let has = |names: &[&str]| position(names).is_some();
        // The first word decides, since the name of a namespace or topic may follow.
        let first = |choices: [&[&str]; 2]| {
            (0..2).filter_map(|choice| Some((position(choices[choice])?, choice))).min().map(|(_, choice)| choice)
        };
        let direction = first([&["ingress", "incoming", "in"], &["egress", "outgoing", "out"]]);
        let sizes = ["bytes", "kb", "mb", "gb", "kib", "mib", "gib"];
        let quantity = match (direction, first([&["events", "messages", "records", "msgs"], &sizes])) {
            // Dashboards draw these beside the load.
            _ if has(&["limit", "allowance", "allowed", "capacity", "throttled"]) => return None,
            (Some(0), Some(0)) => Quantity::IngressEvents,
            (Some(0), Some(_)) => Quantity::IngressBytes,
            (Some(_), Some(0)) => Quantity::EgressEvents,
            (Some(_), Some(_)) => Quantity::EgressBytes,
            _ if has(&["cpu"]) => Quantity::Cpu,
            _ => return None,
        };
        let per = position(&["per"]).and_then(|at| words.get(at + 1));
        let seconds = per.map(|period| match period.as_str() {
            "s" | "sec" | "second" => Some(1.0),
            "m" | "min" | "minute" => Some(60.0),
            "h" | "hour" => Some(3600.0),
            "d" | "day" => Some(86_400.0),
            _ => None,
        });
        let is_rate = seconds.flatten().is_some() || has(&["rate", "irate"]) || quantity == Quantity::Cpu;
        let size =
            position(&sizes[1..]).filter(|_| quantity.is_bytes()).and_then(|at| number::multiple(&words[at], KILOBYTE));
        Some(Self {
            index,
            heading: heading.to_owned(),
            quantity,
            factor: size.unwrap_or(1.0) / seconds.flatten().unwrap_or(1.0),
            is_total: !is_rate && has(&["incoming", "outgoing", "sum", "total"]),
        })
    }
}

/// In lower case, however the heading joins them.
fn words(heading: &str) -> Vec<String> {
    let mut spaced = String::new();
    for (before, letter) in [' '].into_iter().chain(heading.chars()).tuple_windows() {
        if before.is_lowercase()
            && letter.is_uppercase()
            && (before, letter) != ('i', 'B')
            && (before, letter) != ('k', 'B')
        {
            spaced.push(' ');
        }
        spaced.push(letter);
    }
    let spaced = spaced.to_lowercase().replace('/', " per ");
    spaced.split(|letter: char| !letter.is_alphanumeric()).filter(|word| !word.is_empty()).map_into().collect()
}
