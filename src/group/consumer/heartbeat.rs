//! ConsumerGroupHeartbeat, with which a member joins, stays, follows its target and leaves.

use std::sync::Arc;
use std::time::Duration;

use super::draft::Draft;
use super::members::MemberId;
use super::{AWAY, Assignor, Consumer, Holding, JOINING, LEAVING, Partitions, Profile, Subscription, Update};
use crate::group::{Cause, Context, Departure, GroupError};
use crate::pattern::Pattern;

/// From this size on a newcomer leaves the assignment to the next heartbeat, so that a crowd of them costs one
/// assignment (compare KIP-1263). Its partitions have to wait for their owners' heartbeats in any case.
const BATCHED_JOINS_FROM: usize = 16;

/// A field that is `None` has not changed since the member's last heartbeat.
pub struct Beat<'a> {
    pub member_id: &'a str,
    pub epoch: i32,
    pub instance_id: Option<&'a str>,
    pub rack_id: Option<&'a str>,
    pub client_id: &'a str,
    pub client_host: &'a str,
    pub rebalance_timeout: Option<Duration>,
    pub names: Option<Vec<String>>,
    /// An empty one ends the subscription by regular expression.
    pub regex: Option<&'a str>,
    pub assignor: Option<Assignor>,
    pub owned: Option<Partitions>,
    pub may_describe: &'a dyn Fn(&str) -> bool,
}

/// The answer to a heartbeat.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Standing {
    pub epoch: i32,
    pub heartbeat_interval: Duration,
    /// `None` if the member has been told already.
    pub assigned: Option<Partitions>,
}

impl Beat<'_> {
    /// Members repeat everything after an error, since they may have missed an answer.
    fn is_complete(&self) -> bool {
        let subscribes = self.names.is_some() || self.regex.is_some();
        self.epoch == JOINING || (subscribes && self.rebalance_timeout.is_some() && self.owned.is_some())
    }

    /// The member's profile after this heartbeat, or `None` if the heartbeat has nothing to add to it.
    fn update(&self, old: &Profile) -> Result<Option<Profile>, GroupError> {
        let adds = |new: Option<&str>, old: &Option<String>| new.is_some() && new != old.as_deref();
        let is_silent = !adds(self.instance_id, &old.instance_id)
            && !adds(self.rack_id, &old.rack_id)
            && (self.client_id, self.client_host) == (&old.client_id, &old.client_host)
            && (&self.names, self.regex, self.rebalance_timeout, self.assignor) == (&None, None, None, None)
            && old.classic.is_none();
        if is_silent {
            return Ok(None);
        }
        let latest = |new: Option<&str>, old: &Option<String>| new.or(old.as_deref()).map(str::to_owned);
        let regex = latest(self.regex, &old.subscription.regex).filter(|regex| !regex.is_empty());
        if let Some(new) = regex.as_ref().filter(|_| regex != old.subscription.regex) {
            Pattern::new(new)?;
        }
        let names = self.names.as_ref().unwrap_or(&old.subscription.names).clone();
        Ok(Some(Profile {
            instance_id: latest(self.instance_id, &old.instance_id),
            rack_id: latest(self.rack_id, &old.rack_id),
            client_id: self.client_id.to_owned(),
            client_host: self.client_host.to_owned(),
            subscription: Subscription::new(names, regex),
            rebalance_timeout: self.rebalance_timeout.unwrap_or(old.rebalance_timeout),
            assignor: self.assignor.or(old.assignor),
            classic: None,
        }))
    }
}

impl Subscription {
    pub(super) fn new(mut names: Vec<String>, regex: Option<String>) -> Arc<Self> {
        names.sort_unstable();
        names.dedup();
        Arc::new(Self { names, regex })
    }
}

impl Consumer {
    pub(in crate::group) fn beat(&mut self, cx: &mut Context<'_>, beat: &Beat<'_>) -> Result<Standing, GroupError> {
        if beat.epoch == LEAVING || beat.epoch == AWAY {
            return self.depart(cx, beat).map(|()| Standing { epoch: beat.epoch, ..Standing::default() });
        }
        self.stay(cx, beat, |_| Ok(()))
    }

