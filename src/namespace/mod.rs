//! A namespace: its topics, groups and transactions, one capacity budget, and one clock.
//!
//! This is the core that every front end calls. It owns the locks, the timers and the parked reads.
//! No lock is held across an `await`, and they are taken in this order: autoscale, transaction, catalog, group,
//! topic map, partition.

mod access;
mod advance;
mod autoscale;
mod brokers;
mod browse;
mod capacity_report;
mod catalog;
mod chores;
mod configs;
mod directory;
mod faults;
mod fetch;
mod fetch_sessions;
mod flushing;
mod group_report;
mod group_snapshot;
mod groups;
mod hubs;
mod internal_log;
mod partition;
mod produce;
mod quotas;
mod receive;
mod reconcile;
mod report;
mod reset;
mod send;
mod storage;
mod throttle;
mod timers;
mod tokens;
mod topic;
mod topic_changes;
mod topic_rules;
mod topics;
mod transactions;
mod watchers;

use std::hash::Hash;
use std::io;
use std::sync::Arc;

use dashmap::DashMap;
use foldhash::fast::RandomState;
use parking_lot::{Mutex, RwLock};
use tokio_util::sync::CancellationToken;

pub use autoscale::{AutoscaleError, AutoscaleStatus, HistoryEntry};
pub use brokers::{BrokerError, Coordinated, PortOrder, Topology};
pub use configs::ConfigTarget;
pub use directory::Namespaces;
pub use faults::{Fate, FaultStatus, Hit};
pub use fetch::{Batches, Fetch, Fetched, Isolation, PartitionRead, ReadError, Seek, Want};
pub use fetch_sessions::{FetchSession, FetchSessions, Finding, SessionError, SessionPartition, TopicRef};
pub use flushing::DiskHealth;
pub use groups::OFFSETS_TOPIC;
pub use hubs::HubError;
pub use produce::{InTransaction, Write, WriteError, Written};
pub use receive::Receiver;
pub use send::Publication;
pub use topic::Topic;
pub use topic_changes::{NewTopic, TopicError};
pub use topic_rules::HUB_SETTINGS;
pub use watchers::Subject;

use crate::autoscale::SettingError;
pub use crate::capacity::Hold;
use crate::capacity::{Plan, PlanError};
use crate::clock::Clock;
use crate::config::{BrokerConfig, Layers, NamespaceSettings, Overrides};
use crate::log::{DataDir, FileCache};
use crate::metrics::Metrics;
use crate::tasks::Tasks;
use access::Access;
use autoscale::Autoscale;
use brokers::Brokers;
use catalog::Catalog;
use faults::Faults;
use groups::Groups;
use reset::Configured;
use storage::Storage;
use throttle::Throttle;
use timers::Timers;
use topics::Topics;
use transactions::Transactions;
use watchers::Watchers;

pub const DEFAULT_NAME: &str = "default";

