//! Members whose group a reset has deleted. Each owns nothing any more, but reads on until it finds out.
//!
//! Told at once that it is unknown, it would drop its partitions without a commit, and read again what it has read
//! since the reset. So it is first asked to give them up in the usual way, and may commit while it does.

use super::consumer::{Beat, Partitions, Standing};
use super::{Context, Group, GroupError, NewCommit};

impl Context<'_> {
    /// For a member of a group that is not there, or not on its protocol. Clients give up on Kafka's answers to
    /// that, so after a reset they are told to join again.
    pub(super) fn no_such_group(&self, usual: GroupError) -> GroupError {
        if self.host.reset_epoch() > 0 { GroupError::UnknownMember } else { usual }
    }

    pub(super) fn is_stranded(&self, member_id: &str, refusal: &GroupError) -> bool {
        *refusal == GroupError::UnknownMember && self.host.is_stranded(member_id)
    }

    /// An empty assignment, until the member has confirmed it.
    pub(super) fn wind_down(&self, beat: &Beat<'_>, refusal: GroupError) -> Result<Standing, GroupError> {
        let has_let_go = beat.epoch <= 0 || beat.owned.as_ref().is_some_and(Partitions::is_empty);
        if has_let_go || !self.is_stranded(beat.member_id, &refusal) {
            return Err(refusal);
        }
        let heartbeat_interval = self.host.settings().heartbeat_interval;
        Ok(Standing { epoch: beat.epoch, heartbeat_interval, assigned: Some(Partitions::default()) })
    }
}

impl Group {
    /// Only a leader epoch shows that an offset is from after the reset. Nor may it undo a successor's progress.
    pub(super) fn is_progress_since_reset(&self, cx: &Context<'_>, new: &NewCommit<'_>) -> bool {
        let is_further = self.offsets.get(new.topic, new.partition).is_none_or(|old| old.offset < new.commit.offset);
        new.commit.leader_epoch >= cx.host.reset_epoch() && is_further
    }
}
