//! Well-behaved consumers of both protocols, one request at a time.

use std::collections::BTreeMap;
use std::mem;

use fastrand::Rng;
use itertools::Itertools;
use tokio::sync::oneshot::error::TryRecvError;

use crate::group::consumer::{AWAY, Assignor, Beat, JOINING, LEAVING, Partitions};
use crate::group::embedded::Subscription;
use crate::group::tests::fixture::*;
use crate::group::{Caller, GroupError, Join, Joined, Named};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Eager,
    Cooperative,
    Consumer,
}

#[derive(Debug)]
enum Next {
    /// On the `consumer` protocol, a heartbeat with every field.
    Join,
    AwaitJoin(Joining),
    Sync(Joined),
    /// With the version of the topics that a leader has assigned.
    AwaitSync(Syncing, Option<u64>),
    Heartbeat,
    /// Give up all but these.
    Revoke(Partitions),
}

#[derive(Debug)]
pub struct Client {
    pub name: String,
    pub instance_id: Option<String>,
    pub topics: Vec<String>,
    pub owned: Partitions,
    kind: Kind,
    uses_regex: bool,
    assignor: Option<Assignor>,
    member_id: String,
    epoch: i32,
    is_leader: bool,
    has_resubscribed: bool,
    next: Next,
}

impl Client {
    pub fn new(name: String, kind: Kind, instance_id: Option<String>, topics: Vec<String>, random: &mut Rng) -> Self {
        Self {
            member_id: if kind == Kind::Consumer { name.clone() } else { String::new() },
            name,
            instance_id,
            topics,
            owned: Partitions::default(),
            kind,
            uses_regex: random.bool(),
            assignor: [None, Some(Assignor::Uniform), Some(Assignor::Range)][random.usize(..3)],
            epoch: JOINING,
            is_leader: false,
            has_resubscribed: false,
            next: Next::Join,
        }
    }

