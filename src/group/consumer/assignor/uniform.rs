//! Evens out the number of partitions per member, and moves as few as that takes.
//!
//! Members keep what they may. The rest goes to whoever has least, and then partitions move from those with most
//! to those with least, until none could go to a subscriber that has two fewer than its owner.

use std::cmp::Reverse;
use std::collections::binary_heap::PeekMut;
use std::collections::{BinaryHeap, HashMap};
use std::mem;

use itertools::Itertools;

use super::Pool;
use crate::group::consumer::{Partition, Partitions};

/// The partitions of one pool as they are being dealt.
struct Deal<'a> {
    members: &'a [usize],
    /// One for each of the members. What it got last is on top, and is the first to move on.
    hands: Vec<Vec<Partition>>,
    free: Vec<Partition>,
}

pub(super) fn assign(pools: &[Pool], previous: &[&Partitions]) -> Vec<Partitions> {
    let mut loads = vec![0; previous.len()];
    let mut deals = keep(pools, previous, &mut loads);
    // Topics with few subscribers first, as they leave the least choice.
    deals.sort_by_key(|deal| deal.members.len());
    deals.iter_mut().for_each(|deal| deal.hand_out(&mut loads));
    // Every move lowers the sum of the squares of the loads, so this ends.
    while deals.iter_mut().map(|deal| deal.level(&mut loads)).sum::<usize>() > 0 {}

    let mut targets: Vec<_> = loads.into_iter().map(Vec::with_capacity).collect();
    for (&member, hand) in deals.into_iter().flat_map(|deal| deal.members.iter().zip(deal.hands)) {
        targets[member].extend(hand);
    }
    targets.into_iter().map(Partitions::from).collect()
}

/// Leaves each member those of its partitions that exist, that it subscribes to, and that nobody else has kept.
fn keep<'a>(pools: &'a [Pool], previous: &[&Partitions], loads: &mut [usize]) -> Vec<Deal<'a>> {
    let (mut deals, mut topics) = (Vec::new(), HashMap::new());
    for pool in pools {
        topics.extend(pool.topics.iter().map(|topic| (topic.id, (deals.len(), vec![true; topic.partitions as usize]))));
        deals.push(Deal { members: &pool.members, hands: vec![Vec::new(); pool.members.len()], free: Vec::new() });
    }
    for (member, partitions) in previous.iter().enumerate() {
        for (id, indexes) in partitions.by_topic() {
            let Some((pool, is_free)) = topics.get_mut(&id) else { continue };
            let Ok(seat) = deals[*pool].members.binary_search(&member) else { continue };
            for index in indexes.filter(|&index| is_free.get_mut(index as usize).is_some_and(mem::take)) {
                deals[*pool].hands[seat].push(Partition::new(id, index));
                loads[member] += 1;
            }
        }
    }
    for topic in pools.iter().flat_map(|pool| &pool.topics) {
        let (pool, is_free) = &topics[&topic.id];
        deals[*pool]
            .free
            .extend(is_free.iter().positions(|&is| is).map(|index| Partition::new(topic.id, index as i32)));
    }
    deals
}

impl Deal<'_> {
    fn hand_out(&mut self, loads: &mut [usize]) {
        let mut takers: BinaryHeap<_> = self.seats(loads).map(Reverse).collect();
        for partition in mem::take(&mut self.free) {
            let Reverse((load, seat)) = &mut *takers.peek_mut().expect("a pool has a subscriber");
            self.hands[*seat].push(partition);
            loads[self.members[*seat]] += 1;
            *load += 1;
        }
    }

    /// Returns how many partitions have moved.
    fn level(&mut self, loads: &mut [usize]) -> usize {
        // Within one call no giver comes to take, nor a taker to give, so each heap follows only its own side.
        let mut takers: BinaryHeap<_> = self.seats(loads).map(Reverse).collect();
        let mut givers: BinaryHeap<_> = self.seats(loads).collect();
        let mut moved = 0;
        while let (Some(mut giver), Some(mut taker)) = (givers.peek_mut(), takers.peek_mut()) {
            let ((most, from), Reverse((least, to))) = (*giver, *taker);
            if most < least + 2 {
                break;
            }
            let Some(partition) = self.hands[from].pop() else {
                PeekMut::pop(giver);
                continue;
            };
            self.hands[to].push(partition);
            (*giver, *taker) = ((most - 1, from), Reverse((least + 1, to)));
            loads[self.members[from]] -= 1;
            loads[self.members[to]] += 1;
            moved += 1;
        }
        moved
    }

    /// Each member's load, and its place in the pool.
    fn seats(&self, loads: &[usize]) -> impl Iterator<Item = (usize, usize)> {
        self.members.iter().enumerate().map(|(seat, &member)| (loads[member], seat))
    }
}
