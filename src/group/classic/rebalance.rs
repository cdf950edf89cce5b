//! The joining phase of a rebalance, from its cause to the next generation.

use std::time::{Duration, Instant};

use super::{Classic, Member, Phase};
use crate::group::{Cause, Context, Departure, Event, GroupError};

/// Keeps a rebalance time-out of zero from firing without pause.
const MIN_WAIT: Duration = Duration::from_millis(100);

/// The first rebalance of an empty group waits `group.initial.rebalance.delay.ms` for more members,
/// and again for as long as they keep coming.
pub(super) struct Gathering {
    has_newcomer: bool,
    until: Instant,
}

impl Classic {
    /// Starts a rebalance, or moves on the one that is under way.
    pub(in crate::group) fn rebalance(&mut self, cx: &mut Context<'_>, cause: Cause, member_id: &str) {
        if self.phase != Phase::Joining {
            cx.host.observe(Event::RebalanceStarted { cause, member_id });
            self.rebalancing_since.get_or_insert(cx.now.instant);
            self.answer_syncs(cx, |_| Err(GroupError::Rebalancing));
            let mut wait = self.members.rebalance_timeout();
            if self.phase == Phase::Empty && !cx.config.initial_rebalance_delay.is_zero() {
                self.gathering = Some(Gathering { has_newcomer: false, until: cx.now.instant + wait });
                wait = cx.config.initial_rebalance_delay;
            }
            self.deadline = Some(cx.deadline_in(wait));
            self.enter(cx, Phase::Joining);
        }
        self.finish_joining_if_all_have(cx);
    }

    pub(super) fn note_newcomer(&mut self) {
        if let Some(gathering) = &mut self.gathering {
            gathering.has_newcomer = true;
        }
    }

    pub(super) fn finish_joining_if_all_have(&mut self, cx: &mut Context<'_>) {
        // An empty group does not wait for those who only hold an id: its first member can start at once.
        let awaits_newcomers = self.expects_members() && self.protocol.is_some();
        let all_have = self.members.joining() == self.members.len() && !awaits_newcomers;
        if self.phase == Phase::Joining && self.gathering.is_none() && all_have {
            self.finish_joining(cx);
        }
    }

    pub(super) fn time_is_up(&mut self, cx: &mut Context<'_>) {
        if self.phase != Phase::Joining {
            let laggard = self.remove_where(cx, Departure::RebalanceTimeout, |member| member.owes_sync);
            return self.after_departures(cx, Cause::Expiry, laggard);
        }
        match self.gathering.take() {
            Some(Gathering { has_newcomer: true, until }) if cx.now.instant < until => {
                self.gathering = Some(Gathering { has_newcomer: false, until });
                self.deadline = Some(until.min(cx.now.instant + cx.config.initial_rebalance_delay));
            }
            _ => self.finish_joining(cx),
        }
    }

    /// Starts the next generation with those who have joined, and with the static members who have not.
    fn finish_joining(&mut self, cx: &mut Context<'_>) {
        let is_absent = |member: &Member| member.joining.is_none() && member.instance_id.is_none();
        self.remove_where(cx, Departure::RebalanceTimeout, is_absent);
        let sitting = self.leader.as_deref().and_then(|leader| self.members.get(leader));
        let leader = sitting.into_iter().chain(self.members.iter()).find(|member| member.joining.is_some());
        if leader.is_none() && !self.members.is_empty() {
            // Only absent static members are left. One will come back, or they will expire.
            self.deadline = Some(cx.deadline_in(self.members.rebalance_timeout().max(MIN_WAIT)));
            return;
        }
        self.leader = leader.map(|leader| leader.id.clone());
        self.generation += 1;
        self.protocol = self.members.elect_protocol();
        if self.members.is_empty() {
            self.deadline = None;
            self.settle(cx, Phase::Empty);
            // Nobody waits for this. If it is lost, a restart finds the old members, and they expire.
            let _ = self.store(cx);
            return;
        }
        self.deadline = Some(cx.deadline_in(self.members.rebalance_timeout()));
        self.enter(cx, Phase::Syncing);
        for member in self.members.iter_mut() {
            member.owes_sync = true;
            member.renew_session(cx);
        }
        for joined in self.members.iter().map(|member| self.joined(&member.id)).collect::<Vec<_>>() {
            self.answer_join(joined);
        }
    }

    pub(super) fn settle(&mut self, cx: &mut Context<'_>, phase: Phase) {
        self.enter(cx, phase);
        if let Some(since) = self.rebalancing_since.take() {
            cx.host.observe(Event::RebalanceEnded { took: cx.now.instant - since });
        }
    }
}
