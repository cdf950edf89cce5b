//! The `consumer` group protocol (KIP-848): the broker assigns, and each member moves to its target by itself.
//!
//! A change of members, subscriptions or topics raises the group's epoch. The next heartbeat works out a target
//! for every member, which raises the assignment epoch. A member reaches that epoch once it has revoked what is
//! not in its target, and gets a partition only when no other member holds it.
//!
//! All that lasts changes through an [`Update`], in a [`Draft`](draft::Draft) or when the log is replayed.

mod assignor;
mod classic_members;
mod draft;
mod heartbeat;
mod member;
mod members;
mod migration;
mod partitions;
mod stored;
mod topics;

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::time::Instant;

pub use assignor::Assignor;
pub use heartbeat::{Beat, Standing};
pub use member::{AWAY, ClassicProfile, Holding, JOINING, LEAVING, Member, Profile, Subscription};
pub use partitions::{Partition, Partitions};
pub use stored::Update;
pub use topics::TopicShape;

use super::{Caller, Cause, Context, Departure, GroupError, Owner};
use member::Progress;
use members::{MemberId, Members};
use topics::{Freshness, Matches, Topics};

#[derive(Default)]
pub struct Consumer {
    epoch: i32,
    assignment_epoch: i32,
    members: Members,
    /// The subscribed topics that exist, as of the group's epoch.
    topics: Topics,
    /// By regular expression.
    matches: BTreeMap<String, Matches>,
    freshness: Freshness,
    rebalancing_since: Option<Instant>,
}

impl Consumer {
    pub fn epoch(&self) -> i32 {
        self.epoch
    }

    pub fn assignment_epoch(&self) -> i32 {
        self.assignment_epoch
    }

    pub fn assignor(&self) -> Assignor {
        self.members.assignor()
    }

    pub fn members(&self) -> impl ExactSizeIterator<Item = (&str, &Member)> {
        self.members.iter().map(|(id, member)| (&**id, member))
    }

    /// As Kafka calls it.
    pub fn state(&self) -> &'static str {
        if self.members.is_empty() {
            "Empty"
        } else if self.needs_assignment() {
            "Assigning"
        } else if self.is_settled() {
            "Stable"
        } else {
            "Reconciling"
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    pub(super) fn subscribed_topics(&self) -> BTreeSet<String> {
        self.subscribed_names().cloned().collect()
    }

    /// A member owns a partition until it has confirmed the revocation.
    pub(super) fn owners(&self) -> Vec<Owner> {
        let name = self.namer();
        let owners = self.members().map(|(id, Member { profile, holding, .. })| Owner {
            member_id: id.to_owned(),
            instance_id: profile.instance_id.clone(),
            client_id: profile.client_id.clone(),
            client_host: profile.client_host.clone(),
            partitions: name(&holding.held().collect()),
        });
        owners.collect()
    }

    pub(super) fn check_commit(&self, caller: Caller<'_>, in_transaction: bool) -> Result<(), GroupError> {
        if caller.needs_no_member(self.is_empty(), in_transaction) {
            return Ok(());
        }
        let member = self.members.get(caller.member_id).ok_or(GroupError::UnknownMember)?;
        if member.profile.classic.is_none() && !caller.knows_epochs {
            return Err(GroupError::EpochRequired);
        }
        self.check_epoch(caller.member_id, caller.generation)
    }

    pub(super) fn check_epoch(&self, member_id: &str, epoch: i32) -> Result<(), GroupError> {
        match self.members.get(member_id).ok_or(GroupError::UnknownMember)? {
            member if member.holding.epoch == epoch => Ok(()),
            member if member.profile.classic.is_some() => Err(GroupError::WrongGeneration),
            _ => Err(GroupError::StaleEpoch),
        }
    }

    pub(super) fn tick(&mut self, cx: &mut Context<'_>) {
        let due = self.members.iter().filter_map(|(id, member)| Some((id.clone(), member.overdue(cx.now.instant)?)));
        let expired: Vec<_> = due.collect();
        // If this cannot be stored the members come back without deadlines, and get new ones below.
        let _ = self.remove(cx, &expired);
        let session_timeout = cx.host.settings().session_timeout;
        for member in self.members.iter_mut() {
            if member.session_ends.is_none() {
                member.renew_session(cx, session_timeout);
                if !member.holding.revoking.is_empty() {
                    member.start_deadline(cx);
                }
            }
        }
        if let Some(next) = self.members.iter().filter_map(|(_, member)| member.expires()).min() {
            cx.deadline(next);
        }
    }

    /// Members move to a new epoch. As the assignors are sticky, they keep their partitions.
    pub(super) fn force_rebalance(&mut self, cx: &mut Context<'_>) -> Result<(), GroupError> {
        self.change(cx, |draft| Ok(draft.raise_epoch(Cause::Forced, &MemberId::default())?))
    }

    pub(super) fn expire(&mut self, cx: &mut Context<'_>, member_id: &str) -> Result<(), GroupError> {
        self.remove(cx, &[(self.members.identify(member_id, None)?, Departure::Forced)])
    }

    /// Returns the update that undoes this one.
    pub(super) fn apply(&mut self, update: Update) -> Update {
        fn swap<T: Default>(place: &mut T, value: Option<T>) -> Option<T> {
            Some(mem::replace(place, value.unwrap_or_default()))
        }
        match update {
            Update::Epoch(epoch) => Update::Epoch(swap(&mut self.epoch, epoch)),
            Update::AssignmentEpoch(epoch) => Update::AssignmentEpoch(swap(&mut self.assignment_epoch, epoch)),
            Update::Topics(topics) => Update::Topics(swap(&mut self.topics, topics)),
            Update::Matches(regex, matches) => {
                let old = match matches {
                    Some(matches) => self.matches.insert(regex.clone(), matches),
                    None => self.matches.remove(&regex),
                };
                Update::Matches(regex, old)
            }
            Update::Profile(id, profile) => {
                Update::Profile(id.clone(), self.members.set_profile(&id, profile.map(|boxed| *boxed)).map(Box::new))
            }
            Update::Target(id, target) => Update::Target(id.clone(), self.members.set_target(&id, target)),
            Update::Holding(id, holding) => Update::Holding(id.clone(), self.members.set_holding(&id, holding)),
        }
    }

    fn remove(&mut self, cx: &mut Context<'_>, leaving: &[(MemberId, Departure)]) -> Result<(), GroupError> {
        let Some((first, reason)) = leaving.first() else { return Ok(()) };
        self.change(cx, |draft| {
            leaving.iter().try_for_each(|(id, reason)| draft.remove(id, *reason))?;
            draft.refresh_topics(None)?;
            Ok(draft.raise_epoch(reason.cause(), first)?)
        })
    }

    fn check_room(&self, cx: &Context<'_>) -> Result<(), GroupError> {
        if self.members.len() < cx.config.max_consumer_group_size { Ok(()) } else { Err(GroupError::Full) }
    }

    fn needs_assignment(&self) -> bool {
        self.epoch > self.assignment_epoch
    }

    fn is_settled(&self) -> bool {
        self.members.all_settled_in(self.epoch)
    }

    /// Whether a member has more to do, without waiting for others.
    fn is_behind(&self, member: &Member) -> bool {
        let Holding { epoch, progress, assigned, .. } = &member.holding;
        let is_ready = |partition| assigned.contains(partition) || !self.members.is_held(partition);
        *epoch < self.epoch
            || *progress == Progress::Revoking
            || (*progress == Progress::Waiting && member.target.iter().all(is_ready))
    }
}
