//! The classic group protocol: members join, one of them works out the assignment, and all fetch their share.

mod join;
mod members;
mod rebalance;
mod stored;
mod sync;

use std::collections::{BTreeSet, HashMap};
use std::time::Instant;

pub use join::{Join, JoinRefusal, JoinReply, Joined};
pub use members::{Member, Protocol};
pub use sync::{Sync, Synced};

use super::embedded::{Assignment, Subscription};
use super::{CONSUMER, Caller, Cause, Context, Departure, Event, GroupError, Owner};
use members::Members;
use rebalance::Gathering;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Phase {
    /// No members. A join leads to `Joining`.
    #[default]
    Empty,
    /// Waiting for every member to join again. When all have, or the time is up: `Syncing`, or `Empty` if none is left.
    Joining,
    /// Waiting for the leader's assignment, which leads to `Stable`. Any change of members leads back to `Joining`.
    Syncing,
    /// Every member has its share. Any change of members leads to `Joining`.
    Stable,
}

impl Phase {
    /// As Kafka calls it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Empty => "Empty",
            Self::Joining => "PreparingRebalance",
            Self::Syncing => "CompletingRebalance",
            Self::Stable => "Stable",
        }
    }
}

#[derive(Default)]
pub struct Classic {
    phase: Phase,
    phase_since_ms: i64,
    generation: i32,
    /// Empty until somebody joins.
    protocol_type: String,
    /// The one that this generation agreed on.
    protocol: Option<String>,
    leader: Option<String>,
    members: Members,
    /// Ids given to newcomers that have not yet joined with them, each with its deadline.
    expected: HashMap<String, Instant>,
    /// When the members that have not joined, or not synced, are given up on.
    deadline: Option<Instant>,
    gathering: Option<Gathering>,
    rebalancing_since: Option<Instant>,
}

impl Classic {
    /// A group whose members come from the `consumer` protocol. Its first tick starts a rebalance to find a leader.
    pub(super) fn leaderless(
        cx: &Context<'_>,
        generation: i32,
        members: Vec<Member>,
        rebalancing_since: Option<Instant>,
    ) -> Self {
        let mut group = Self { generation, protocol_type: CONSUMER.to_owned(), rebalancing_since, ..Self::default() };
        members.into_iter().for_each(|member| group.members.insert(member));
        group.protocol = group.members.elect_protocol();
        group.enter(cx, Phase::Stable);
        group
    }

    /// Gives this answer to the members that wait for one.
    pub(super) fn dissolve(self, error: &GroupError) {
        self.members.into_all().for_each(|member| member.dismiss(error));
    }

    pub(super) fn generation(&self) -> i32 {
        self.generation
    }

    pub fn phase(&self) -> Phase {
        self.phase
    }

    pub fn protocol_type(&self) -> &str {
        &self.protocol_type
    }

    pub fn protocol(&self) -> Option<&str> {
        self.protocol.as_deref()
    }

    pub fn members(&self) -> impl ExactSizeIterator<Item = &Member> {
        self.members.iter()
    }

    pub(super) fn exists(&self) -> bool {
        !self.protocol_type.is_empty() || self.expects_members()
    }

    pub(super) fn expects_members(&self) -> bool {
        !self.expected.is_empty()
    }

    pub(super) fn is_rebalancing(&self) -> bool {
        matches!(self.phase, Phase::Joining | Phase::Syncing)
    }

    pub(super) fn empty_since_ms(&self) -> Option<i64> {
        (self.phase == Phase::Empty).then_some(self.phase_since_ms)
    }

    pub(super) fn owners(&self) -> Vec<Owner> {
        // During a rebalance only the members know what they still hold.
        let is_readable = self.phase == Phase::Stable && self.protocol_type == CONSUMER;
        let owners = self.members.iter().map(|member| {
            let assignment = is_readable.then(|| Assignment::read(&member.assignment)).flatten();
            Owner {
                member_id: member.id.clone(),
                instance_id: member.instance_id.clone(),
                client_id: member.client_id.clone(),
                client_host: member.client_host.clone(),
                partitions: assignment.unwrap_or_default().partitions,
            }
        });
        owners.collect()
    }

    pub(super) fn subscribed_topics(&self) -> Option<BTreeSet<String>> {
        let mut topics = BTreeSet::new();
        for member in self.members.iter() {
            let protocol = member.protocols.first().filter(|_| self.protocol_type == CONSUMER)?;
            topics.extend(Subscription::read(&protocol.metadata)?.topics);
        }
        Some(topics)
    }

