//! Shared access keys, as the settings give them.

use std::ops::BitOr;

use itertools::Itertools;
use serde::{Serialize, Serializer};

use super::Secret;

/// A set of Event Hubs' three rights.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rights(u8);

impl Rights {
    pub const SEND: Self = Self(0b001);
    pub const LISTEN: Self = Self(0b010);
    /// As on Azure, it includes the other two.
    pub const MANAGE: Self = Self(0b111);
    const NAMES: [(&str, Self); 3] = [("send", Self::SEND), ("listen", Self::LISTEN), ("manage", Self::MANAGE)];

    pub fn include(self, needed: Self) -> bool {
        self | needed == self
    }
}

impl BitOr for Rights {
    type Output = Self;

    fn bitor(self, more: Self) -> Self {
        Self(self.0 | more.0)
    }
}

#[derive(Clone, Debug)]
pub struct KeySpec {
    pub name: String,
    pub key: Secret,
    pub rights: Rights,
}

impl super::access::Credential for KeySpec {
    const SETTING: &str = "key";
    const FORM: &str =
        "each key must be given as NAME:KEY or NAME:KEY:RIGHTS, with rights from send, listen and manage";

    fn parse(text: &str) -> Option<Self> {
        let mut parts = text.splitn(3, ':').map(str::trim);
        let (name, key) = parts.next_tuple().filter(|(name, key)| !name.is_empty() && !key.is_empty())?;
        let right = |word: &str| Rights::NAMES.into_iter().find(|(name, _)| name.eq_ignore_ascii_case(word.trim()));
        let mut words = parts.next().unwrap_or("manage").split([',', '+']);
        let rights = words.try_fold(Rights(0), |rights, word| Some(rights | right(word)?.1))?;
        Some(Self { name: name.to_owned(), key: key.into(), rights })
    }
}

impl Serialize for KeySpec {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let rights = Rights::NAMES.iter().filter(|(_, right)| self.rights.include(*right)).map(|(name, _)| name);
        serializer.collect_str(&format_args!("{}:{}:{}", self.name, self.key.expose(), rights.format(",")))
    }
}
