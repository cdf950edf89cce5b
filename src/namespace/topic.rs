//! A topic as of one moment. A change makes a new `Topic` that shares the old one's partitions.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::hubs::HubState;
use super::partition::Partition;
use crate::capacity::Load;
use crate::cluster::Layout;
use crate::config::{Overrides, TopicConfig};
use crate::log::Log;

/// What the catalog stores of a topic.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Definition {
    pub name: String,
    pub partitions: i32,
    pub overrides: Overrides,
    /// By partition, where DeleteRecords has moved them.
    pub start_offsets: BTreeMap<i32, i64>,
    #[serde(default)]
    pub created_ms: i64,
    /// Those of Event Hubs, without `$Default`.
    #[serde(default)]
    pub consumer_groups: Vec<String>,
    /// The leader epoch in which its partitions began. Each reset of the namespace raises it.
    #[serde(default)]
    pub first_epoch: i32,
    #[serde(default, skip_serializing_if = "Layout::is_default")]
    pub layout: Layout,
}

pub struct Topic {
    pub id: Uuid,
    pub config: TopicConfig,
    /// Only the broker writes to it.
    pub is_internal: bool,
    pub(super) definition: Definition,
    pub(super) partitions: Vec<Arc<Partition>>,
    pub(super) traffic: Arc<Traffic>,
    pub(super) hub: Arc<HubState>,
}

impl Topic {
    pub fn name(&self) -> &str {
        &self.definition.name
    }

    pub fn overrides(&self) -> &Overrides {
        &self.definition.overrides
    }

    pub fn partition_count(&self) -> i32 {
        self.definition.partitions
    }

    pub(super) fn first_epoch(&self) -> i32 {
        self.definition.first_epoch
    }

    /// The highest leader epoch among its partitions.
    pub(super) fn last_epoch(&self) -> i32 {
        self.first_epoch() + self.definition.layout.epochs().map(|(_, epoch)| epoch).max().unwrap_or_default()
    }

    pub fn has_partition(&self, index: i32) -> bool {
        self.partition(index).is_some()
    }

    /// Looks at the log of a partition, if there is such a partition.
    pub fn inspect<T>(&self, index: i32, look: impl FnOnce(&Log) -> T) -> Option<T> {
        let state = self.partition(index)?.lock();
        (!state.is_deleted).then(|| look(&state.log))
    }

    pub(super) fn partition(&self, index: i32) -> Option<&Arc<Partition>> {
        self.partitions.get(usize::try_from(index).ok()?)
    }
}

#[derive(Default)]
pub(super) struct Traffic {
    pub incoming: Meter,
    pub outgoing: Meter,
    /// Reads that are waiting, if the tier limits them.
    pub receives: Arc<AtomicU64>,
}

#[derive(Default)]
pub(super) struct Meter {
    events: AtomicU64,
    bytes: AtomicU64,
}

impl Meter {
    pub fn add(&self, load: Load) {
        self.events.fetch_add(load.events, Ordering::Relaxed);
        self.bytes.fetch_add(load.bytes, Ordering::Relaxed);
    }

    pub fn total(&self) -> Load {
        Load { events: self.events.load(Ordering::Relaxed), bytes: self.bytes.load(Ordering::Relaxed) }
    }
}
