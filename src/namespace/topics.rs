//! Finding, creating, changing and deleting topics. Each change is in the catalog before anyone sees it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::{fs, io};

use dashmap::DashMap;
use tracing::warn;
use uuid::Uuid;

use super::catalog::{self, Catalog, Stored};
use super::topic::{Definition, Topic};
use super::{Namespace, transactions};
use crate::capacity::{Limit, Refusal};
use crate::config::{ConfigError, InvalidTopicName, Overrides, TopicConfig, TopicSpec};
use crate::limits;
use crate::record::NotStored;

const KEY_PREFIX: &str = "topic/";

#[derive(Default)]
pub(super) struct Topics {
    by_name: DashMap<String, Arc<Topic>>,
    by_id: DashMap<Uuid, Arc<Topic>>,
    version: AtomicU64,
}

impl Topics {
    /// Rises after each change, so that a group can tell at a glance that its topics are as they were.
    pub fn version(&self) -> u64 {
        self.version.load(Ordering::Acquire)
    }

    pub fn has(&self, name: &str) -> bool {
        self.by_name.contains_key(name)
    }

    fn note_change(&self) {
        self.version.fetch_add(1, Ordering::Release);
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TopicError {
    #[error(transparent)]
    InvalidName(#[from] InvalidTopicName),
    #[error("The name differs from the topic {0} only in '.' and '_'.")]
    Collides(String),
    #[error("Topic '{0}' already exists.")]
    Exists(String),
    #[error("The topic or partition does not exist.")]
    Unknown,
    #[error("The broker keeps its own state under this name.")]
    Internal,
    #[error("The number of partitions must be 1 or more.")]
    NoPartitions,
    #[error("The topic has {0} partition(s), and the number can only grow.")]
    NotMorePartitions(i32),
    #[error("A namespace holds at most {} partitions.", limits::PARTITIONS)]
    TooManyPartitions,
    #[error("Topics cannot be deleted while delete.topic.enable is false.")]
    DeletionDisabled,
    #[error("Records can be deleted only where cleanup.policy includes delete.")]
    NotDeletable,
    #[error("The offset is negative or past the end of the partition.")]
    OffsetOutOfRange,
    #[error("{0} --limit kafka_topics=true lifts this rule.")]
    HubRule(&'static str),
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    NotStored(#[from] NotStored),
}

#[derive(Clone, Debug, Default)]
pub struct NewTopic<'a> {
    pub name: &'a str,
    pub partitions: Option<i32>,
    pub overrides: Overrides,
}

impl Namespace {
    pub fn topic(&self, name: &str) -> Option<Arc<Topic>> {
        self.topics.by_name.get(&*self.stored_name(name)).map(|topic| topic.clone())
    }

    pub fn topic_by_id(&self, id: Uuid) -> Option<Arc<Topic>> {
        self.topics.by_id.get(&id).map(|topic| topic.clone())
    }

    /// In order of name. As in Kafka, `__consumer_offsets` appears once a group has used it.
    pub fn topics(&self) -> Vec<Arc<Topic>> {
        let mut topics: Vec<_> = self.topics.by_id.iter().map(|topic| topic.clone()).collect();
        topics.retain(|topic| !topic.is_internal || topic.inspect(0, |log| log.end_offset() > 0) == Some(true));
        topics.sort_unstable_by(|a, b| a.name().cmp(b.name()));
        topics
    }

    /// Whether [`Namespace::create_topic`] would succeed, and with how many partitions.
    pub fn check_new_topic(&self, new: &NewTopic<'_>) -> Result<i32, TopicError> {
        self.define(&self.catalog.lock(), new.clone()).map(|definition| definition.partitions)
    }

    pub fn create_topic(&self, new: NewTopic<'_>) -> Result<Arc<Topic>, TopicError> {
        let mut catalog = self.catalog.lock();
        let definition = self.define(&catalog, new)?;
        self.store_topic(&mut catalog, Uuid::new_v4(), definition)
    }

    /// Creates a topic that the settings name, or grows it to the count that they give.
    pub(super) fn ensure_topic(&self, spec: &TopicSpec) -> Result<(), TopicError> {
        let Some(existing) = self.topic(&spec.name) else {
            return self
                .create_topic(NewTopic { name: &spec.name, partitions: spec.partitions, ..NewTopic::default() })
                .map(drop);
        };
        match spec.partitions.map(|count| (count, existing.partition_count())) {
            Some((wanted, has)) if wanted > has => return self.grow_topic(&spec.name, wanted, false),
            Some((wanted, has)) if wanted < has => {
                warn!("topic {} keeps its {has} stored partitions, not {wanted}", spec.name)
            }
            _ => {}
        }
        Ok(())
    }

    pub fn grow_topic(&self, name: &str, count: i32, validate_only: bool) -> Result<(), TopicError> {
        self.change_topic(name, validate_only, |catalog, definition| {
            self.require(Limit::AddPartitions)?;
            if count <= definition.partitions {
                return Err(TopicError::NotMorePartitions(definition.partitions));
            }
            check_room(catalog, count - definition.partitions)?;
            self.check_width(catalog, count, count - definition.partitions)?;
            definition.partitions = count;
            Ok(())
        })?;
        if !validate_only {
            warn!(
                namespace = self.name,
                "topic {name} now has {count} partitions, so keys map to other partitions: a key's new events may be read before its old ones"
            );
        }
        Ok(())
    }

    /// Moves the start of each partition to an offset, or to its end for `None`, and tells where it then is.
    pub fn delete_records(&self, topic: &Topic, cuts: &[(i32, Option<i64>)]) -> Vec<Result<i64, TopicError>> {
        let check = |&(partition, offset): &(i32, Option<i64>)| {
            let (start, end) =
                topic.inspect(partition, |log| (log.start_offset(), log.end_offset())).ok_or(TopicError::Unknown)?;
            match offset.unwrap_or(end) {
                _ if !topic.config.deletes => Err(TopicError::NotDeletable),
                offset if (0..=end).contains(&offset) => Ok((partition, offset.max(start))),
                _ => Err(TopicError::OffsetOutOfRange),
            }
        };
        let starts: Vec<_> = cuts.iter().map(check).collect();
        let stored = self.change_topic(topic.name(), starts.iter().all(Result::is_err), |_, definition| {
            for &(partition, start) in starts.iter().flatten() {
                let stored = definition.start_offsets.entry(partition).or_default();
                *stored = start.max(*stored);
            }
            Ok(())
        });
        starts.into_iter().map(|start| start.and_then(|(_, offset)| stored.clone().map(|()| offset))).collect()
    }

    pub fn delete_topic(&self, topic: &Topic) -> Result<(), TopicError> {
        if !self.config().delete_topics {
            return Err(TopicError::DeletionDisabled);
        }
        let mut catalog = self.catalog.lock();
        let topic = changeable(self.topic_by_id(topic.id))?;
        catalog.put(&self.storage, self.clock.now(), &key(topic.id), None::<&Definition>)?;
        catalog.folded_names.remove(&fold(topic.name()));
        catalog.partitions -= topic.partitions.len();
        self.topics.by_name.remove(topic.name());
        self.topics.by_id.remove(&topic.id);
        self.topics.note_change();
        drop(catalog);

        let close = |partition: &Arc<super::partition::Partition>| {
            let mut state = partition.lock();
            state.is_deleted = true;
            state.wake_watchers();
            state.log.close()
        };
        self.delete_dirs(topic.partitions.iter().filter_map(close).collect());
        self.forget_offsets_of(|name| name == topic.name());
        Ok(())
    }

    /// Applies `change` to a copy of the topic's definition, and stores that unless it only was to be validated.
    pub(super) fn change_topic(
        &self,
        name: &str,
        validate_only: bool,
        change: impl FnOnce(&Catalog, &mut Definition) -> Result<(), TopicError>,
    ) -> Result<(), TopicError> {
        let mut catalog = self.catalog.lock();
        let topic = changeable(self.topic(name))?;
        let mut definition = topic.definition.clone();
        change(&catalog, &mut definition)?;
        self.conform(topic.overrides(), &mut definition.overrides)?;
        if validate_only { Ok(()) } else { self.store_topic(&mut catalog, topic.id, definition).map(drop) }
    }

    /// Works out every topic's settings again, after those of the broker have changed.
    pub(super) fn reconfigure_topics(&self, catalog: &mut Catalog) -> io::Result<()> {
        let topics = self.topics().into_iter().filter(|topic| !topic.is_internal);
        topics.into_iter().try_for_each(|topic| self.publish(catalog, topic.id, topic.definition.clone()).map(drop))
    }

    pub(super) fn restore_topics(&self, stored: &Stored) -> io::Result<()> {
        let mut catalog = self.catalog.lock();
        for (id, definition) in stored.under(KEY_PREFIX)? {
            self.publish(&mut catalog, id.parse().map_err(io::Error::other)?, definition)?;
        }
        self.list(&self.groups.log.0);
        // What remains belongs to topics whose deletion was interrupted.
        self.delete_dirs(self.storage.unclaimed_partitions());
        Ok(())
    }

    fn define(&self, catalog: &Catalog, new: NewTopic<'_>) -> Result<Definition, TopicError> {
        let (NewTopic { name, partitions, mut overrides }, config) = (new, self.config());
        let name = &*self.stored_name(name);
        if self.topics.has(name) {
            return Err(TopicError::Exists(name.to_owned()));
        }
        self.check_name(name)?;
        if [catalog::NAME, transactions::LOG_NAME].contains(&name) {
            return Err(TopicError::Internal);
        }
        if let Some(other) = catalog.folded_names.get(&fold(name)) {
            return Err(TopicError::Collides(other.clone()));
        }
        self.conform(&Overrides::new(), &mut overrides)?;
        let partitions = partitions.unwrap_or(config.default_partitions);
        self.check_quota(Limit::Topics, catalog.folded_names.len() + 1)?;
        if partitions > 0 {
            self.check_width(catalog, partitions, partitions)?;
        }
        check_room(catalog, partitions)?;
        Ok(Definition {
            name: name.to_owned(),
            partitions,
            overrides,
            created_ms: self.clock.now().unix_ms,
            ..Definition::default()
        })
    }

    fn store_topic(&self, catalog: &mut Catalog, id: Uuid, definition: Definition) -> Result<Arc<Topic>, TopicError> {
        catalog.put(&self.storage, self.clock.now(), &key(id), Some(&definition))?;
        Ok(self.publish(catalog, id, definition).or(Err(NotStored))?)
    }

    /// Makes a stored definition the one that requests see.
    fn publish(&self, catalog: &mut Catalog, id: Uuid, definition: Definition) -> io::Result<Arc<Topic>> {
        let (mut partitions, traffic, hub) = self
            .topic_by_id(id)
            .map(|old| (old.partitions.clone(), old.traffic.clone(), old.hub.clone()))
            .unwrap_or_default();
        let owner = id.to_string();
        for index in partitions.len() as i32..definition.partitions {
            partitions.push(self.storage.partition(&owner, index)?);
            catalog.partitions += 1;
        }
        for (&index, &start) in &definition.start_offsets {
            let mut state = partitions[index as usize].lock();
            let start = start.min(state.log.end_offset());
            state.log.advance_start(start);
        }
        catalog.folded_names.insert(fold(&definition.name), definition.name.clone());
        let config = TopicConfig::new(&self.config().layers, &definition.overrides);
        let topic = Arc::new(Topic { id, config, is_internal: false, definition, partitions, traffic, hub });
        self.list(&topic);
        Ok(topic)
    }

    fn list(&self, topic: &Arc<Topic>) {
        self.topics.by_id.insert(topic.id, topic.clone());
        self.topics.by_name.insert(topic.name().to_owned(), topic.clone());
        self.topics.note_change();
    }

    /// Nobody waits for this, and the next start finishes it if need be.
    fn delete_dirs(&self, dirs: Vec<std::path::PathBuf>) {
        if !dirs.is_empty() {
            tokio::task::spawn_blocking(move || dirs.iter().for_each(|dir| drop(fs::remove_dir_all(dir))));
        }
    }
}

fn key(id: Uuid) -> String {
    format!("{KEY_PREFIX}{id}")
}

fn fold(name: &str) -> String {
    name.replace('.', "_")
}

fn changeable(topic: Option<Arc<Topic>>) -> Result<Arc<Topic>, TopicError> {
    topic
        .ok_or(TopicError::Unknown)
        .and_then(|topic| if topic.is_internal { Err(TopicError::Internal) } else { Ok(topic) })
}

fn check_room(catalog: &Catalog, more_partitions: i32) -> Result<(), TopicError> {
    match usize::try_from(more_partitions) {
        Ok(0) | Err(_) => Err(TopicError::NoPartitions),
        Ok(more) if catalog.partitions + more > limits::PARTITIONS => Err(TopicError::TooManyPartitions),
        Ok(_) => Ok(()),
    }
}
