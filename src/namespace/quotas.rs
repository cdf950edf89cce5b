//! The tier's limits on how many there may be of something, and its switches.

use prometheus::IntGauge;

use super::Namespace;
use crate::capacity::{Limit, Refusal};
use crate::config::Allowance;
use crate::record::Codec;

pub struct Counted(IntGauge);

impl Drop for Counted {
    fn drop(&mut self) {
        self.0.dec();
    }
}

impl Namespace {
    /// What a limit allows with the present units, unless it is lifted.
    pub fn quota(&self, limit: Limit) -> Option<u64> {
        match self.plan.allowance(limit) {
            each @ Allowance::PerUnit(_) => each.at(self.with_gate(|gate, _| gate.units())?),
            whole => whole.at(1),
        }
    }

    /// Refuses to have so many of something, if the tier does. A refusal is counted and logged.
    pub fn check_quota(&self, limit: Limit, wanted: usize) -> Result<(), Refusal> {
        match self.quota(limit) {
            Some(most) if wanted as u64 > most => Err(self.refuse(limit)),
            _ => Ok(()),
        }
    }

    /// Refuses what needs a switch that is off.
    pub fn require(&self, switch: Limit) -> Result<(), Refusal> {
        if self.plan.allows(switch) { Ok(()) } else { Err(self.refuse(switch)) }
    }

    /// Refuses a batch that is compressed in a way that the tier does not take.
    pub fn check_codec(&self, codec: Codec) -> Result<(), Refusal> {
        let is_taken = self.plan.amount(Limit::Codecs).is_none_or(|codecs| codecs >> codec as u64 & 1 == 1);
        if is_taken { Ok(()) } else { Err(self.refuse(Limit::Codecs)) }
    }

    /// For a request that makes the Kafka group exist if it does not.
    pub fn check_group(&self, id: &str) -> Result<(), Refusal> {
        if [Limit::GroupIdLength, Limit::KafkaGroups].iter().all(|&limit| self.plan.allows(limit))
            || self.groups.by_id.contains_key(id)
        {
            return Ok(());
        }
        self.check_quota(Limit::GroupIdLength, id.chars().count())?;
        self.check_quota(Limit::KafkaGroups, self.groups.by_id.len() + 1)
    }

    /// Whatever the tier.
    pub fn has_room_for_group(&self, id: &str) -> bool {
        self.groups.by_id.contains_key(id) || self.groups.by_id.len() < crate::limits::GROUPS
    }

    /// Counts a connection for as long as the result lives, unless there are too many.
    pub fn count_connection(&self) -> Option<Counted> {
        let (counted, most) = (Counted(self.metrics.connections.clone()), self.config().max_connections);
        counted.0.inc();
        let open = counted.0.get() as usize;
        if open > most {
            self.note_refusal_by_setting(Limit::Connections.name(), "max.connections", most);
            return None;
        }
        self.check_quota(Limit::Connections, open).ok().map(|()| counted)
    }

    fn refuse(&self, limit: Limit) -> Refusal {
        self.note_refusal(limit);
        Refusal::Quota(limit, self.quota(limit).map_or(Allowance::Unlimited, Allowance::Is))
    }
}
