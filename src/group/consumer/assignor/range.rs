//! Cuts each topic into consecutive ranges, so that topics with equal partition counts can be joined by key.

use itertools::Itertools;

use super::Pool;
use crate::group::consumer::{Partition, Partitions};

/// The members take their ranges in the order of their `ranks`, and the first ones take what does not divide.
pub(super) fn assign(pools: &[Pool], ranks: &[impl Ord]) -> Vec<Partitions> {
    let mut targets = vec![Vec::new(); ranks.len()];
    for pool in pools {
        let members = pool.members.iter().copied().sorted_unstable_by_key(|&member| &ranks[member]).collect_vec();
        for topic in &pool.topics {
            let count = topic.partitions as usize;
            let (share, rest) = (count / members.len(), count % members.len());
            let mut partitions = (0..topic.partitions).map(|index| Partition::new(topic.id, index));
            for (place, &member) in members.iter().take(count).enumerate() {
                targets[member].extend(partitions.by_ref().take(share + usize::from(place < rest)));
            }
        }
    }
    targets.into_iter().map(Partitions::from).collect()
}
