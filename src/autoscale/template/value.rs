//! What a template's JSON and its expressions evaluate to.

use std::fmt;

use itertools::Itertools;
use serde_json::Value as Json;

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Null,
    Bool(bool),
    Number(f64),
    Text(String),
    List(Vec<Value>),
    Object(Vec<(String, Value)>),
    /// Something that could not be worked out. It spreads to whatever depends on it, and is an error only if
    /// the setting needs it. Where it is merely a label, the stand-in will do.
    Unknown {
        cause: String,
        stand_in: String,
    },
}

impl Value {
    pub fn unknown(cause: impl Into<String>, stand_in: &str) -> Self {
        Self::Unknown { cause: cause.into(), stand_in: stand_in.to_owned() }
    }

    /// Resource Manager ignores the case of keys.
    pub fn get(&self, key: &str) -> Option<&Self> {
        self.entry(key).map(|(_, value)| value)
    }

    pub fn entry(&self, key: &str) -> Option<&(String, Self)> {
        self.entries().iter().find(|(name, _)| name.trim().eq_ignore_ascii_case(key))
    }

    pub fn entries(&self) -> &[(String, Self)] {
        if let Self::Object(entries) = self { entries } else { &[] }
    }

    /// Why this value, or any part of it, is unknown.
    pub fn doubt(&self) -> Option<&str> {
        match self {
            Self::Unknown { cause, .. } => Some(cause),
            Self::List(items) => items.iter().find_map(Self::doubt),
            Self::Object(entries) => entries.iter().find_map(|(_, value)| value.doubt()),
            _ => None,
        }
    }

    /// Roughly the bytes that it takes.
    pub fn weight(&self) -> usize {
        size_of::<Self>()
            + match self {
                Self::Text(text) => text.len(),
                Self::Unknown { cause, stand_in } => cause.len() + stand_in.len(),
                Self::List(items) => items.iter().map(Self::weight).sum(),
                Self::Object(entries) => entries.iter().map(|(key, value)| key.len() + value.weight()).sum(),
                _ => 0,
            }
    }

    /// Azure writes many numbers as strings.
    pub fn number(&self) -> Option<f64> {
        match self {
            Self::Number(number) => Some(*number),
            Self::Text(text) => text.trim().parse().ok().filter(|number: &f64| number.is_finite()),
            _ => None,
        }
    }

    pub fn flag(&self) -> Option<bool> {
        match self {
            Self::Bool(flag) => Some(*flag),
            Self::Text(text) => text.trim().to_ascii_lowercase().parse().ok(),
            _ => None,
        }
    }

    pub fn to_json(&self) -> Json {
        match self {
            Self::Null => Json::Null,
            Self::Bool(flag) => Json::from(*flag),
            Self::Number(number) if *number == *number as i64 as f64 => Json::from(*number as i64),
            Self::Number(number) => Json::from(*number),
            Self::Text(text) | Self::Unknown { stand_in: text, .. } => Json::from(text.as_str()),
            Self::List(items) => items.iter().map(Self::to_json).collect(),
            Self::Object(entries) => entries.iter().map(|(key, value)| (key.clone(), value.to_json())).collect(),
        }
    }
}

impl From<Json> for Value {
    fn from(json: Json) -> Self {
        match json {
            Json::Null => Self::Null,
            Json::Bool(flag) => Self::Bool(flag),
            Json::Number(number) => number.as_f64().map_or(Self::Null, Self::Number),
            Json::String(text) => Self::Text(text),
            Json::Array(items) => Self::List(items.into_iter().map_into().collect()),
            Json::Object(entries) => Self::Object(entries.into_iter().map(|(key, json)| (key, json.into())).collect()),
        }
    }
}

/// As the template function `string` spells it.
impl fmt::Display for Value {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => Ok(()),
            Self::Bool(flag) => out.write_str(if *flag { "True" } else { "False" }),
            Self::Text(text) | Self::Unknown { stand_in: text, .. } => out.write_str(text),
            _ => self.to_json().fmt(out),
        }
    }
}
