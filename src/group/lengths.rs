//! How long the names in a group's requests may be. One that could not be stored would fail every write of its group.

use super::consumer::Beat;
use super::{Context, GroupError, Join};
use crate::limits::STRING_BYTES;

/// A member's id or instance id, which its group's timeline and metrics repeat many times.
const MEMBER_ID_BYTES: usize = 1024;

impl Context<'_> {
    pub(super) fn check_group_id(&self) -> Result<(), GroupError> {
        if self.group_id.len() > STRING_BYTES { Err(GroupError::InvalidGroupId) } else { Ok(()) }
    }
}

impl Join {
    pub(super) fn check_lengths(&self) -> Result<(), GroupError> {
        let names = self.protocols.iter().map(|protocol| protocol.name.as_str());
        check_ids(&self.member_id, self.instance_id.as_deref())?;
        check("A protocol's type or name", names.chain([self.protocol_type.as_str()]), STRING_BYTES)
    }
}

impl Beat<'_> {
    pub(super) fn check_lengths(&self) -> Result<(), GroupError> {
        let names = self.names.iter().flatten().map(String::as_str);
        check_ids(self.member_id, self.instance_id)?;
        check("A rack, topic or regular expression", names.chain(self.rack_id).chain(self.regex), STRING_BYTES)
    }
}

/// As much of a client's name as leaves room in a member's id for the rest.
pub(super) fn id_prefix(name: &str) -> &str {
    &name[..name.floor_char_boundary(MEMBER_ID_BYTES / 2)]
}

fn check_ids(member_id: &str, instance_id: Option<&str>) -> Result<(), GroupError> {
    check("A member's id or instance id", instance_id.into_iter().chain([member_id]), MEMBER_ID_BYTES)
}

fn check<'a>(what: &'static str, mut texts: impl Iterator<Item = &'a str>, most: usize) -> Result<(), GroupError> {
    if texts.any(|text| text.len() > most) { Err(GroupError::TooLong(what, most)) } else { Ok(()) }
}
