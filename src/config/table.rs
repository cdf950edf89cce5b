//! Turns a table of settings, as people write it in TOML or JSON, into the one spelling that serde reads.

use clap::{Arg, ArgAction, Args, Command};
use itertools::Itertools;
use serde::de::DeserializeOwned;
use toml::{Table, Value};

#[derive(Debug, thiserror::Error)]
pub enum TableError {
    #[error("unknown key {key:?}; the keys are {known}")]
    UnknownKey { key: String, known: String },
    #[error("{0:?} is set twice")]
    Repeated(String),
    #[error("{}: {}", .0.path(), .0.inner().message())]
    Value(#[from] serde_path_to_error::Error<toml::de::Error>),
    #[error("{0}")]
    Other(String),
    #[error("in the namespace {0:?}: {1}")]
    In(String, Box<Self>),
}

/// The flags of `T`, each of which is a key.
pub fn flags_of<T: Args>() -> Vec<Arg> {
    T::augment_args(Command::default()).get_arguments().filter(|flag| flag.get_long().is_some()).cloned().collect()
}

pub fn key_of(flag: &Arg) -> &str {
    flag.get_long().unwrap_or_default()
}

/// Gives each key to the first part that has its flag.
pub fn split<const N: usize>(table: Table, parts: [&[Arg]; N]) -> Result<[Table; N], TableError> {
    let mut tables = [(); N].map(|()| Table::new());
    let flags = || parts.iter().enumerate().flat_map(|(at, flags)| flags.iter().map(move |flag| (at, flag)));
    for (spelling, value) in table {
        let key = spelling.to_ascii_lowercase().replace('_', "-");
        let is_plural_of = |flag: &Arg| is_list(flag) && key.strip_suffix('s') == Some(key_of(flag));
        let Some((at, flag)) = flags().find(|(_, flag)| key_of(flag) == key || is_plural_of(flag)) else {
            return Err(TableError::UnknownKey {
                key: spelling,
                known: flags().map(|(_, flag)| key_of(flag)).join(", "),
            });
        };
        if tables[at].insert(key_of(flag).to_owned(), as_flag_takes(flag, value)).is_some() {
            return Err(TableError::Repeated(spelling));
        }
    }
    Ok(tables)
}

pub fn read<T: DeserializeOwned>(table: Table) -> Result<T, TableError> {
    serde_path_to_error::deserialize(table.clone()).map_err(|error| {
        // A flattened part of the settings hides which of its keys is wrong.
        let fails_alone = |entry: &(String, Value)| Table::from_iter([entry.clone()]).try_into::<T>().is_err();
        match table.into_iter().find(fails_alone).filter(|_| error.path().iter().len() == 0) {
            Some((key, _)) => TableError::Other(format!("{key}: {}", error.inner().message())),
            None => error.into(),
        }
    })
}

fn is_list(flag: &Arg) -> bool {
    matches!(flag.get_action(), ArgAction::Append)
}

/// One value can stand for a list, and so can a table for a list of `NAME=VALUE`.
fn as_flag_takes(flag: &Arg, value: Value) -> Value {
    let is_assignment = flag.get_value_names().is_some_and(|names| names.iter().any(|name| name.ends_with("=VALUE")));
    match value {
        Value::String(_) if is_list(flag) => vec![value].into(),
        Value::Table(table) if is_assignment => assignments(table).into(),
        other => other,
    }
}

/// TOML reads the dots in a Kafka setting's name as nested tables.
fn assignments(table: Table) -> Vec<String> {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let of_entry = |(name, value)| match value {
        Value::Table(inner) => assignments(inner).into_iter().map(|rest| format!("{name}.{rest}")).collect(),
        Value::Array(items) => vec![format!("{name}={}", items.iter().map(text).join(","))],
        other => vec![format!("{name}={}", text(&other))],
    };
    table.into_iter().flat_map(of_entry).collect()
}
