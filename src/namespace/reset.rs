//! Taking a namespace back to what its settings ask for, under the feet of its clients.
//!
//! Connections, credentials and ACLs stay. Topics start again at offset 0 with the same ids and a higher leader epoch,
//! so that readers notice and go back. Producers carry on, since a partition takes any first sequence number.
//! Members of the deleted groups join again.

use std::sync::Arc;

use indexmap::IndexMap;
use itertools::Itertools;
use tracing::info;

use super::topic::Definition;
use super::{Namespace, Topic};
use crate::config::{ConsumerGroupSpec, DEFAULT_CONSUMER_GROUP, NamespaceSettings, TopicSpec};
use crate::record::NotStored;

/// What the settings ask a namespace to have.
pub(super) struct Configured {
    topics: Vec<TopicSpec>,
    consumer_groups: Vec<ConsumerGroupSpec>,
}

impl Configured {
    pub fn of(settings: &NamespaceSettings) -> Self {
        Self {
            topics: settings.topic.clone().unwrap_or_default(),
            consumer_groups: settings.consumer_group.clone().unwrap_or_default(),
        }
    }
}

impl Namespace {
    /// Each step is stored before it shows. After a failure the earlier ones stay done, and another reset does the rest.
    pub fn reset(&self) -> Result<(), NotStored> {
        self.reset_transactions()?;
        self.reset_configs()?;
        self.replace_topics(self.configured_topics())?;
        self.reset_groups()?;
        self.reset_capacity()?;
        self.clock.resume();
        info!(namespace = self.name, "the namespace was reset");
        Ok(())
    }

    /// What a reset has put in the place of `topic`. It is there before the partitions of `topic` go.
    pub(super) fn successor(&self, topic: &Topic) -> Option<Arc<Topic>> {
        self.topic_by_id(topic.id).filter(|current| current.first_epoch() > topic.first_epoch())
    }

    /// As a first start would make them.
    fn configured_topics(&self) -> Vec<Definition> {
        let (usual, created_ms) = (self.config().default_partitions, self.clock.now().unix_ms);
        let mut counts = IndexMap::<_, i32>::new();
        for TopicSpec { name, partitions } in &self.configured.topics {
            let count = counts.entry(self.stored_name(name)).or_insert(partitions.unwrap_or(usual));
            *count = partitions.unwrap_or_default().max(*count);
        }
        let groups = self.configured.consumer_groups.iter();
        let groups = groups.filter(|group| !group.name.eq_ignore_ascii_case(DEFAULT_CONSUMER_GROUP));
        let groups = groups.into_group_map_by(|group| group.hub.to_ascii_lowercase());
        let definitions = counts.into_iter().map(|(name, partitions)| {
            let own = groups.get(&name.to_ascii_lowercase()).into_iter().flatten().map(|group| group.name.clone());
            let consumer_groups = own.unique_by(|group| group.to_ascii_lowercase()).collect();
            Definition { name: name.into_owned(), partitions, created_ms, consumer_groups, ..Definition::default() }
        });
        definitions.collect()
    }
}
