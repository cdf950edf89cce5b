//! The commands that need no server: `simulate` replays a load, and `plan` sizes a namespace for one.

mod chart;
pub mod load;
mod plan;
mod rates;
mod replay;
mod simulate;
mod sizing;

use std::error::Error;
use std::fmt::Display;
use std::io::{self, Write};

use clap::ValueEnum;
use serde::Serialize;

pub use plan::PlanCommand;
pub use simulate::SimulateCommand;

use load::number::Written;

type Outcome = Result<(), Box<dyn Error>>;

const EVENT_SIZE_WARNING: &str = "the load has only events or only bytes; give --event-size to count both";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
enum Format {
    #[default]
    Text,
    Json,
}

impl Format {
    /// Warnings go to standard error in either format.
    fn print(self, report: &(impl Display + Serialize), warnings: &[String]) -> Outcome {
        warnings.iter().for_each(|warning| eprintln!("warning: {warning}"));
        let text = if self == Self::Json { serde_json::to_string_pretty(report)? + "\n" } else { report.to_string() };
        match io::stdout().write_all(text.as_bytes()) {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
            _ => Ok(()),
        }
    }
}

/// A flag's number, where `MB` is 2^20 bytes as it is in Azure's limits.
fn amount(text: &str) -> Result<f64, String> {
    let amount = Written::new(text.trim()).amount(load::number::Decimal::Point, 1024.0);
    let amount = amount.filter(|&amount| amount <= crate::limits::LOAD_RATE);
    amount.ok_or("expected a number such as 2500, 1.5k or 4MB".to_owned())
}

fn size(text: &str) -> Result<f64, String> {
    amount(text).and_then(|bytes| if bytes >= 1.0 { Ok(bytes) } else { Err("expected 1 byte or more".to_owned()) })
}

/// Such as `1.5 MiB`.
fn show_bytes(bytes: f64) -> String {
    let units = [("TiB", 4), ("GiB", 3), ("MiB", 2), ("KiB", 1)].map(|(unit, power)| (unit, 1024f64.powi(power)));
    let unit = units.into_iter().find(|(_, size)| bytes >= *size);
    unit.map_or(format!("{bytes:.0} B"), |(unit, size)| format!("{:.1} {unit}", bytes / size))
}

/// Such as `2h 5m`.
fn show_seconds(seconds: u64) -> String {
    format!("{:#}", jiff::SignedDuration::from_secs(seconds as i64))
}