    /// `prepare` makes the updates that must be stored together with those of the heartbeat.
    pub(super) fn stay(
        &mut self,
        cx: &mut Context<'_>,
        beat: &Beat<'_>,
        prepare: impl FnOnce(&mut Draft<'_, '_>) -> Result<(), GroupError>,
    ) -> Result<Standing, GroupError> {
        let (id, is_news) = self.change(cx, |draft| {
            prepare(draft)?;
            let id = draft.find_or_admit(beat)?;
            // Kafka matches in the background, so the answer to a first regular expression has none of its topics.
            let brings_regex = beat.regex.is_some_and(|regex| !regex.is_empty())
                && draft.group.members[&id].profile.subscription.regex.is_none();
            if let Some(profile) = beat.update(&draft.group.members[&id].profile)? {
                draft.set_profile(&id, profile)?;
            }
            if draft.refresh_topics((!brings_regex).then_some(beat.may_describe))? {
                draft.raise_epoch(Cause::Topics, &id)?;
            }
            let is_in_crowd = draft.group.members.len() >= BATCHED_JOINS_FROM && draft.group.assignment_epoch > 0;
            if beat.epoch != JOINING || !is_in_crowd {
                draft.assign()?;
            }
            let is_news = draft.reconcile(&id, beat.owned.as_ref())?;
            Ok((id, is_news))
        })?;
        let (member, settings) = (&mut self.members[&id], cx.host.settings());
        member.renew_session(cx, settings.session_timeout);
        // Each revocation gets the whole of the rebalance time-out.
        if is_news || member.holding.revoking.is_empty() {
            member.deadline = None;
        }
        if !member.holding.revoking.is_empty() {
            member.start_deadline(cx);
        }
        Ok(Standing {
            epoch: member.holding.epoch,
            heartbeat_interval: settings.heartbeat_interval,
            assigned: (is_news || beat.is_complete()).then(|| member.holding.assigned.clone()),
        })
    }

    fn depart(&mut self, cx: &mut Context<'_>, beat: &Beat<'_>) -> Result<(), GroupError> {
        let id = self.members.identify(beat.member_id, beat.instance_id)?;
        if beat.epoch == LEAVING {
            return self.remove(cx, &[(id, Departure::Leave)]);
        }
        let holding = Holding { epoch: AWAY, revoking: Partitions::default(), ..self.members[&id].holding.clone() };
        self.change(cx, |draft| Ok(draft.push(Update::Holding(id.clone(), Some(holding)))?))?;
        self.members[&id].deadline = None;
        Ok(())
    }
}

impl Draft<'_, '_> {
    fn find_or_admit(&mut self, beat: &Beat<'_>) -> Result<MemberId, GroupError> {
        let members = &self.group.members;
        if beat.epoch == JOINING {
            let holder = beat.instance_id.and_then(|instance_id| members.id_of_instance(instance_id));
            // A classic member has no way to say that it is away.
            let is_in_use =
                |holder: &MemberId| members[holder].holding.epoch != AWAY && members[holder].profile.classic.is_none();
            if holder.is_some_and(|holder| **holder != *beat.member_id && is_in_use(holder)) {
                return Err(GroupError::UnreleasedInstance);
            }
            return self.admit(beat.member_id, beat.instance_id);
        }
        let id = members.identify(beat.member_id, beat.instance_id)?;
        let Holding { epoch, previous_epoch, assigned, .. } = &members[&id].holding;
        // It may have missed the answer that raised its epoch.
        let is_forgiven = || {
            beat.epoch < *epoch
                && beat.epoch == *previous_epoch
                && beat.owned.as_ref().is_some_and(|owned| owned.without(assigned).is_empty())
        };
        if beat.epoch == *epoch || is_forgiven() { Ok(id) } else { Err(GroupError::FencedEpoch) }
    }

    /// Adds a member unless it is one. A static member takes the place of its predecessor, with no rebalance.
    pub fn admit(&mut self, member_id: &str, instance_id: Option<&str>) -> Result<MemberId, GroupError> {
        let (id, members) = (MemberId::from(member_id), &self.group.members);
        let is_member = members.get(&id).is_some();
        match instance_id.and_then(|instance_id| members.id_of_instance(instance_id)).cloned() {
            Some(holder) if holder == id => {}
            Some(_) if is_member => return Err(GroupError::FencedInstance),
            Some(holder) => {
                let old = &members[&holder];
                let holding = Holding { epoch: JOINING, previous_epoch: JOINING, ..old.holding.clone() };
                let heir = Update::arrival(&id, old.profile.clone(), old.target.clone(), holding);
                self.remove(&holder, Departure::Replaced)?;
                heir.into_iter().try_for_each(|update| self.push(update))?;
            }
            None if is_member => {}
            None => {
                self.group.check_room(self.cx)?;
                self.add_blank(&id);
                self.raise_epoch(Cause::Join, &id)?;
            }
        }
        self.newcomer = (!is_member).then(|| id.clone());
        Ok(id)
    }

    pub fn set_profile(&mut self, id: &MemberId, profile: Profile) -> Result<(), GroupError> {
        let (old, assignor) = (&self.group.members[id].profile, self.group.assignor());
        if *old != profile {
            let has_resubscribed = old.subscription != profile.subscription;
            self.push(Update::Profile(id.clone(), Some(Box::new(profile))))?;
            if has_resubscribed || self.group.assignor() != assignor {
                self.raise_epoch(Cause::Rejoin, id)?;
            }
        }
        Ok(())
    }
}
