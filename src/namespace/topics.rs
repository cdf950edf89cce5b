//! Finding, creating, changing and deleting topics. Each change is in the catalog before anyone sees it.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicI32, AtomicU64, Ordering};

use dashmap::DashMap;
use tracing::warn;
use uuid::Uuid;

use super::catalog::{self, Catalog, Stored};
use super::partition::Partition;
use super::topic::{Definition, Topic, Traffic};
use super::{Namespace, shared_map, transactions};
use crate::capacity::{Limit, Refusal};
use crate::cluster::{Layout, Replicas};
use crate::config::{ConfigError, InvalidTopicName, Overrides, TopicConfig, TopicSpec};
use crate::limits;
use crate::record::{Change, NotStored};

const KEY_PREFIX: &str = "topic/";
const FIRST_EPOCH_KEY: &str = "first-epoch";

pub(super) struct Topics {
    by_name: DashMap<String, Arc<Topic>>,
    by_id: DashMap<Uuid, Arc<Topic>>,
    version: AtomicU64,
    /// That of new topics. It is above 0 once the namespace has been reset.
    first_epoch: AtomicI32,
}

impl Default for Topics {
    fn default() -> Self {
        Self { by_name: shared_map(), by_id: shared_map(), version: 0.into(), first_epoch: 0.into() }
    }
}

impl Topics {
    /// Rises after each change, so that a group can tell at a glance that its topics are as they were.
    pub fn version(&self) -> u64 {
        self.version.load(Ordering::Acquire)
    }

    pub fn first_epoch(&self) -> i32 {
        self.first_epoch.load(Ordering::Acquire)
    }

    pub fn has(&self, name: &str) -> bool {
        self.by_name.contains_key(name)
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
    pub layout: Layout,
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
        let is_used = |topic: &Topic| topic.inspect(0, |log| log.end_offset() > log.start_offset()) == Some(true);
        topics.retain(|topic| !topic.is_internal || is_used(topic));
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
        let id = catalog.former_ids.remove(&definition.name).unwrap_or_else(Uuid::new_v4);
        self.store_topic(&mut catalog, id, definition)
    }

    /// Creates a topic that the settings name, or grows it to the count that they give.
    pub(super) fn ensure_topic(&self, spec: &TopicSpec) -> Result<(), TopicError> {
        let Some(existing) = self.topic(&spec.name) else {
            return self
                .create_topic(NewTopic { name: &spec.name, partitions: spec.partitions, ..NewTopic::default() })
                .map(drop);
        };
        match spec.partitions.map(|count| (count, existing.partition_count())) {
            Some((wanted, has)) if wanted > has => return self.grow_topic(&spec.name, wanted, Vec::new(), false),
            Some((wanted, has)) if wanted < has => {
                warn!("topic {} keeps its {has} stored partitions, not {wanted}", spec.name)
            }
            _ => {}
        }
        Ok(())
    }

