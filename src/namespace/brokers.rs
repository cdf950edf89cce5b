//! The brokers that a namespace shows: stopping and starting them, and moving leaders and coordinators among them.

use std::collections::HashMap;
use std::io;
use std::sync::atomic::{AtomicU32, Ordering};

use parking_lot::{Mutex, RwLock};
use tokio::sync::{Notify, mpsc, oneshot};
use tracing::info;

use super::{Namespace, Topic, TopicError};
use crate::cluster::{Broker, Cluster, Layout, Leadership, Slot};
use crate::config::BrokerConfig;
use crate::limits::MOVED_COORDINATORS;
use crate::tasks::Tasks;

pub(super) struct Brokers {
    at_start: Cluster,
    first_id: i32,
    stopped: AtomicU32,
    /// By broker: its connections, which end when it stops.
    connections: Mutex<Vec<Tasks>>,
    /// Held while a broker stops or starts.
    switching: tokio::sync::Mutex<()>,
    ports: Mutex<Vec<(Broker, mpsc::UnboundedSender<PortOrder>)>>,
    /// Of groups, and of transactional ids.
    moved: RwLock<[HashMap<String, Broker>; 2]>,
    changed: Notify,
}

/// Tells a broker's listening socket to take connections, or to refuse them.
pub struct PortOrder {
    pub is_open: bool,
    pub done: oneshot::Sender<io::Result<()>>,
}

/// While this stays the same, so do the topics, their settings and their leaders.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Topology {
    topics_version: u64,
    cluster: Cluster,
}

