//! An access rule, and the filters by which administrators find rules. The numbers are Kafka's.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use super::Resource;
use crate::limits::STRING_BYTES;
use crate::record::NotStored;

/// In a filter, as a resource type, a pattern type, an operation or a permission.
pub const ANY: i8 = 1;
/// The pattern type of a filter that finds every rule that applies to its name.
pub const MATCH: i8 = 2;
pub const LITERAL: i8 = 3;
pub const PREFIXED: i8 = 4;
pub const ALL_OPERATIONS: i8 = 2;
pub const DENY: i8 = 2;
pub const ALLOW: i8 = 3;
/// As a literal name or a host.
pub const WILDCARD: &str = "*";

/// Besides those of [`Resource`], delegation tokens and users, whose rules are only kept.
const RESOURCE_TYPES: RangeInclusive<i8> = 2..=7;
/// Besides those of [`super::Operation`], the two on tokens and two-phase commit.
const OPERATIONS: RangeInclusive<i8> = ALL_OPERATIONS..=15;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum AclError {
    #[error("No Authorizer is configured; start the broker with --acls.")]
    Disabled,
    #[error("Invalid {0}.")]
    Invalid(&'static str),
    #[error("The namespace has as many ACLs as it can hold.")]
    TooMany,
    #[error(transparent)]
    NotStored(#[from] NotStored),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Acl {
    pub pattern: Pattern,
    pub entry: Entry,
}

/// The resources that a rule is about.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Pattern {
    pub resource_type: i8,
    pub pattern_type: i8,
    pub name: String,
}

/// Who may or may not do what with them, and from where.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Entry {
    pub principal: String,
    pub host: String,
    pub operation: i8,
    pub permission: i8,
}

impl Acl {
    pub fn check(&self) -> Result<(), AclError> {
        let Self { pattern, entry } = self;
        let (cluster_type, cluster_name) = Resource::Cluster.type_and_name();
        let is_misnamed_cluster = pattern.resource_type == cluster_type && pattern.name != cluster_name;
        let fits = |name: &String| name.len() <= STRING_BYTES;
        first_invalid([
            (RESOURCE_TYPES.contains(&pattern.resource_type), "resource type"),
            ([LITERAL, PREFIXED].contains(&pattern.pattern_type), "pattern type"),
            (!is_misnamed_cluster, "resource name: that of the cluster is kafka-cluster"),
            (!pattern.name.is_empty(), "resource name: it is empty"),
            ([&pattern.name, &entry.principal, &entry.host].into_iter().all(fits), "name: it is too long"),
            (entry.principal.contains(':'), "principal: it must have a type, as User:ada has"),
            (OPERATIONS.contains(&entry.operation), "operation"),
            ([DENY, ALLOW].contains(&entry.permission), "permission type"),
        ])
    }
}

/// `None` and [`ANY`] match everything.
#[derive(Clone, Copy, Debug)]
pub struct Filter<'a> {
    pub resource_type: i8,
    pub pattern_type: i8,
    pub name: Option<&'a str>,
    pub principal: Option<&'a str>,
    pub host: Option<&'a str>,
    pub operation: i8,
    pub permission: i8,
}

impl Filter<'_> {
    pub fn check(&self) -> Result<(), AclError> {
        first_invalid([
            ((ANY..=*RESOURCE_TYPES.end()).contains(&self.resource_type), "resource type"),
            ((ANY..=PREFIXED).contains(&self.pattern_type), "pattern type"),
            ((ANY..=*OPERATIONS.end()).contains(&self.operation), "operation"),
            ((ANY..=ALLOW).contains(&self.permission), "permission type"),
        ])
    }

    pub fn matches(&self, Acl { pattern, entry }: &Acl) -> bool {
        let fits = |wanted: i8, found: i8| wanted == ANY || wanted == found;
        let is_named = |name: &str| match (self.pattern_type, pattern.pattern_type) {
            (MATCH, PREFIXED) => name.starts_with(&pattern.name),
            (MATCH, _) => pattern.name == name || pattern.name == WILDCARD,
            _ => pattern.name == name,
        };
        fits(self.resource_type, pattern.resource_type)
            && (self.pattern_type == MATCH || fits(self.pattern_type, pattern.pattern_type))
            && self.name.is_none_or(is_named)
            && self.principal.is_none_or(|principal| principal == entry.principal)
            && self.host.is_none_or(|host| host == entry.host)
            && fits(self.operation, entry.operation)
            && fits(self.permission, entry.permission)
    }
}

fn first_invalid<const N: usize>(parts: [(bool, &'static str); N]) -> Result<(), AclError> {
    parts.into_iter().try_for_each(|(is_valid, part)| if is_valid { Ok(()) } else { Err(AclError::Invalid(part)) })
}
