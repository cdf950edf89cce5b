//! What has happened to a group lately: who came and went, why it rebalanced, and which partitions moved.
//!
//! Moves are found by comparing the owners at the end of a rebalance with those at the end of the one before.
//! That is one pass over the group, which the rebalance has made anyway.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use foldhash::HashMap;
use itertools::Itertools;
use serde::Serialize;
use utoipa::ToSchema;

use super::lengths::id_prefix;
use super::{Cause, Departure, Event, Group, Owner};
use crate::limits::{TIMELINE_EVENTS, TIMELINE_MOVES};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, ToSchema)]
pub struct TimelineEvent {
    /// By the namespace's clock.
    pub unix_ms: i64,
    #[serde(flatten)]
    pub what: Happening,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, ToSchema)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Happening {
    Joined {
        member: String,
        client_id: String,
    },
    Left {
        member: String,
        reason: Departure,
    },
    RebalanceStarted {
        cause: Cause,
        /// The member through which it began, if any.
        member: Option<String>,
    },
    RebalanceEnded {
        /// On the `consumer` protocol, the group's epoch.
        generation: i32,
        members: usize,
        took_ms: u64,
        /// How many partitions changed hands.
        moved: usize,
        /// They may be cut short, if there are very many.
        moves: Vec<Move>,
    },
}

/// Partitions that went from one member to another. Null is nobody.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, ToSchema)]
pub struct Move {
    pub topic: String,
    pub partitions: Vec<i32>,
    pub from: Option<String>,
    pub to: Option<String>,
}

#[derive(Default)]
pub struct Timeline {
    /// Oldest first.
    events: VecDeque<TimelineEvent>,
    /// The partitions that their moves list.
    listed: usize,
    /// As of the end of the last rebalance.
    owners: Vec<Owner>,
    /// The time and the length of a rebalance that has just ended.
    ended: Option<(i64, Duration)>,
}

impl Timeline {
    /// For a group that has been restored.
    pub fn starting_from(group: &Group) -> Self {
        Self { owners: group.owners(), ..Self::default() }
    }

    pub fn events(&self) -> Vec<TimelineEvent> {
        self.events.iter().cloned().collect()
    }

    /// [`Timeline::complete`] must follow, once the group can be looked at again.
    pub fn note(&mut self, unix_ms: i64, event: Event<'_>) {
        let what = match event {
            Event::Joined { member_id, client_id } => {
                Happening::Joined { member: member_id.to_owned(), client_id: id_prefix(client_id).to_owned() }
            }
            Event::Left { member_id, reason } => Happening::Left { member: member_id.to_owned(), reason },
            Event::RebalanceStarted { cause, member_id } => {
                Happening::RebalanceStarted { cause, member: (!member_id.is_empty()).then(|| member_id.to_owned()) }
            }
            Event::RebalanceEnded { took } => return self.ended = Some((unix_ms, took)),
        };
        self.push(unix_ms, what);
    }

    pub fn complete(&mut self, group: &Group) {
        let Some((unix_ms, took)) = self.ended.take() else { return };
        let owners = group.owners();
        let (moved, moves) = compare(&self.owners, &owners);
        let (generation, members, took_ms) = (group.generation(), owners.len(), took.as_millis() as u64);
        self.owners = owners;
        self.push(unix_ms, Happening::RebalanceEnded { generation, members, took_ms, moved, moves });
    }

    fn push(&mut self, unix_ms: i64, what: Happening) {
        self.listed += what.listed();
        while (self.events.len() >= TIMELINE_EVENTS || self.listed > TIMELINE_MOVES)
            && let Some(oldest) = self.events.pop_front()
        {
            self.listed -= oldest.what.listed();
        }
        self.events.push_back(TimelineEvent { unix_ms, what });
    }
}

impl Happening {
    fn listed(&self) -> usize {
        let Self::RebalanceEnded { moves, .. } = self else { return 0 };
        moves.iter().map(|moved| moved.partitions.len()).sum()
    }
}

/// How many partitions have another owner, and as many of them as a timeline may list.
fn compare(before: &[Owner], after: &[Owner]) -> (usize, Vec<Move>) {
    let mut changes = HashMap::<_, [Option<&Owner>; 2]>::default();
    for (side, (these, others)) in [(before, after), (after, before)].into_iter().enumerate() {
        let others: HashMap<_, _> = others.iter().map(|owner| (identity(owner), &owner.partitions)).collect();
        for owner in these.iter().filter(|owner| others.get(&identity(owner)) != Some(&&owner.partitions)) {
            for (topic, partitions) in &owner.partitions {
                partitions
                    .iter()
                    .for_each(|&partition| changes.entry((topic, partition)).or_default()[side] = Some(owner));
            }
        }
    }
    changes.retain(|_, [from, to]| from.map(identity) != to.map(identity));
    let mut moves = BTreeMap::<_, Vec<i32>>::new();
    for (&(topic, partition), owners) in changes.iter().k_smallest_by_key(TIMELINE_MOVES, |(place, _)| **place) {
        moves.entry((topic, owners.map(|owner| owner.map(|owner| &owner.member_id)))).or_default().push(partition);
    }
    let moves = moves.into_iter().map(|((topic, [from, to]), partitions)| Move {
        topic: topic.clone(),
        partitions,
        from: from.cloned(),
        to: to.cloned(),
    });
    (changes.len(), moves.collect())
}

/// A static member stays the same one when it restarts.
fn identity(owner: &Owner) -> (bool, &str) {
    (owner.instance_id.is_some(), owner.instance_id.as_ref().unwrap_or(&owner.member_id))
}
