//! Which of a namespace's brokers leads a partition or coordinates a group. The brokers share one store, so nothing is
//! copied: this decides only what clients are told, and where their requests are taken.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::limits::BROKERS;
use crate::partitioner;

/// A broker's number, from 0. Clients know it by this plus `node.id`.
pub type Broker = u8;

/// The preferred leader comes first.
pub type Replicas = arrayvec::ArrayVec<Broker, BROKERS>;

/// The brokers as of one moment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cluster {
    pub size: u8,
    /// The replicas of a topic that was not given a number.
    pub default_factor: u8,
    /// A bit for each broker.
    pub stopped: u32,
}

impl Cluster {
    pub fn is_running(self, broker: Broker) -> bool {
        broker < self.size && self.stopped & (1 << broker) == 0
    }

    pub fn running(self) -> impl Iterator<Item = Broker> {
        self.running_from(0)
    }

    /// `start` if it runs, and then the others in turn.
    pub fn running_from(self, start: Broker) -> impl Iterator<Item = Broker> {
        self.ring(start.into()).filter(move |&broker| self.is_running(broker))
    }

    /// Where the coordinator of a group or transactional id, or the first partition of a topic, belongs.
    pub fn home_of(self, name: &str) -> Broker {
        let size = NonZeroU32::new(self.size.into()).filter(|size| size.get() > 1);
        size.map_or(0, |size| partitioner::murmur2(name.as_bytes(), size) as Broker)
    }

    fn ring(self, start: usize) -> impl Iterator<Item = Broker> + Clone {
        let size = usize::from(self.size);
        (start..start + size).map(move |turn| (turn % size) as Broker)
    }
}

/// What is stored of where a topic's partitions are. Most are where the topic's name puts them, and need no entry.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Layout {
    pub factor: Option<u8>,
    placed: BTreeMap<i32, Placement>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Placement {
    replicas: Replicas,
    /// Leads whenever it runs.
    elected: Broker,
    epoch: i32,
}

/// A partition as clients are told of it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Leadership {
    /// `None` while all replicas are stopped.
    pub leader: Option<Broker>,
    pub epoch: i32,
    pub replicas: Replicas,
    cluster: Cluster,
}

impl Leadership {
    pub fn in_sync(&self) -> impl Iterator<Item = Broker> {
        self.replicas.iter().copied().filter(|&broker| self.cluster.is_running(broker))
    }

    pub fn offline(&self) -> impl Iterator<Item = Broker> {
        self.replicas.iter().copied().filter(|&broker| !self.cluster.is_running(broker))
    }

    pub fn is_preferred(&self) -> bool {
        self.leader == self.replicas.first().copied()
    }
}

/// One partition of the topic that a [`Layout`] belongs to.
#[derive(Clone, Copy, Debug)]
pub struct Slot<'a> {
    pub cluster: Cluster,
    pub topic: &'a str,
    pub partition: i32,
}

impl Layout {
    pub fn of_factor(factor: Option<u8>) -> Self {
        Self { factor, placed: BTreeMap::new() }
    }

    pub fn is_default(&self) -> bool {
        *self == Self::default()
    }

    pub fn leadership(&self, slot: Slot<'_>) -> Leadership {
        let (cluster, placed) = (slot.cluster, self.placed.get(&slot.partition));
        // An earlier run may have had more brokers.
        let stored = placed.into_iter().flat_map(|placed| placed.replicas.iter().copied());
        let mut replicas: Replicas = stored.filter(|&broker| broker < cluster.size).collect();
        if replicas.is_empty() {
            replicas.extend(Self::candidates(slot).take(self.factor_in(cluster)));
        }
        let mut in_turn = placed.map(|placed| placed.elected).into_iter().chain(replicas.iter().copied());
        let leader = in_turn.find(|&broker| cluster.is_running(broker));
        Leadership { leader, epoch: placed.map_or(0, |placed| placed.epoch), replicas, cluster }
    }

    /// The partitions whose epoch may be above 0, each with its epoch.
    pub fn epochs(&self) -> impl Iterator<Item = (i32, i32)> {
        self.placed.iter().map(|(&partition, placed)| (partition, placed.epoch))
    }

    /// Gives a partition that does not exist yet its replicas.
    pub fn assign(&mut self, partition: i32, replicas: Replicas) {
        self.placed.insert(partition, Placement { elected: replicas[0], replicas, epoch: 0 });
    }

