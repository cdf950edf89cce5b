//! The controls that make things go wrong: faults, stopped brokers, and moved leaders and coordinators.

use super::Controls;
use crate::control::Outcome;
use crate::control::brokers::{self, BrokerInfo, PartitionLeader};
use crate::fault::Fault;
use crate::namespace::{Coordinated, FaultStatus};

/// `docs/faults.md` and `docs/brokers.md` describe these.
impl Controls {
    pub fn add_fault(&self, fault: Fault) -> Outcome<FaultStatus> {
        self.at_once(|namespace| Ok(namespace.add_fault(fault)?))
    }

    pub fn faults(&self) -> Outcome<Vec<FaultStatus>> {
        self.at_once(|namespace| Ok(namespace.faults()))
    }

    pub fn remove_fault(&self, id: u64) -> Outcome<FaultStatus> {
        self.at_once(move |namespace| Ok(namespace.remove_fault(id)?))
    }

    pub fn clear_faults(&self) -> Outcome<()> {
        self.at_once(|namespace| {
            namespace.clear_faults();
            Ok(())
        })
    }

    pub fn brokers(&self) -> Outcome<Vec<BrokerInfo>> {
        let addresses = self.broker_addresses.clone();
        self.at_once(|namespace| Ok(brokers::list(namespace, addresses)))
    }

    pub fn stop_broker(&self, id: i32) -> Outcome<()> {
        self.call(move |namespace| brokers::set_running(namespace, id, false))
    }

    pub fn start_broker(&self, id: i32) -> Outcome<()> {
        self.call(move |namespace| brokers::set_running(namespace, id, true))
    }

    pub fn leaders(&self, topic: &str) -> Outcome<Vec<PartitionLeader>> {
        let topic = topic.to_owned();
        self.at_once(move |namespace| brokers::leaders(namespace, &topic))
    }

    /// Without a partition, all of the topic's; without a broker, each to the next that runs.
    pub fn move_leader(&self, topic: &str, partition: Option<i32>, to: Option<i32>) -> Outcome<Vec<PartitionLeader>> {
        let topic = topic.to_owned();
        self.at_once(move |namespace| brokers::move_leader(namespace, &topic, partition, to))
    }

    /// `None` while all brokers are stopped.
    pub fn group_coordinator(&self, group: &str) -> Outcome<Option<i32>> {
        let id = group.to_owned();
        self.at_once(move |namespace| Ok(brokers::coordinator(namespace, Coordinated::Group(&id))))
    }

    pub fn transaction_coordinator(&self, transactional_id: &str) -> Outcome<Option<i32>> {
        let id = transactional_id.to_owned();
        self.at_once(move |namespace| Ok(brokers::coordinator(namespace, Coordinated::TransactionalId(&id))))
    }

    /// Without a broker, to the next that runs. Returns where it went.
    pub fn move_group_coordinator(&self, group: &str, to: Option<i32>) -> Outcome<i32> {
        let id = group.to_owned();
        self.at_once(move |namespace| brokers::move_coordinator(namespace, Coordinated::Group(&id), to))
    }

    pub fn move_transaction_coordinator(&self, transactional_id: &str, to: Option<i32>) -> Outcome<i32> {
        let id = transactional_id.to_owned();
        self.at_once(move |namespace| brokers::move_coordinator(namespace, Coordinated::TransactionalId(&id), to))
    }
}
