//! The values of Kafka's settings: their types, and the edits that clients make to a set of them.

use std::collections::BTreeMap;
use std::fmt;

use itertools::Itertools;

use super::{Key, Scope};
use crate::limits::STRING_BYTES;

/// Values by setting name. Each has passed [`Scope::check`].
pub type Overrides = BTreeMap<String, String>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Bool,
    /// A switch for something that Penstock does not have.
    False,
    /// 32 bits, from the first number to the second.
    Int(i32, i32),
    /// 64 bits, and at least this.
    Long(i64),
    Ratio,
    Text,
    OneOf(&'static [&'static str]),
    /// Any number of these, or of anything if none are named.
    List(&'static [&'static str]),
}

impl Kind {
    /// The value as Kafka would report it, if it is valid.
    pub(super) fn normalize(self, value: &str) -> Option<String> {
        let value = Some(value.trim()).filter(|value| value.len() <= STRING_BYTES)?;
        match self {
            Self::Bool => value.to_ascii_lowercase().parse::<bool>().ok().map(|flag| flag.to_string()),
            Self::False => Self::Bool.normalize(value).filter(|flag| flag == "false"),
            Self::Int(min, max) => value.parse().ok().filter(|n| (min..=max).contains(n)).map(|n| n.to_string()),
            Self::Long(min) => value.parse::<i64>().ok().filter(|&n| n >= min).map(|n| n.to_string()),
            Self::Ratio => value.parse::<f64>().ok().filter(|n| (0.0..=1.0).contains(n)).map(|n| format!("{n:?}")),
            Self::Text => Some(value.to_owned()),
            Self::OneOf(allowed) => allowed.contains(&value).then(|| value.to_owned()),
            Self::List(allowed) => {
                items(value).all(|item| allowed.is_empty() || allowed.contains(&item)).then(|| items(value).join(","))
            }
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Bool => write!(out, "true or false"),
            Self::False => write!(out, "false"),
            Self::Int(min, max) => write!(out, "a whole number from {min} to {max}"),
            Self::Long(i64::MIN) => write!(out, "a whole number"),
            Self::Long(min) => write!(out, "a whole number, at least {min}"),
            Self::Ratio => write!(out, "a number from 0 to 1"),
            Self::Text | Self::List([]) => write!(out, "text of at most {STRING_BYTES} bytes"),
            Self::OneOf(allowed) => write!(out, "one of {}", allowed.join(", ")),
            Self::List(allowed) => write!(out, "a list of {}", allowed.join(", ")),
        }
    }
}

pub(super) fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|item| !item.is_empty())
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ConfigError {
    #[error("Unknown setting {0:?}.")]
    Unknown(String),
    #[error("Invalid value for {name}: it must be {kind}, not {value:?}.")]
    Invalid { name: &'static str, value: String, kind: Kind },
    #[error("Setting {0:?} needs a value.")]
    Null(String),
    #[error("{0} is not a list, so nothing can be appended to it or subtracted from it.")]
    NotAList(&'static str),
    #[error("{0} cannot be changed while the broker runs; start it with --set {0}=VALUE.")]
    ReadOnly(&'static str),
    #[error("{lower} must not be greater than {upper}.")]
    OutOfOrder { lower: &'static str, upper: &'static str },
}

#[derive(Clone, Copy, Debug)]
pub enum Edit<'a> {
    Set(Option<&'a str>),
    Delete,
    Append(&'a str),
    Subtract(&'a str),
}

impl Scope {
    /// The value to store for a setting, or why it cannot have this one.
    pub fn check(self, name: &str, value: &str) -> Result<String, ConfigError> {
        let key = self.known(name)?;
        let invalid = || ConfigError::Invalid { name: key.name, value: value.to_owned(), kind: key.kind };
        key.kind.normalize(value).ok_or_else(invalid)
    }

    /// Makes one change that a client asked for. Any name can be deleted, as in Kafka.
    pub fn edit(self, overrides: &mut Overrides, name: &str, edit: Edit<'_>) -> Result<(), ConfigError> {
        let key = || match self.known(name)? {
            key if key.is_read_only => Err(ConfigError::ReadOnly(key.name)),
            key => Ok(key),
        };
        let list = || match key()? {
            Key { kind: Kind::List(_), default, .. } => Ok(items(overrides.get(name).map_or(default, String::as_str))),
            key => Err(ConfigError::NotAList(key.name)),
        };
        let value = match edit {
            Edit::Set(value) => key().and(value.ok_or_else(|| ConfigError::Null(name.to_owned())))?.to_owned(),
            Edit::Append(more) => list()?.chain(items(more)).unique().join(","),
            Edit::Subtract(fewer) => list()?.filter(|item| !items(fewer).contains(item)).join(","),
            Edit::Delete => {
                overrides.remove(name);
                return Ok(());
            }
        };
        overrides.insert(name.to_owned(), self.check(name, &value)?);
        Ok(())
    }

    fn known(self, name: &str) -> Result<Key, ConfigError> {
        self.key(name).ok_or_else(|| ConfigError::Unknown(name.to_owned()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_are_edited_from_their_default() {
        let mut overrides = Overrides::new();
        Scope::Topic.edit(&mut overrides, "cleanup.policy", Edit::Append("compact, delete")).unwrap();
        assert_eq!(overrides["cleanup.policy"], "delete,compact");
        Scope::Topic.edit(&mut overrides, "cleanup.policy", Edit::Subtract("delete")).unwrap();
        assert_eq!(overrides["cleanup.policy"], "compact");
        let refused = Scope::Topic.edit(&mut overrides, "retention.ms", Edit::Append("1"));
        assert_eq!(refused, Err(ConfigError::NotAList("retention.ms")));
    }

    #[test]
    fn values_are_read_as_kafka_reads_them() {
        assert_eq!(Scope::Topic.check("preallocate", " TRUE ").unwrap(), "true");
        assert_eq!(Scope::Topic.check("min.cleanable.dirty.ratio", "1").unwrap(), "1.0");
        assert!(Scope::Topic.check("segment.bytes", "4294967296").is_err());
        assert!(Scope::Topic.check("min.cleanable.dirty.ratio", "NaN").is_err());
        assert_eq!(Scope::Topic.check("remote.storage.enable", "False").unwrap(), "false");
        assert!(Scope::Topic.check("remote.storage.enable", "true").is_err());
        assert!(Scope::Topic.check("compression.zstd.level", "23").is_err());
    }

    #[test]
    fn a_list_cannot_grow_longer_than_an_answer_can_hold() {
        let (name, mut overrides) = ("leader.replication.throttled.replicas", Overrides::new());
        Scope::Topic.edit(&mut overrides, name, Edit::Append(&"0".repeat(STRING_BYTES))).unwrap();
        assert!(Scope::Topic.edit(&mut overrides, name, Edit::Append("0:1")).is_err());
    }
}
