//! The namespaces that a process has besides its default one.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use clap::{Arg, ValueHint};
use serde::{Deserialize, Serialize};
use serde_with::{DeserializeFromStr, SerializeDisplay};
use toml::{Table, Value};

use super::table::{self, TableError, flags_of, key_of};
use super::{HostPort, NamespaceSettings, Protocol, ServerSettings};

const MAX_NAME_BYTES: usize = 50;

/// In lower case, and safe as a directory's name, a host's first label and a metric's label.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, SerializeDisplay, DeserializeFromStr)]
pub struct NamespaceName(String);

impl NamespaceName {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for NamespaceName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_legal = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
        let has_ends = text.starts_with(|c: char| c.is_ascii_alphabetic()) && !text.ends_with('-');
        if is_legal && has_ends && text.len() <= MAX_NAME_BYTES {
            return Ok(Self(text.to_ascii_lowercase()));
        }
        Err(format!(
            "a namespace's name has 1 to {MAX_NAME_BYTES} ASCII letters, digits or hyphens, starts with a letter \
             and does not end with a hyphen"
        ))
    }
}

impl fmt::Display for NamespaceName {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(&self.0)
    }
}

/// A namespace's own Kafka listener.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Endpoint {
    /// By default a free port on the host of `--kafka`.
    pub kafka: Option<HostPort>,
    /// By default that of `--kafka-protocol`.
    pub kafka_protocol: Option<Protocol>,
    pub advertise: Option<HostPort>,
}

/// It inherits nothing from the default namespace's settings.
#[derive(Clone, Debug, Default, Serialize)]
pub struct NamespaceSpec {
    #[serde(flatten)]
    pub endpoint: Endpoint,
    #[serde(flatten)]
    pub settings: NamespaceSettings,
}

impl NamespaceSpec {
    /// From the fields of a request, which may name no file of the server's.
    pub(crate) fn from_request(mut fields: serde_json::Map<String, serde_json::Value>) -> Result<Self, TableError> {
        fields.retain(|_, value| !value.is_null());
        let table = Table::try_from(fields).map_err(|error| TableError::Other(error.to_string()))?;
        Self::read(table, &request_flags())
    }

    /// The fields that a request may have, each with its help.
    pub(crate) fn request_keys() -> Vec<(String, Option<String>)> {
        let describe = |flag: &Arg| (key_of(flag).to_owned(), flag.get_help().map(ToString::to_string));
        let undescribed = endpoint_flags().into_iter().map(|flag| (key_of(&flag).to_owned(), None));
        undescribed.chain(request_flags().iter().map(describe)).collect()
    }

    pub(super) fn from_table(table: Table) -> Result<Self, TableError> {
        Self::read(table, &flags_of::<NamespaceSettings>())
    }

    /// From the `[namespace.NAME]` tables of a file, or its `[[namespace]]` tables that each have a `name`.
    pub(super) fn all_from(tables: Value) -> Result<BTreeMap<NamespaceName, Self>, TableError> {
        let malformed = || TableError::Other("each namespace is a table of its own, as in [namespace.NAME]".to_owned());
        let by_own_name = |mut item: Value| Some((item.as_table_mut()?.remove("name")?.as_str()?.to_owned(), item));
        let named: Option<Vec<_>> = match tables {
            Value::Table(tables) => Some(tables.into_iter().collect()),
            Value::Array(items) => items.into_iter().map(by_own_name).collect(),
            _ => None,
        };
        let mut specs = BTreeMap::new();
        for (spelling, value) in named.ok_or_else(malformed)? {
            let Value::Table(table) = value else { return Err(malformed()) };
            let within = |cause| TableError::In(spelling.clone(), Box::new(cause));
            let name = spelling.parse().map_err(TableError::Other).map_err(within)?;
            if specs.insert(name, Self::from_table(table).map_err(within)?).is_some() {
                return Err(TableError::Repeated(spelling));
            }
        }
        Ok(specs)
    }

    fn read(table: Table, flags: &[Arg]) -> Result<Self, TableError> {
        let [endpoint, settings] = table::split(table, [&endpoint_flags(), flags])?;
        Ok(Self { endpoint: table::read(endpoint)?, settings: table::read(settings)? })
    }
}

fn endpoint_flags() -> Vec<Arg> {
    let is_own = |flag: &Arg| matches!(key_of(flag), "kafka" | "kafka-protocol" | "advertise");
    flags_of::<ServerSettings>().into_iter().filter(is_own).collect()
}

fn request_flags() -> Vec<Arg> {
    flags_of::<NamespaceSettings>().into_iter().filter(|flag| flag.get_value_hint() != ValueHint::AnyPath).collect()
}
