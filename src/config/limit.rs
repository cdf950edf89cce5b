//! The values that a tier's limits take, and `--limit NAME=VALUE`.

use std::fmt;
use std::str::FromStr;

use itertools::Itertools;
use serde_with::{DeserializeFromStr, SerializeDisplay};

use super::value::items;
use super::{Limit, Tier};
use crate::clock::FOREVER;
use crate::limits::LIMIT_VALUE;
use crate::record::Codec;

const MULTIPLES: &[(&str, u64)] =
    &[("", 1), ("kib", 1 << 10), ("kb", 1 << 10), ("mib", 1 << 20), ("mb", 1 << 20), ("gib", 1 << 30), ("gb", 1 << 30)];
const SPANS: &[(&str, u64)] = &[("ms", 1), ("s", 1000), ("m", 60_000), ("h", 3_600_000), ("d", 86_400_000)];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Allowance {
    /// For a switch: on.
    Unlimited,
    Is(u64),
    PerUnit(u64),
}

impl Allowance {
    pub fn at(self, units: u32) -> Option<u64> {
        match self {
            Self::Unlimited => None,
            Self::Is(amount) => Some(amount),
            Self::PerUnit(amount) => Some(amount * u64::from(units)),
        }
    }
}

/// What the number in an [`Allowance`] stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Measure {
    Count,
    /// At least 1.
    Rate,
    /// Milliseconds.
    Span,
    /// 0 is off.
    Switch,
    /// A bit for each [`Codec`].
    Codecs,
}

impl Measure {
    fn parse(self, text: &str) -> Option<Allowance> {
        match self {
            Self::Count => match text.strip_suffix("/unit") {
                Some(each) => scaled(each, MULTIPLES).map(Allowance::PerUnit),
                None => scaled(text, MULTIPLES).map(Allowance::Is),
            },
            Self::Rate => scaled(text, MULTIPLES).filter(|&rate| rate > 0).map(Allowance::Is),
            Self::Span if text == "0" => Some(Allowance::Is(0)),
            Self::Span => scaled(text, SPANS).filter(|&ms| u128::from(ms) <= FOREVER.as_millis()).map(Allowance::Is),
            Self::Switch => text.parse().ok().map(|is_on| if is_on { Allowance::Unlimited } else { Allowance::Is(0) }),
            Self::Codecs => {
                let named = |name| Codec::ALL.into_iter().find(|&codec| codec_name(codec) == name);
                let add = |bits, name| Some(bits | 1 << named(name)? as u64);
                items(text).try_fold(1 << Codec::None as u64, add).map(Allowance::Is)
            }
        }
    }

    /// As `--limit` takes it.
    pub fn show(self, allowance: Allowance) -> String {
        match (self, allowance) {
            (Self::Switch, _) => (allowance == Allowance::Unlimited).to_string(),
            (_, Allowance::Unlimited) => "unlimited".to_owned(),
            (_, Allowance::PerUnit(amount)) => format!("{amount}/unit"),
            (Self::Count | Self::Rate, Allowance::Is(amount)) => amount.to_string(),
            (Self::Span, Allowance::Is(ms)) => {
                let (suffix, each) = SPANS.iter().rfind(|(_, each)| ms >= *each && ms % each == 0).unwrap_or(&SPANS[0]);
                format!("{}{suffix}", ms / each)
            }
            (Self::Codecs, Allowance::Is(bits)) => {
                Codec::ALL.into_iter().filter(|&codec| bits >> codec as u64 & 1 == 1).map(codec_name).join(",")
            }
        }
    }

    fn form(self) -> &'static str {
        match self {
            Self::Count => "a whole number up to 4096GiB, such as 20, 4MiB or 100/unit",
            Self::Rate => "a whole number from 1 to 4096GiB, such as 500 or 2MiB",
            Self::Span => "a time such as 500ms, 20s, 5m, 1h or 7d",
            Self::Switch => "true or false",
            Self::Codecs => "a list of none, gzip, snappy, lz4 and zstd",
        }
    }
}

/// As producers spell it.
fn codec_name(codec: Codec) -> &'static str {
    if codec == Codec::None { "none" } else { codec.name() }
}

fn scaled(text: &str, suffixes: &[(&str, u64)]) -> Option<u64> {
    let (digits, suffix) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let (_, factor) = suffixes.iter().find(|(known, _)| *known == suffix.trim())?;
    digits.parse::<u64>().ok()?.checked_mul(*factor).filter(|&amount| amount <= LIMIT_VALUE)
}

/// A valid value for one limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, SerializeDisplay, DeserializeFromStr)]
pub struct LimitSetting {
    pub(crate) limit: Limit,
    pub(crate) allowance: Allowance,
}

impl FromStr for LimitSetting {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.to_ascii_lowercase();
        let (name, value) = text.split_once('=').ok_or("expected NAME=VALUE")?;
        let (name, value) = (name.trim().replace('-', "_"), value.trim());
        let unknown = || format!("unknown limit {name:?}; the limits are {}", Limit::ALL.iter().join(", "));
        let limit = *Limit::ALL.iter().find(|limit| limit.name() == name).ok_or_else(unknown)?;
        let allowance =
            if value == "unlimited" { Some(limit.on(Tier::Unlimited)) } else { limit.measure().parse(value) };
        let invalid = || format!("{limit} must be {}, or unlimited; not {value:?}", limit.measure().form());
        Ok(Self { limit, allowance: allowance.ok_or_else(invalid)? })
    }
}

impl fmt::Display for LimitSetting {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}={}", self.limit, self.limit.measure().show(self.allowance))
    }
}

#[cfg(test)]
mod tests {
    use clap::ValueEnum;

    use super::*;

    #[test]
    fn every_cell_of_the_table_can_be_given_as_a_setting() {
        for (&limit, &tier) in Limit::ALL.iter().cartesian_product(Tier::value_variants()) {
            let setting = LimitSetting { limit, allowance: limit.on(tier) };
            assert_eq!(setting.to_string().parse(), Ok(setting));
        }
    }

    #[test]
    fn values_are_read_as_people_write_them() {
        let read = |text: &str| text.parse::<LimitSetting>().map(|setting| setting.to_string());
        assert_eq!(read("Ingress-Bytes = 2 MB").unwrap(), "ingress_bytes=2097152");
        assert_eq!(read("retention=48h").unwrap(), "retention=2d");
        assert_eq!(read("codecs=zstd, gzip").unwrap(), "codecs=none,gzip,zstd");
        assert!(read("topics=4096GiB").is_ok() && read("topics=4097GiB").unwrap_err().contains("up to 4096GiB"));
        for bad in ["credits=0", "burst=5", "topics=-1", "kafka=2", "codecs=zip", "topics=99999999999gib", "topics"] {
            assert!(read(bad).is_err(), "{bad}");
        }
    }
}
