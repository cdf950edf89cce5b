//! Classic members in a `consumer` group. They never wait for each other: each joins and syncs by itself, its
//! generation is its epoch, and a heartbeat tells it to join again when it has a step to take.

use bytes::Bytes;
use itertools::Itertools;

use super::members::MemberId;
use super::{ClassicProfile, Consumer, Partitions, Profile, Progress, Subscription};
use crate::group::{
    CONSUMER, Caller, Cause, Context, Departure, GroupError, Join, JoinRefusal, Joined, Named, Sync, Synced, embedded,
};

impl Consumer {
    pub(in crate::group) fn join(&mut self, cx: &mut Context<'_>, join: Join) -> Result<Joined, JoinRefusal> {
        let is_newcomer = join.member_id.is_empty();
        let member_id = if is_newcomer { join.new_member_id() } else { join.member_id.clone() };
        self.join_as(cx, &member_id, &join).map_err(|error| {
            let member_id = if error == GroupError::MemberIdRequired { member_id } else { join.member_id };
            JoinRefusal { error, member_id }
        })
    }

    fn join_as(&mut self, cx: &mut Context<'_>, member_id: &str, join: &Join) -> Result<Joined, GroupError> {
        let (instance_id, is_newcomer) = (join.instance_id.as_deref(), join.member_id.is_empty());
        join.check_session_timeout(cx)?;
        let fits = join.protocol_type == CONSUMER
            && join.protocols.iter().any(|protocol| self.members.all_classic_offer(&protocol.name));
        let subscription = fits.then(|| embedded::Subscription::read(&join.protocols[0].metadata)).flatten();
        let subscription = subscription.ok_or(GroupError::InconsistentProtocol)?;
        if is_newcomer && join.needs_id_first() {
            self.check_room(cx)?;
            return Err(GroupError::MemberIdRequired);
        }
        if !is_newcomer && instance_id.is_some() {
            self.members.identify(member_id, instance_id)?;
        }
        let owned = partitions_of(cx, &subscription.owned);
        let id = self.change(cx, |draft| {
            let id = draft.admit(member_id, instance_id)?;
            draft.set_profile(
                &id,
                Profile {
                    instance_id: join.instance_id.clone(),
                    rack_id: subscription.rack_id,
                    client_id: join.client_id.clone(),
                    client_host: join.client_host.clone(),
                    subscription: Subscription::new(subscription.topics, None),
                    rebalance_timeout: join.rebalance_timeout,
                    assignor: None,
                    classic: Some(ClassicProfile {
                        session_timeout: join.session_timeout,
                        protocols: join.protocols.clone(),
                    }),
                },
            )?;
            if draft.refresh_topics(None)? {
                draft.raise_epoch(Cause::Topics, &id)?;
            }
            draft.assign()?;
            draft.reconcile(&id, Some(&owned))?;
            Ok(id)
        })?;
        let member = &mut self.members[&id];
        member.renew_session(cx, join.session_timeout);
        member.deadline = None;
        member.start_deadline(cx);
        Ok(Joined {
            member_id: member_id.to_owned(),
            generation: member.holding.epoch,
            protocol_type: CONSUMER.to_owned(),
            protocol: Some(join.protocols[0].name.clone()),
            leader: String::new(),
            skip_assignment: false,
            members: Vec::new(),
        })
    }

    pub(in crate::group) fn sync(&mut self, cx: &mut Context<'_>, sync: &Sync<'_>) -> Result<Synced, GroupError> {
        let (id, classic) = self.current_classic(sync.caller)?;
        let (protocol, session_timeout) = (classic.protocols[0].name.clone(), classic.session_timeout);
        if !sync.agrees_with(CONSUMER, Some(&protocol)) {
            return Err(GroupError::InconsistentProtocol);
        }
        let holding = &self.members[&id].holding;
        // One that is revoking needs this answer to learn what it must give up.
        if holding.epoch < self.epoch && holding.progress != Progress::Revoking {
            return Err(GroupError::Rebalancing);
        }
        let assignment = classic.assignment(&self.namer()(&holding.assigned))?;
        let member = &mut self.members[&id];
        member.renew_session(cx, session_timeout);
        member.deadline = None;
        Ok(Synced { protocol_type: CONSUMER.to_owned(), protocol: Some(protocol), assignment })
    }

    pub(in crate::group) fn heartbeat(&mut self, cx: &mut Context<'_>, caller: Caller<'_>) -> Result<(), GroupError> {
        let (id, &ClassicProfile { session_timeout, .. }) = self.current_classic(caller)?;
        let must_rejoin = self.is_behind(&self.members[&id]);
        let member = &mut self.members[&id];
        member.renew_session(cx, session_timeout);
        if must_rejoin {
            member.start_deadline(cx);
            return Err(GroupError::Rebalancing);
        }
        Ok(())
    }

    /// Administrators remove members of either protocol with this request.
    pub(in crate::group) fn leave(
        &mut self,
        cx: &mut Context<'_>,
        leaving: &[(&str, Option<&str>)],
    ) -> Vec<Result<(), GroupError>> {
        let find = |&(member_id, instance_id): &(&str, Option<&str>)| match instance_id {
            Some(instance_id) if member_id.is_empty() => {
                self.members.id_of_instance(instance_id).cloned().ok_or(GroupError::UnknownMember)
            }
            _ => self.members.identify(member_id, instance_id),
        };
        let found: Vec<_> = leaving.iter().map(find).collect();
        let removed =
            self.remove(cx, &found.iter().flatten().unique().map(|id| (id.clone(), Departure::Leave)).collect_vec());
        found.into_iter().map(|id| id.and(removed.clone())).collect()
    }

    fn current_classic(&self, caller: Caller<'_>) -> Result<(MemberId, &ClassicProfile), GroupError> {
        let id = self.members.identify(caller.member_id, caller.instance_id)?;
        let classic = self.members[&id].profile.classic.as_ref().ok_or(GroupError::UnknownMember)?;
        self.check_epoch(&id, caller.generation).map(|()| (id, classic))
    }
}

impl ClassicProfile {
    /// Partitions as this member can read them.
    pub(super) fn assignment(&self, partitions: &Named) -> Result<Bytes, GroupError> {
        let version = embedded::Subscription::read(&self.protocols[0].metadata).unwrap_or_default().version;
        Ok(embedded::Assignment::write(partitions, version)?)
    }
}

/// Those of the named partitions that exist.
pub(super) fn partitions_of(cx: &Context<'_>, named: &Named) -> Partitions {
    Partitions::of_topics(named.iter().filter_map(|(name, indexes)| {
        let topic = cx.host.topic(name)?;
        Some((topic.id, indexes.iter().copied().filter(move |index| (0..topic.partitions).contains(index))))
    }))
}
