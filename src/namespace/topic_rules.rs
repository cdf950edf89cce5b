//! What a tier asks of topics: how many, how wide, what they are called and how they keep their records.

use std::borrow::Cow;

use super::catalog::Catalog;
use super::{Namespace, TopicError};
use crate::capacity::Limit;
use crate::config::{Overrides, Tier, check_topic_name, is_entity_name};

/// The only topic settings that Event Hubs has.
pub const HUB_SETTINGS: [&str; 4] = ["cleanup.policy", "delete.retention.ms", "message.timestamp.type", "retention.ms"];

const HOUR_MS: u64 = 3_600_000;

impl Namespace {
    /// The name that a topic has, or would get. Event Hubs keeps names in lower case.
    pub fn stored_name<'a>(&self, name: &'a str) -> Cow<'a, str> {
        let is_folded = !self.plan.allows(Limit::KafkaTopics) && name.bytes().any(|byte| byte.is_ascii_uppercase());
        if is_folded && !self.topics.has(name) { name.to_ascii_lowercase().into() } else { name.into() }
    }

    pub(super) fn check_name(&self, name: &str) -> Result<(), TopicError> {
        if !is_entity_name(name) {
            self.by_hub_rule(
                "A hub's name has letters, digits, '.', '-' or '_', and starts and ends with a letter or digit.",
            )?;
        }
        Ok(check_topic_name(name)?)
    }

    /// For a topic that is to have `total` partitions, `added` of them new.
    pub(super) fn check_width(&self, catalog: &Catalog, total: i32, added: i32) -> Result<(), TopicError> {
        self.check_quota(Limit::TopicPartitions, total as usize)?;
        Ok(self.check_quota(Limit::Partitions, catalog.partitions + added as usize)?)
    }

    /// Holds the settings that a client has changed to the tier's rules, and rounds the retention up as Azure does.
    pub(super) fn conform(&self, before: &Overrides, overrides: &mut Overrides) -> Result<(), TopicError> {
        let config = self.config().of_topic(overrides);
        let has_changed = |name| overrides.contains_key(name) && overrides.get(name) != before.get(name);
        let is_coarse = matches!(self.plan.tier, Tier::Basic | Tier::Standard);
        if has_changed("cleanup.policy") && config.compacts {
            self.require(Limit::Compaction)?;
            if config.deletes && is_coarse {
                self.by_hub_rule("A hub of this tier either compacts or deletes.")?;
            }
        }
        if has_changed("retention.ms") {
            let asked = config.retention_ms.map_or(u64::MAX, i64::unsigned_abs);
            self.check_quota(Limit::Retention, asked.try_into().unwrap_or(usize::MAX))?;
            let grain = if is_coarse { 24 * HOUR_MS } else { HOUR_MS };
            let rounded = asked.max(1).checked_next_multiple_of(grain).and_then(|ms| i64::try_from(ms).ok());
            if let Some(ms) = rounded.filter(|_| !self.plan.allows(Limit::KafkaTopics)) {
                overrides.insert("retention.ms".to_owned(), ms.to_string());
            }
        }
        Ok(config.check()?)
    }

    fn by_hub_rule(&self, rule: &'static str) -> Result<(), TopicError> {
        self.require(Limit::KafkaTopics).or(Err(TopicError::HubRule(rule)))
    }
}