    /// `placed` has the replicas of the new partitions, if they are not to go where the others would.
    pub fn grow_topic(
        &self,
        name: &str,
        count: i32,
        placed: Vec<Replicas>,
        validate_only: bool,
    ) -> Result<(), TopicError> {
        self.change_topic(name, validate_only, |catalog, definition| {
            self.require(Limit::AddPartitions)?;
            if count <= definition.partitions {
                return Err(TopicError::NotMorePartitions(definition.partitions));
            }
            check_room(catalog, count - definition.partitions)?;
            self.check_width(catalog, count, count - definition.partitions)?;
            (definition.partitions..count)
                .zip(placed)
                .for_each(|(index, replicas)| definition.layout.assign(index, replicas));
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
        self.unlist(&topic);
        drop(catalog);

        self.discard_partitions(std::slice::from_ref(&topic));
        self.forget_offsets_of(|name| name == topic.name());
        Ok(())
    }

    /// Puts empty topics in the place of all that there are, in one write. One that stays keeps its id.
    pub(super) fn replace_topics(&self, definitions: Vec<Definition>) -> Result<(), NotStored> {
        let mut catalog = self.catalog.lock();
        let first_epoch =
            self.topics().iter().map(|topic| topic.last_epoch()).fold(self.topics.first_epoch(), i32::max) + 1;
        let with_id = |definition: Definition| {
            let present = self.topic(&definition.name).map(|topic| topic.id);
            let id = present.or_else(|| catalog.former_ids.remove(&definition.name)).unwrap_or_else(Uuid::new_v4);
            (id, Definition { first_epoch, ..definition })
        };
        let new: HashMap<_, _> = definitions.into_iter().map(with_id).collect();
        let old: Vec<_> = self.topics().into_iter().filter(|topic| !topic.is_internal).collect();
        let deleted = || old.iter().filter(|topic| !new.contains_key(&topic.id));

        let mut changes = vec![Change::json(FIRST_EPOCH_KEY, Some(&first_epoch))];
        changes.extend(deleted().map(|topic| Change::json(&key(topic.id), None::<&Definition>)));
        changes.extend(new.iter().map(|(&id, definition)| Change::json(&key(id), Some(definition))));
        catalog.put_all(&self.storage, self.clock.now(), &changes)?;

        self.topics.first_epoch.store(first_epoch, Ordering::Release);
        if catalog.former_ids.len() >= limits::FORMER_TOPICS {
            catalog.former_ids.clear();
        }
        for topic in deleted() {
            catalog.former_ids.insert(topic.name().to_owned(), topic.id);
            self.unlist(topic);
        }
        catalog.folded_names.clear();
        catalog.partitions = 0;
        let published = new.into_iter().try_for_each(|(id, topic)| self.publish(&mut catalog, id, topic).map(drop));
        drop(catalog);
        self.discard_partitions(&old);
        published.or(Err(NotStored))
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
        if validate_only || definition == topic.definition {
            Ok(())
        } else {
            self.store_topic(&mut catalog, topic.id, definition).map(drop)
        }
    }

    /// Works out every topic's settings again, after those of the broker have changed.
    pub(super) fn reconfigure_topics(&self, catalog: &mut Catalog) -> io::Result<()> {
        let topics = self.topics().into_iter().filter(|topic| !topic.is_internal);
        topics.into_iter().try_for_each(|topic| self.publish(catalog, topic.id, topic.definition.clone()).map(drop))
    }

    pub(super) fn restore_topics(&self, stored: &Stored) -> io::Result<()> {
        let mut catalog = self.catalog.lock();
        self.topics.first_epoch.store(stored.get(FIRST_EPOCH_KEY)?.unwrap_or(0), Ordering::Release);
        for (id, definition) in stored.under(KEY_PREFIX)? {
            self.publish(&mut catalog, id.parse().map_err(io::Error::other)?, definition)?;
        }
        self.list(&self.groups.log.0);
        self.storage.delete_unclaimed()
    }

    fn define(&self, catalog: &Catalog, new: NewTopic<'_>) -> Result<Definition, TopicError> {
        let (NewTopic { name, partitions, mut overrides, layout }, config) = (new, self.config());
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
            layout,
            created_ms: self.clock.now().unix_ms,
            first_epoch: self.topics.first_epoch(),
            ..Definition::default()
        })
    }

    fn store_topic(
        &self,
        catalog: &mut Catalog,
        id: Uuid,
        mut definition: Definition,
    ) -> Result<Arc<Topic>, TopicError> {
        let had = self.topic_by_id(id).map_or(0, |old| old.partition_count());
        definition.layout.avoid_stopped(self.cluster(), &definition.name, had..definition.partitions);
        catalog.put(&self.storage, self.clock.now(), &key(id), Some(&definition))?;
        Ok(self.publish(catalog, id, definition).or(Err(NotStored))?)
    }

    /// Makes a stored definition the one that requests see.
    fn publish(&self, catalog: &mut Catalog, id: Uuid, definition: Definition) -> io::Result<Arc<Topic>> {
        let inherit = |old: Arc<Topic>| {
            if old.first_epoch() == definition.first_epoch {
                return (old.partitions.clone(), old.traffic.clone(), old.hub.clone());
            }
            // Only its receivers outlive a reset.
            let traffic = Traffic { receives: old.traffic.receives.clone(), ..Traffic::default() };
            old.hub.turn.store(0, Ordering::Relaxed);
            (Vec::new(), Arc::new(traffic), old.hub.clone())
        };
        let (mut partitions, traffic, hub) = self.topic_by_id(id).map(inherit).unwrap_or_default();
        // The directories from before a reset are deleted later, so those after it need other names.
        let owner = Uuid::from_u128(id.as_u128().wrapping_add(definition.first_epoch as u128)).to_string();
        for index in partitions.len() as i32..definition.partitions {
            let partition = self.storage.partition(&owner, index)?;
            partition.lock().log.leader_epoch = definition.first_epoch;
            partitions.push(partition);
            catalog.partitions += 1;
        }
        for (index, epoch) in definition.layout.epochs() {
            partitions[index as usize].lock().log.leader_epoch = definition.first_epoch + epoch;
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
        self.note_topic_change();
    }

    fn unlist(&self, topic: &Topic) {
        self.topics.by_name.remove(topic.name());
        self.topics.by_id.remove(&topic.id);
        self.note_topic_change();
    }

    fn note_topic_change(&self) {
        self.topics.version.fetch_add(1, Ordering::Release);
        self.watchers.wake_all();
    }

    fn discard_partitions(&self, topics: &[Arc<Topic>]) {
        let close = |partition: &Arc<Partition>| {
            let mut state = partition.lock();
            state.is_deleted = true;
            state.wake_watchers();
            state.log.close()
        };
        self.storage.delete_dirs(topics.iter().flat_map(|topic| &topic.partitions).filter_map(close).collect());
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