    /// Gives new partitions as many replicas as the first has, and keeps them off stopped brokers as far as the others
    /// suffice.
    pub fn place_new(&mut self, cluster: Cluster, topic: &str, new: Range<i32>) {
        let factor = self.leadership(Slot { cluster, topic, partition: 0 }).replicas.len();
        if cluster.stopped == 0 && factor == self.factor_in(cluster) {
            return;
        }
        for partition in new {
            let placement = self.placed.entry(partition).or_insert_with(|| {
                let mut replicas: Replicas = Self::candidates(Slot { cluster, topic, partition }).collect();
                replicas.sort_by_key(|&broker| !cluster.is_running(broker));
                replicas.truncate(factor);
                Placement { elected: replicas[0], replicas, epoch: 0 }
            });
            let running = placement.replicas.iter().copied().find(|&broker| cluster.is_running(broker));
            placement.elected = running.unwrap_or(placement.elected);
        }
    }

    /// A broker that is no replica takes the old leader's place among them.
    pub fn lead_from(&mut self, slot: Slot<'_>, broker: Broker) {
        let Leadership { leader, mut replicas, .. } = self.leadership(slot);
        if !replicas.contains(&broker) {
            let place = replicas.iter().position(|&replica| Some(replica) == leader).unwrap_or_default();
            replicas[place] = broker;
        }
        if leader != Some(broker) {
            self.begin_epoch(slot, replicas, broker);
        }
    }

    /// The leader stays if it is among the new replicas.
    pub fn reassign(&mut self, slot: Slot<'_>, replicas: Replicas) {
        let before = self.leadership(slot);
        if before.replicas != replicas {
            let mut in_turn = before.leader.iter().filter(|leader| replicas.contains(leader)).chain(&replicas);
            let elected = *in_turn.find(|&&broker| slot.cluster.is_running(broker)).unwrap_or(&replicas[0]);
            self.begin_epoch(slot, replicas, elected);
        }
    }

    /// Makes lasting the change of leader, if any, that the brokers' stopping or starting since `before` has brought.
    pub fn follow(&mut self, slot: Slot<'_>, before: Cluster) {
        let (was, is) = (self.leadership(Slot { cluster: before, ..slot }), self.leadership(slot));
        if let Some(leader) = is.leader.filter(|_| is.leader != was.leader) {
            self.begin_epoch(slot, is.replicas, leader);
        }
    }

    fn begin_epoch(&mut self, slot: Slot<'_>, replicas: Replicas, elected: Broker) {
        let epoch = self.leadership(slot).epoch.saturating_add(1);
        self.placed.insert(slot.partition, Placement { replicas, elected, epoch });
    }

    fn factor_in(&self, cluster: Cluster) -> usize {
        self.factor.unwrap_or(cluster.default_factor).min(cluster.size).into()
    }

    fn candidates(Slot { cluster, topic, partition }: Slot<'_>) -> impl Iterator<Item = Broker> {
        cluster.ring(usize::from(cluster.home_of(topic)) + partition as usize)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const THREE: Cluster = Cluster { size: 3, default_factor: 2, stopped: 0 };

    fn slot(cluster: Cluster, partition: i32) -> Slot<'static> {
        Slot { cluster, topic: "orders", partition }
    }

    fn without(broker: Broker) -> Cluster {
        Cluster { stopped: 1 << broker, ..THREE }
    }

    #[test]
    fn a_returning_broker_does_not_take_its_partitions_back() {
        let mut layout = Layout::default();
        let [first, second] = layout.leadership(slot(THREE, 0)).replicas.as_slice().try_into().unwrap();
        layout.follow(slot(without(first), 0), THREE);
        layout.follow(slot(THREE, 0), without(first));
        let now = layout.leadership(slot(THREE, 0));
        assert_eq!((now.leader, now.epoch, now.is_preferred()), (Some(second), 1, false));
    }

    #[test]
    fn new_partitions_keep_off_a_stopped_broker() {
        let mut layout = Layout::of_factor(Some(1));
        layout.place_new(without(1), "orders", 0..6);
        assert!((0..6).all(|partition| layout.leadership(slot(without(1), partition)).leader.is_some()));
    }

    #[test]
    fn a_layout_for_more_brokers_fits_fewer() {
        let mut layout = Layout::of_factor(Some(3));
        layout.reassign(slot(THREE, 0), [2].into_iter().collect());
        let one = Cluster { size: 1, default_factor: 1, stopped: 0 };
        for partition in [0, 1] {
            let now = layout.leadership(slot(one, partition));
            assert_eq!((now.leader, now.replicas.as_slice()), (Some(0), &[0][..]));
        }
    }
}
