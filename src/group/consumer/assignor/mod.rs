//! Who should own which partition.

mod range;
mod uniform;

use std::collections::BTreeMap;
use std::sync::Arc;

use indexmap::IndexMap;
use itertools::Itertools;

use super::{Consumer, Partitions, Subscription, TopicShape};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Assignor {
    Uniform,
    Range,
}

impl Assignor {
    pub fn named(name: &str) -> Option<Self> {
        [Self::Uniform, Self::Range].into_iter().find(|assignor| assignor.name() == name)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Uniform => "uniform",
            Self::Range => "range",
        }
    }
}

/// Topics that have the same subscribers. Where all members subscribe alike there is one pool, however many topics.
struct Pool {
    topics: Vec<TopicShape>,
    /// Positions among the group's members, in ascending order.
    members: Vec<usize>,
}

impl Consumer {
    /// The next target of each member, in their order.
    pub(super) fn targets(&self) -> Vec<Partitions> {
        let members = self.members.iter();
        match self.assignor() {
            Assignor::Uniform => {
                uniform::assign(&self.pools(), &members.map(|(_, member)| &member.target).collect_vec())
            }
            Assignor::Range => {
                // By instance id, a static member keeps its ranges when it comes back under a new member id.
                let ranks = members.map(|(id, member)| match &member.profile.instance_id {
                    Some(instance_id) => (false, instance_id.as_str()),
                    None => (true, &**id),
                });
                range::assign(&self.pools(), &ranks.collect_vec())
            }
        }
    }

    fn pools(&self) -> Vec<Pool> {
        let mut alike = IndexMap::<_, (&Subscription, Vec<usize>)>::new();
        for (position, (_, member)) in self.members.iter().enumerate() {
            let subscription = &member.profile.subscription;
            alike.entry(Arc::as_ptr(subscription)).or_insert((subscription, Vec::new())).1.push(position);
        }
        let mut subscriptions_by_topic = BTreeMap::<&str, Vec<usize>>::new();
        for (number, (subscription, _)) in alike.values().enumerate() {
            let matched = subscription.regex.iter().filter_map(|regex| self.matches.get(regex));
            for name in subscription.names.iter().merge(matched.flat_map(|matches| &matches.names)).dedup() {
                subscriptions_by_topic.entry(name).or_default().push(number);
            }
        }
        let mut pools = IndexMap::<Vec<usize>, Vec<TopicShape>>::new();
        for (name, subscriptions) in subscriptions_by_topic {
            if let Some(&topic) = self.topics.get(name) {
                pools.entry(subscriptions).or_default().push(topic);
            }
        }
        let pools = pools.into_iter().map(|(subscriptions, topics)| {
            let members = subscriptions.into_iter().flat_map(|number| alike[number].1.iter().copied());
            Pool { topics, members: members.sorted_unstable().collect() }
        });
        pools.collect()
    }
}