    pub fn caller(&self) -> Caller<'_> {
        Caller::new(&self.member_id, self.instance_id.as_deref(), self.epoch)
    }

    /// A static member's successor starts no rebalance in a classic group, so its subscription has to stay.
    pub fn subscribe(&mut self, topics: Vec<String>) {
        if self.instance_id.is_none() {
            (self.topics, self.has_resubscribed) = (topics, true);
        }
    }

    pub fn close(&self, f: &mut Fixture) {
        let _ = match (self.kind, self.instance_id.as_deref()) {
            (Kind::Consumer, None) => f.beat(Beat { epoch: LEAVING, ..joining(&self.member_id) }).map(drop),
            (Kind::Consumer, instance_id) => {
                f.beat(Beat { epoch: AWAY, instance_id, ..joining(&self.member_id) }).map(drop)
            }
            (_, None) => f.leave(&self.member_id, None),
            (_, Some(_)) => Ok(()),
        };
    }

    /// No protocol keeps a client from reading on after the group has gone on without it: its own time-outs do.
    pub fn stop_if_fenced(&mut self, f: &Fixture) {
        if self.owned.is_empty() {
            return;
        }
        let is_member = f.group.owners().iter().any(|owner| owner.member_id == self.member_id);
        // A classic group rebalances without its absent static members, and keeps them.
        let is_left_behind = f.group.classic().is_some_and(|group| group.generation() > self.epoch);
        if !is_member {
            self.recover(&GroupError::UnknownMember);
        } else if is_left_behind && self.instance_id.is_some() {
            self.recover(&GroupError::WrongGeneration);
        }
    }

    pub fn act(&mut self, f: &mut Fixture, assigned_version: &mut u64, loses_answer: bool) {
        let next = mem::replace(&mut self.next, Next::Join);
        let outcome = if self.kind == Kind::Consumer {
            self.beat(f, next, loses_answer)
        } else {
            self.act_classic(f, next, assigned_version)
        };
        match outcome {
            Ok(next) => self.next = next,
            Err(error) => self.recover(&error),
        }
    }

    fn recover(&mut self, error: &GroupError) {
        self.next = Next::Join;
        match error {
            GroupError::Rebalancing | GroupError::NotStored(_) | GroupError::MemberIdRequired => return,
            GroupError::UnknownMember if self.kind != Kind::Consumer => self.member_id.clear(),
            GroupError::UnknownMember | GroupError::UnknownGroup | GroupError::IsClassic => {}
            GroupError::WrongGeneration | GroupError::FencedEpoch | GroupError::UnreleasedInstance => {}
            // A restart of the broker can bring back a static member's former id.
            GroupError::FencedInstance if self.kind != Kind::Consumer => self.member_id.clear(),
            unexpected => panic!("{}: {unexpected}", self.name),
        }
        (self.owned, self.epoch) = (Partitions::default(), JOINING);
    }

    fn beat(&mut self, f: &mut Fixture, next: Next, loses_answer: bool) -> Result<Next, GroupError> {
        let is_complete = mem::take(&mut self.has_resubscribed) || matches!(next, Next::Join);
        if let Next::Revoke(kept) = &next {
            self.owned = kept.clone();
        }
        let regex = self.topics.join("|");
        let standing = f.beat(Beat {
            epoch: self.epoch,
            instance_id: self.instance_id.as_deref(),
            rebalance_timeout: is_complete.then_some(REBALANCE),
            names: (is_complete && !self.uses_regex).then(|| self.topics.clone()),
            regex: (is_complete && self.uses_regex).then_some(&regex),
            assignor: self.assignor.filter(|_| is_complete),
            owned: (is_complete || matches!(next, Next::Revoke(_))).then(|| self.owned.clone()),
            ..joining(&self.member_id)
        })?;
        if loses_answer {
            return Ok(Next::Join);
        }
        self.epoch = standing.epoch;
        let Some(assigned) = standing.assigned else { return Ok(Next::Heartbeat) };
        self.owned = self.owned.iter().chain(assigned.iter()).collect();
        Ok(Next::Revoke(assigned))
    }

    fn act_classic(&mut self, f: &mut Fixture, next: Next, assigned_version: &mut u64) -> Result<Next, GroupError> {
        Ok(match next {
            Next::Join => Next::AwaitJoin(self.join(f)),
            Next::AwaitJoin(mut waiting) => match waiting.try_recv() {
                Ok(Ok(joined)) => {
                    self.is_leader = joined.leader == joined.member_id;
                    (self.member_id, self.epoch) = (joined.member_id.clone(), joined.generation);
                    Next::Sync(joined)
                }
                Ok(Err(refusal)) => {
                    self.member_id = refusal.member_id;
                    return Err(refusal.error);
                }
                Err(TryRecvError::Empty) => Next::AwaitJoin(waiting),
                Err(TryRecvError::Closed) => Next::Join,
            },
            Next::Sync(joined) => {
                let version = (self.is_leader && !joined.skip_assignment).then_some(f.broker.topics_version);
                Next::AwaitSync(f.sync(self.caller(), &lead(f, &joined)), version)
            }
            Next::AwaitSync(mut waiting, version) => match waiting.try_recv() {
                Ok(synced) => {
                    let named = assigned(&synced?);
                    *assigned_version = version.unwrap_or(*assigned_version);
                    let topics =
                        named.into_iter().filter_map(|(name, indexes)| Some((f.broker.topics.get(&name)?.id, indexes)));
                    let assigned = Partitions::of_topics(topics);
                    let must_revoke = !self.owned.without(&assigned).is_empty();
                    self.owned = self.owned.iter().chain(assigned.iter()).collect();
                    if must_revoke { Next::Revoke(assigned) } else { Next::Heartbeat }
                }
                Err(TryRecvError::Empty) => Next::AwaitSync(waiting, version),
                Err(TryRecvError::Closed) => Next::Join,
            },
            Next::Revoke(kept) => {
                self.owned = kept;
                Next::Join
            }
            Next::Heartbeat => {
                f.heartbeat(self.caller())?;
                let sees_new_topics = self.is_leader && *assigned_version != f.broker.topics_version;
                if self.has_resubscribed || sees_new_topics { Next::Join } else { Next::Heartbeat }
            }
        })
    }

    fn join(&mut self, f: &mut Fixture) -> Joining {
        self.has_resubscribed = false;
        if self.kind == Kind::Eager {
            self.owned = Partitions::default();
        }
        let name = |id| f.broker.topics.iter().find(|(_, topic)| topic.id == id).map(|(name, _)| name.clone());
        let owned = self.owned.by_topic().filter_map(|(id, indexes)| Some((name(id)?, indexes.collect()))).collect();
        f.join(Join {
            instance_id: self.instance_id.clone(),
            client_id: self.name.clone(),
            protocols: vec![protocol("range", &self.topics, &owned)],
            takes_id_first: true,
            ..classic_join(&self.member_id)
        })
    }
}

/// Deals partitions round, and holds back those that another member still owns (KIP-429).
fn lead<'a>(f: &Fixture, joined: &'a Joined) -> Vec<(&'a str, Named)> {
    let members = joined.members.iter().map(|(id, _, bytes)| (id.as_str(), Subscription::read(bytes).unwrap()));
    let members = members.sorted_by_key(|(id, _)| *id).collect_vec();
    let mut shares = BTreeMap::<&str, Named>::new();
    for (name, topic) in &f.broker.topics {
        let subscribers = members.iter().filter(|(_, subscription)| subscription.topics.contains(name));
        for (index, (id, _)) in (0..topic.partitions).zip(subscribers.cycle()) {
            let owns =
                |other: &Subscription| other.owned.iter().any(|(of, owned)| of == name && owned.contains(&index));
            if !members.iter().any(|(other, subscription)| other != id && owns(subscription)) {
                shares.entry(id).or_default().push((name.clone(), vec![index]));
            }
        }
    }
    shares.into_iter().collect()
}