/// What has a coordinator.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Coordinated<'a> {
    Group(&'a str),
    TransactionalId(&'a str),
}

impl<'a> Coordinated<'a> {
    fn table_and_name(self) -> (usize, &'a str) {
        match self {
            Self::Group(id) => (0, id),
            Self::TransactionalId(id) => (1, id),
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum BrokerError {
    #[error("broker must be from {first} to {last}; --brokers sets how many there are")]
    Unknown { first: i32, last: i32 },
    #[error("broker must be one that runs, and {0} is stopped")]
    Stopped(i32),
    #[error("no other broker runs; --brokers sets how many there are")]
    Alone,
    #[error("at most {MOVED_COORDINATORS} coordinators can be moved; a reset puts them all back")]
    TooManyMoves,
    #[error("the broker cannot have its port back: {0}")]
    Port(io::Error),
    #[error(transparent)]
    Topic(#[from] TopicError),
}

impl Brokers {
    pub fn new(size: u8, config: &BrokerConfig, clients: &Tasks) -> Self {
        let default_factor = config.default_replication_factor.min(size.into()) as u8;
        Self {
            at_start: Cluster { size, default_factor, stopped: 0 },
            first_id: config.node_id.min(i32::MAX - i32::from(size - 1)),
            stopped: AtomicU32::default(),
            connections: Mutex::new((0..size).map(|_| clients.subset()).collect()),
            switching: tokio::sync::Mutex::default(),
            ports: Mutex::default(),
            moved: RwLock::default(),
            changed: Notify::new(),
        }
    }
}

impl Namespace {
    pub fn cluster(&self) -> Cluster {
        Cluster { stopped: self.brokers.stopped.load(Ordering::Acquire), ..self.brokers.at_start }
    }

    pub fn topology(&self) -> Topology {
        Topology { topics_version: self.topics.version(), cluster: self.cluster() }
    }

    /// What clients know a broker by.
    pub fn broker_id(&self, broker: Broker) -> i32 {
        self.brokers.first_id + i32::from(broker)
    }

    pub fn broker_with_id(&self, id: i32) -> Result<Broker, BrokerError> {
        let (first, last) = (self.broker_id(0), self.broker_id(self.cluster().size - 1));
        (first..=last).contains(&id).then(|| (id - first) as Broker).ok_or(BrokerError::Unknown { first, last })
    }

    /// The tasks within which a broker's connections are served.
    pub fn connections_of(&self, broker: Broker) -> Tasks {
        self.brokers.connections.lock().get(usize::from(broker)).unwrap_or(&self.clients).clone()
    }

    /// For a listening socket of the broker, which must carry out each order.
    pub fn port_orders(&self, broker: Broker) -> mpsc::UnboundedReceiver<PortOrder> {
        let (orders, received) = mpsc::unbounded_channel();
        self.brokers.ports.lock().push((broker, orders));
        received
    }

    pub fn leadership(&self, topic: &Topic, partition: i32) -> Leadership {
        let slot = Slot { cluster: self.cluster(), topic: topic.name(), partition };
        let mut leadership = topic.definition.layout.leadership(slot);
        leadership.epoch += topic.first_epoch();
        leadership
    }

    /// `None` while all brokers are stopped.
    pub fn coordinator(&self, of: Coordinated<'_>) -> Option<Broker> {
        let (cluster, (table, name)) = (self.cluster(), of.table_and_name());
        let moved = (cluster.size > 1).then(|| self.brokers.moved.read()[table].get(name).copied()).flatten();
        cluster.running_from(moved.unwrap_or_else(|| cluster.home_of(name))).next()
    }

    /// Ends once `has_moved`, which is asked whenever a leader or a coordinator may have.
    pub async fn until_moved(&self, has_moved: impl Fn() -> bool) {
        if self.cluster().size == 1 {
            return std::future::pending().await;
        }
        loop {
            let changed = self.brokers.changed.notified();
            if has_moved() {
                return;
            }
            changed.await;
        }
    }

    /// When this ends, the broker's ports refuse or take connections, and its partitions have their new leaders.
    /// One that cannot have a port back stays stopped.
    pub async fn set_broker_running(&self, broker: Broker, runs: bool) -> Result<(), BrokerError> {
        let _switching = self.brokers.switching.lock().await;
        let elected = self.switch(broker, runs);
        if let Err(cause) = self.order_ports(broker, runs).await {
            self.switch(broker, false).and(self.order_ports(broker, false).await.map_err(BrokerError::Port))?;
            return Err(BrokerError::Port(cause));
        }
        elected
    }

    fn switch(&self, broker: Broker, runs: bool) -> Result<(), BrokerError> {
        let (id, before) = (self.broker_id(broker), self.cluster());
        if before.is_running(broker) == runs {
            return Ok(());
        }
        info!(namespace = self.name, "{} broker {id}", if runs { "starting" } else { "stopping" });
        match &mut self.brokers.connections.lock()[usize::from(broker)] {
            connections if runs => *connections = self.clients.subset(),
            connections => connections.cancel(),
        }
        self.brokers.stopped.fetch_xor(1 << broker, Ordering::AcqRel);
        let elected = self.user_topics().iter().try_for_each(|topic| {
            let partitions = Vec::from_iter(0..topic.partition_count());
            match self.change_layout(topic.name(), &partitions, |layout, slot| layout.follow(slot, before)) {
                Err(TopicError::Unknown) => Ok(()),
                other => other,
            }
        });
        self.brokers.changed.notify_waiters();
        Ok(elected?)
    }

    /// All ports have their order before the first is waited for, since the caller may leave at any wait.
    async fn order_ports(&self, broker: Broker, is_open: bool) -> io::Result<()> {
        let mut results = Vec::new();
        for (_, orders) in self.brokers.ports.lock().iter().filter(|(owner, _)| *owner == broker) {
            let (done, result) = oneshot::channel();
            // A socket that has gone with its namespace needs no order.
            let _ = orders.send(PortOrder { is_open, done });
            results.push(result);
        }
        for result in results {
            result.await.unwrap_or(Ok(()))?;
        }
        Ok(())
    }

    /// Starts all brokers, and puts the coordinators back.
    pub async fn restore_brokers(&self) -> Result<(), BrokerError> {
        *self.brokers.moved.write() = Default::default();
        self.brokers.changed.notify_waiters();
        for broker in (0..self.cluster().size).filter(|&broker| !self.cluster().is_running(broker)) {
            self.set_broker_running(broker, true).await?;
        }
        Ok(())
    }

    /// To the broker of that id, or else each to the next that runs.
    pub fn move_leaders(&self, topic: &str, partitions: &[i32], to: Option<i32>) -> Result<(), BrokerError> {
        let to = self.destination(to)?;
        Ok(self.change_layout(topic, partitions, |layout, slot| {
            layout.lead_from(slot, to(layout.leadership(slot).leader))
        })?)
    }

    /// To the broker of that id, or else to the next that runs.
    pub fn move_coordinator(&self, of: Coordinated<'_>, to: Option<i32>) -> Result<Broker, BrokerError> {
        let (broker, (table, name)) = (self.destination(to)?(self.coordinator(of)), of.table_and_name());
        let moved = &mut self.brokers.moved.write()[table];
        if moved.len() >= MOVED_COORDINATORS && !moved.contains_key(name) {
            return Err(BrokerError::TooManyMoves);
        }
        moved.insert(name.to_owned(), broker);
        self.brokers.changed.notify_waiters();
        Ok(broker)
    }

    /// Applies `change` to each of these partitions, and stores the result unless it is as before.
    pub fn change_layout(
        &self,
        topic: &str,
        partitions: &[i32],
        mut change: impl FnMut(&mut Layout, Slot<'_>),
    ) -> Result<(), TopicError> {
        self.change_topic(topic, false, |_, definition| {
            let (cluster, topic) = (self.cluster(), &definition.name);
            for &partition in partitions.iter().filter(|partition| (0..definition.partitions).contains(partition)) {
                change(&mut definition.layout, Slot { cluster, topic, partition });
            }
            Ok(())
        })?;
        self.brokers.changed.notify_waiters();
        Ok(())
    }

    /// Where something goes, given where it is.
    fn destination(&self, id: Option<i32>) -> Result<impl Fn(Option<Broker>) -> Broker, BrokerError> {
        let (cluster, named) = (self.cluster(), id.map(|id| self.broker_with_id(id)).transpose()?);
        match named {
            Some(broker) if !cluster.is_running(broker) => Err(BrokerError::Stopped(self.broker_id(broker))),
            None if cluster.running().count() < 2 => Err(BrokerError::Alone),
            _ => Ok(move |from: Option<Broker>| {
                named
                    .or_else(|| cluster.running_from(from.map_or(0, |from| from + 1)).next())
                    .expect("some broker runs")
            }),
        }
    }
}
