//! Creating, changing and deleting topics. Each change is in the catalog before anyone sees it.

use std::sync::Arc;

use tracing::warn;
use uuid::Uuid;

use super::catalog::{self, Catalog};
use super::topic::{Definition, Topic};
use super::topics::{fold, key};
use super::{Namespace, transactions};
use crate::capacity::{Limit, Refusal};
use crate::cluster::{Layout, Replicas};
use crate::config::{ConfigError, InvalidTopicName, Overrides, TopicSpec};
use crate::limits;
use crate::record::NotStored;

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
    #[error("At most {} groups have settings of their own.", limits::GROUPS)]
    TooManyGroups,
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
        definition.layout.place_new(self.cluster(), &definition.name, had..definition.partitions);
        catalog.put(&self.storage, self.clock.now(), &key(id), Some(&definition))?;
        Ok(self.publish(catalog, id, definition).or(Err(NotStored))?)
    }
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