    pub(super) fn heartbeat(&mut self, cx: &mut Context<'_>, caller: Caller<'_>) -> Result<(), GroupError> {
        self.current_member(caller)?.renew_session(cx);
        if self.phase == Phase::Joining { Err(GroupError::Rebalancing) } else { Ok(()) }
    }

    pub(super) fn check_commit(
        &mut self,
        cx: &mut Context<'_>,
        caller: Caller<'_>,
        in_transaction: bool,
    ) -> Result<(), GroupError> {
        if caller.needs_no_member(self.phase == Phase::Empty, in_transaction) {
            return Ok(());
        }
        let phase = self.phase;
        let member = self.current_member(caller)?;
        match phase {
            _ if in_transaction => {}
            Phase::Syncing => return Err(GroupError::Rebalancing),
            _ => member.renew_session(cx),
        }
        Ok(())
    }

    pub(super) fn leave(
        &mut self,
        cx: &mut Context<'_>,
        leaving: &[(&str, Option<&str>)],
    ) -> Vec<Result<(), GroupError>> {
        let mut left = None;
        let results = leaving.iter().map(|&(member_id, instance_id)| {
            if self.expected.remove(member_id).is_some() {
                return Ok(());
            }
            // An administrator names a static member by its instance id alone.
            let by_instance =
                instance_id.filter(|_| member_id.is_empty()).and_then(|id| self.members.id_of_instance(id));
            let member_id = by_instance.unwrap_or(member_id).to_owned();
            self.members.identify(&member_id, instance_id)?;
            self.remove(cx, &member_id, Departure::Leave);
            left = Some(member_id);
            Ok(())
        });
        let results = results.collect();
        self.after_departures(cx, Cause::Leave, left);
        results
    }

    pub(super) fn expire(&mut self, cx: &mut Context<'_>, member_id: &str) -> Result<(), GroupError> {
        self.members.identify(member_id, None)?;
        self.remove(cx, member_id, Departure::Forced);
        self.rebalance(cx, Cause::Expiry, member_id);
        Ok(())
    }

    pub(super) fn tick(&mut self, cx: &mut Context<'_>) {
        let now = cx.now.instant;
        self.expected.retain(|_, deadline| *deadline > now);
        self.members.iter_mut().for_each(|member| member.resume_session(now));
        let is_due = |member: &Member| member.session_deadline().is_some_and(|deadline| deadline <= now);
        let expired = self.remove_where(cx, Departure::SessionTimeout, is_due);
        self.after_departures(cx, Cause::Expiry, expired);
        if self.phase == Phase::Stable && self.leader.is_none() {
            self.rebalance(cx, Cause::Migration, "");
        }
        if self.deadline.take_if(|deadline| *deadline <= now).is_some() {
            self.time_is_up(cx);
        }
        let sessions = self.members.iter().filter_map(Member::session_deadline);
        if let Some(next) = sessions.chain(self.expected.values().copied()).chain(self.deadline).min() {
            cx.deadline(next);
        }
    }

    fn current_member(&mut self, caller: Caller<'_>) -> Result<&mut Member, GroupError> {
        let member = self.members.identify(caller.member_id, caller.instance_id)?;
        if caller.generation == self.generation { Ok(member) } else { Err(GroupError::WrongGeneration) }
    }

    fn remove(&mut self, cx: &mut Context<'_>, member_id: &str, reason: Departure) {
        if let Some(member) = self.members.remove(member_id) {
            cx.host.observe(Event::Left { member_id, reason });
            member.dismiss(&GroupError::UnknownMember);
        }
        self.leader.take_if(|leader| leader == member_id);
    }

    /// Returns the id of one of those removed.
    fn remove_where(
        &mut self,
        cx: &mut Context<'_>,
        reason: Departure,
        is_doomed: impl Fn(&Member) -> bool,
    ) -> Option<String> {
        let mut doomed: Vec<_> =
            self.members.iter().filter(|member| is_doomed(member)).map(|member| member.id.clone()).collect();
        doomed.iter().for_each(|member_id| self.remove(cx, member_id, reason));
        doomed.pop()
    }

    fn after_departures(&mut self, cx: &mut Context<'_>, cause: Cause, departed: Option<String>) {
        match departed {
            Some(member_id) => self.rebalance(cx, cause, &member_id),
            None => self.finish_joining_if_all_have(cx),
        }
    }

    fn enter(&mut self, cx: &Context<'_>, phase: Phase) {
        (self.phase, self.phase_since_ms) = (phase, cx.now.unix_ms);
    }
}