/// The disk as all namespaces of a process share it.
#[derive(Clone)]
pub struct Disk {
    pub dir: Arc<DataDir>,
    pub files: Arc<FileCache>,
    /// Nothing is acknowledged before the disk has it.
    pub fsync: bool,
    /// Clients can ask when a batch arrived, as those of AMQP can.
    pub serves_arrivals: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error(transparent)]
    Plan(#[from] PlanError),
    #[error(transparent)]
    Autoscale(#[from] SettingError),
    #[error("cannot read the stored data: {0}; restore it, or start with another --data-dir")]
    Storage(#[from] io::Error),
    #[error("cannot create the topic {0}: {1}")]
    Topic(String, TopicError),
    #[error("cannot create the consumer group {0}: {1}")]
    ConsumerGroup(String, HubError),
}

pub struct Namespace {
    pub name: String,
    pub cluster_id: String,
    pub clock: Clock,
    pub plan: Plan,
    /// Its listeners, connections and requests, which end before it stops.
    pub clients: Tasks,
    pub metrics: Metrics,
    pub fetch_sessions: FetchSessions,
    config: RwLock<Arc<BrokerConfig>>,
    brokers: Brokers,
    faults: Faults,
    access: Access,
    group_overrides: SharedMap<String, Overrides>,
    storage: Storage,
    catalog: Mutex<Catalog>,
    topics: Topics,
    groups: Groups,
    transactions: Transactions,
    timers: Timers,
    throttle: Throttle,
    autoscale: Autoscale,
    configured: Configured,
    watchers: Watchers,
    stopping: CancellationToken,
}

impl Namespace {
    /// Recovers what is stored, and adds what the settings ask for. Time stands still for it until [`Namespace::run`].
    pub fn open(name: &str, settings: &NamespaceSettings, disk: Disk) -> Result<Arc<Self>, OpenError> {
        let (clock, metrics) = (Clock::default(), Metrics::new(name));
        let plan = Plan::new(settings)?;
        let storage = Storage::open(name, disk, metrics.storage_errors.clone())?;
        let (mut catalog, stored) = Catalog::open(&storage)?;
        let layers = Layers { start: settings.broker_overrides(), ..configs::stored_layers(&stored)? };
        let config = BrokerConfig::new(layers);
        let clients = Tasks::default();
        let namespace = Self {
            name: name.to_owned(),
            cluster_id: match &settings.cluster_id {
                Some(given) => given.clone(),
                None => catalog.cluster_id(&stored, &storage, clock.now())?,
            },
            metrics,
            fetch_sessions: FetchSessions::default(),
            brokers: Brokers::new(settings.broker_count(), &config, &clients),
            faults: Faults::default(),
            access: Access::open(&settings.access, &config, &stored)?,
            config: RwLock::new(Arc::new(config)),
            group_overrides: configs::stored_group_overrides(&stored)?,
            catalog: Mutex::new(catalog),
            topics: Topics::default(),
            groups: Groups::open(&storage)?,
            transactions: Transactions::open(&storage)?,
            timers: Timers::default(),
            autoscale: Autoscale::open(settings, &plan, &stored)?,
            throttle: Throttle::new(&plan, clock.now()),
            plan,
            configured: Configured::of(settings),
            watchers: Watchers::default(),
            clients,
            stopping: CancellationToken::new(),
            storage,
            clock,
        };
        namespace.restore_topics(&stored)?;
        let transactions = namespace.reconcile()?;
        namespace.restore_groups()?;
        namespace.restore_transactions(transactions);
        for spec in settings.topic.iter().flatten() {
            namespace.ensure_topic(spec).map_err(|error| OpenError::Topic(spec.name.clone(), error))?;
        }
        for spec in settings.consumer_group.iter().flatten() {
            let created = namespace.create_consumer_group(&spec.hub, &spec.name);
            created.map_err(|error| OpenError::ConsumerGroup(spec.to_string(), error))?;
        }
        Ok(Arc::new(namespace))
    }

    pub fn config(&self) -> Arc<BrokerConfig> {
        self.config.read().clone()
    }

    /// Fires timers, flushes, and enforces retention until [`Namespace::stop`], and then flushes once more.
    pub async fn run(self: Arc<Self>) -> io::Result<()> {
        let background =
            async { tokio::join!(self.run_timers(), self.run_flushes(), self.run_chores(), self.run_notices()) };
        self.stopping.run_until_cancelled(background).await;
        self.blocking(Self::close).await
    }

    /// Call this once no front end will write again.
    pub fn stop(&self) {
        self.stopping.cancel();
    }

    /// Runs work that waits for the disk where it holds up no connection.
    pub async fn blocking<T: Send + 'static>(self: &Arc<Self>, work: impl FnOnce(&Self) -> T + Send + 'static) -> T {
        let namespace = self.clone();
        blocking(move || work(&namespace)).await
    }
}

type SharedMap<K, V> = DashMap<K, V, RandomState>;

/// `DashMap::new` would read the machine's count of cores from files, and on a large one make hundreds of shards.
fn shared_map<K: Eq + Hash, V>() -> SharedMap<K, V> {
    DashMap::with_hasher_and_shard_amount(RandomState::default(), 8)
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await {
        Ok(result) => result,
        Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
        Err(_runtime_is_ending) => std::future::pending().await,
    }
}

#[cfg(test)]
mod tests;
