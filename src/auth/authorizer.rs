//! Decides by a namespace's ACLs, as Kafka's standard authorizer does: a super user may do anything, a
//! rule that denies beats one that allows, and a resource with any rule is closed to all whom none allows.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use super::acl::{ALL_OPERATIONS, ALLOW, Acl, DENY, Entry, LITERAL, PREFIXED, Pattern, WILDCARD};
use super::{Caller, Operation, Principal, Resource};

const EVERYONE: &str = "User:*";

type ByName = BTreeMap<String, BTreeSet<Entry>>;

pub struct Authorizer {
    super_users: Vec<Principal>,
    /// `allow.everyone.if.no.acl.found`
    is_open_by_default: bool,
    /// By resource type and pattern type. No name is kept without an entry.
    rules: BTreeMap<(i8, i8), ByName>,
    count: usize,
}

impl Authorizer {
    pub fn new(super_users: Vec<Principal>, is_open_by_default: bool) -> Self {
        Self { super_users, is_open_by_default, rules: BTreeMap::new(), count: 0 }
    }

    pub fn allows(&self, caller: &Caller, operation: Operation, resource: Resource<'_>) -> bool {
        if self.super_users.contains(&caller.principal) {
            return true;
        }
        let (resource_type, name) = resource.type_and_name();
        let mut entries = self.entries_on(resource_type, name).peekable();
        if entries.peek().is_none() {
            return self.is_open_by_default;
        }
        // `DENY` is the smaller number.
        entries.filter_map(|entry| entry.verdict(caller, operation)).min() == Some(ALLOW)
    }

    /// Whether there can be a topic that the caller may write to (KIP-679).
    pub fn allows_writing_some_topic(&self, caller: &Caller) -> bool {
        let allows = |name: &str| self.allows(caller, Operation::Write, Resource::Topic(name));
        // No topic has a space in its name, so only prefixes and the wildcard apply to such a one.
        let (topic, _) = Resource::Topic("").type_and_name();
        let names = |pattern_type| self.rules.get(&(topic, pattern_type)).into_iter().flat_map(BTreeMap::keys);
        allows(" ")
            || names(LITERAL).any(|name| allows(name))
            || names(PREFIXED).any(|prefix| allows(&format!("{prefix} ")))
    }

    fn entries_on(&self, resource_type: i8, name: &str) -> impl Iterator<Item = &Entry> {
        let [literal, prefixed] =
            [LITERAL, PREFIXED].map(|pattern_type| self.rules.get(&(resource_type, pattern_type)));
        let by_name = [name, WILDCARD].into_iter().filter_map(move |name| literal?.get(name));
        let by_prefix = (1..=name.len()).filter_map(move |end| prefixed?.get(name.get(..end)?));
        by_name.chain(by_prefix).flatten()
    }

    pub fn count(&self) -> usize {
        self.count
    }

    /// Those of one pattern come together.
    pub fn acls(&self) -> impl Iterator<Item = Acl> {
        self.rules.iter().flat_map(|(&(resource_type, pattern_type), by_name)| {
            by_name.iter().flat_map(move |(name, entries)| {
                let pattern = Pattern { resource_type, pattern_type, name: name.clone() };
                entries.iter().map(move |entry| Acl { pattern: pattern.clone(), entry: entry.clone() })
            })
        })
    }

    pub fn has(&self, Acl { pattern, entry }: &Acl) -> bool {
        let by_name = self.rules.get(&(pattern.resource_type, pattern.pattern_type));
        by_name.and_then(|by_name| by_name.get(&pattern.name)).is_some_and(|entries| entries.contains(entry))
    }

    pub fn insert(&mut self, Acl { pattern, entry }: Acl) {
        let by_name = self.rules.entry((pattern.resource_type, pattern.pattern_type)).or_default();
        self.count += usize::from(by_name.entry(pattern.name).or_default().insert(entry));
    }

    pub fn remove(&mut self, Acl { pattern, entry }: &Acl) {
        let Some(by_name) = self.rules.get_mut(&(pattern.resource_type, pattern.pattern_type)) else { return };
        let Some(entries) = by_name.get_mut(&pattern.name) else { return };
        self.count -= usize::from(entries.remove(entry));
        if entries.is_empty() {
            by_name.remove(&pattern.name);
        }
    }
}

impl Entry {
    /// The permission, if this entry speaks of that caller and operation.
    fn verdict(&self, caller: &Caller, operation: Operation) -> Option<i8> {
        let is = |other: &Operation| self.operation == *other as i8;
        let covers = self.operation == ALL_OPERATIONS
            || is(&operation)
            || (self.permission != DENY && operation.implied_by().iter().any(is));
        let is_about_caller = || {
            (self.principal == EVERYONE || self.principal == caller.principal.as_str())
                && (self.host == WILDCARD || self.host.parse() == Ok::<IpAddr, _>(caller.host))
        };
        (covers && is_about_caller()).then_some(self.permission)
    }
}
