//! Reading typed values out of an evaluated document, so that every complaint has its JSON path.

use std::fmt::Display;
use std::ops::RangeInclusive;

use itertools::Itertools;

use super::Value;

#[derive(Debug, thiserror::Error)]
#[error("{path}: {message}")]
pub struct Invalid {
    pub(super) path: String,
    pub(super) message: String,
}

/// A place in the document. An absent one holds `null`.
#[derive(Clone)]
pub struct Node<'a> {
    pub value: &'a Value,
    pub path: String,
}

impl<'a> Node<'a> {
    pub fn root(value: &'a Value) -> Self {
        Self { value, path: "$".to_owned() }
    }

    /// Every member of an unknown value is unknown for the same cause.
    pub fn at(&self, key: &str) -> Self {
        match (self.value, self.value.entry(key)) {
            (Value::Unknown { .. }, _) => self.clone(),
            (_, Some((spelling, value))) => Self { value, path: format!("{}.{spelling}", self.path) },
            (_, None) => Self { value: &Value::Null, path: format!("{}.{key}", self.path) },
        }
    }

    pub fn present(self) -> Option<Self> {
        (*self.value != Value::Null).then_some(self)
    }

    pub fn invalid(&self, message: impl Display) -> Invalid {
        Invalid { path: self.path.clone(), message: message.to_string() }
    }

    pub fn expected(&self, what: impl Display) -> Invalid {
        match self.value {
            Value::Unknown { cause, .. } => self.invalid(cause),
            Value::Null => self.invalid(format!("is missing; expected {what}")),
            Value::List(_) => self.invalid(format!("expected {what}, not a list")),
            Value::Object(_) => self.invalid(format!("expected {what}, not an object")),
            other => self.invalid(format!("expected {what}, not {}", other.to_json())),
        }
    }

    /// An absent list is empty, and a lone item is a list of one, as PowerShell writes it.
    pub fn items(&self) -> Result<Vec<Self>, Invalid> {
        match self.value {
            Value::List(items) => {
                let node = |(index, value)| Self { value, path: format!("{}[{index}]", self.path) };
                Ok(items.iter().enumerate().map(node).collect())
            }
            Value::Unknown { cause, .. } => Err(self.invalid(cause)),
            _ => Ok(self.clone().present().into_iter().collect()),
        }
    }

    pub fn list<T>(
        &self,
        count: RangeInclusive<usize>,
        read: impl FnMut(&Self) -> Result<T, Invalid>,
    ) -> Result<Vec<T>, Invalid> {
        let items = self.items()?;
        if !count.contains(&items.len()) {
            let (least, most, found) = (count.start(), count.end(), items.len());
            return Err(self.invalid(format!("expected {least} to {most} entries, not {found}")));
        }
        items.iter().map(read).collect()
    }

    /// Text on which no decision depends, so a stand-in will do.
    pub fn label(&self) -> Option<String> {
        Some(self.value.to_string()).filter(|label| !label.is_empty())
    }

    pub fn text(&self) -> Result<&'a str, Invalid> {
        if let Value::Text(text) = self.value { Ok(text.trim()) } else { Err(self.expected("a string")) }
    }

    pub fn number(&self) -> Result<f64, Invalid> {
        self.value.number().ok_or_else(|| self.expected("a number"))
    }

    pub fn whole(&self, range: RangeInclusive<u32>) -> Result<u32, Invalid> {
        let whole = self.value.number().filter(|&number| number == f64::from(number as u32)).map(|it| it as u32);
        whole.filter(|whole| range.contains(whole)).ok_or_else(|| match range.into_inner() {
            (least, u32::MAX) => self.expected(format!("a whole number of {least} or more")),
            (least, most) => self.expected(format!("a whole number from {least} to {most}")),
        })
    }

    pub fn flag_or(&self, default: bool) -> Result<bool, Invalid> {
        let absent = (*self.value == Value::Null).then_some(default);
        self.value.flag().or(absent).ok_or_else(|| self.expected("true or false"))
    }

    pub fn one_of<T: Copy>(&self, choices: &[(&str, T)]) -> Result<T, Invalid> {
        let found = self.text().ok().and_then(|text| choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text)));
        let names = || choices.iter().map(|(name, _)| name).join(", ");
        found.map(|(_, choice)| *choice).ok_or_else(|| self.expected(format!("one of {}", names())))
    }
}
