//! The consumer groups of Event Hubs, which belong to one hub each.

use std::fmt;
use std::str::FromStr;

use serde_with::{DeserializeFromStr, SerializeDisplay};

use super::check_topic_name;

pub const DEFAULT_CONSUMER_GROUP: &str = "$Default";
const MAX_NAME_BYTES: usize = 50;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "A consumer group's name has 1 to {MAX_NAME_BYTES} ASCII letters, digits, '.', '_' or '-', and starts and ends with a letter or digit."
)]
pub struct InvalidGroupName;

/// Whether Azure takes this as the name of a hub or a consumer group.
pub fn is_entity_name(name: &str) -> bool {
    let is_plain = |character: char| character.is_ascii_alphanumeric();
    check_topic_name(name).is_ok() && name.starts_with(is_plain) && name.ends_with(is_plain)
}

pub fn check_group_name(name: &str) -> Result<(), InvalidGroupName> {
    let is_default = name.eq_ignore_ascii_case(DEFAULT_CONSUMER_GROUP);
    if is_default || (is_entity_name(name) && name.len() <= MAX_NAME_BYTES) { Ok(()) } else { Err(InvalidGroupName) }
}

/// Written `HUB/GROUP`.
#[derive(Clone, Debug, PartialEq, Eq, SerializeDisplay, DeserializeFromStr)]
pub struct ConsumerGroupSpec {
    pub hub: String,
    pub name: String,
}

impl FromStr for ConsumerGroupSpec {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (hub, name) = text.split_once('/').ok_or("expected HUB/GROUP")?;
        check_group_name(name.trim()).map_err(|error| error.to_string())?;
        Ok(Self { hub: hub.trim().to_owned(), name: name.trim().to_owned() })
    }
}

impl fmt::Display for ConsumerGroupSpec {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}/{}", self.hub, self.name)
    }
}
