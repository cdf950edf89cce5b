//! A namespace's groups as metrics. Clients choose the names and the numbers here, so both are bounded.

use std::collections::HashMap;

use itertools::Itertools;
use strum::IntoEnumIterator;

use super::Namespace;
use super::groups::Rebalances;
use crate::group::{CONSUMER, Cause, Group, Named, Owner, Summary};
use crate::limits::{REPORTED_GROUP_DETAILS, REPORTED_GROUPS};
use crate::metrics::Scrape;
use crate::metrics::series::*;

/// By topic, the end offset of each partition.
pub(super) type Ends<'a> = HashMap<&'a str, Vec<i64>>;

/// What is copied out of a group while it is locked.
struct Snapshot<'a> {
    summary: Summary,
    owners: Vec<Owner>,
    rebalances: Rebalances,
    topics: Vec<Commits<'a>>,
}

struct Commits<'a> {
    topic: &'a str,
    ends: &'a [i64],
    /// Partitions with their committed offsets, in order.
    offsets: Vec<(usize, i64)>,
}

impl Namespace {
    pub(super) fn report_groups(&self, scrape: &mut Scrape, ends: &Ends<'_>) {
        let mut ids = self.group_ids();
        let unreported = ids.len().saturating_sub(REPORTED_GROUPS);
        ids.sort_by_cached_key(|id| self.inspect_group(id, |group| group.summary().members == 0));
        ids.truncate(REPORTED_GROUPS);

        // The partitions without a commit say the least, so they are the first to be left out.
        let full_size: usize = ids.iter().filter_map(|id| self.inspect_group(id, |group| span(group, ends))).sum();
        let shows_uncommitted = full_size <= REPORTED_GROUP_DETAILS / 2;
        let (mut room, mut summarized) = (REPORTED_GROUP_DETAILS, 0);
        for id in &ids {
            let Some(group) = self.snapshot(id, ends) else { continue };
            group.report_totals(scrape, &self.name, id);
            match room.checked_sub(group.details(shows_uncommitted)) {
                Some(left) => {
                    room = left;
                    group.report_details(scrape, &self.name, id, shows_uncommitted);
                }
                None => summarized += 1,
            }
        }
        scrape.samples(&self.name, [], &[(&UNREPORTED, unreported as f64), (&SUMMARIZED, summarized.into())]);
    }

    fn snapshot<'a>(&self, id: &str, ends: &'a Ends<'_>) -> Option<Snapshot<'a>> {
        let slot = self.groups.by_id.get(id).filter(|slot| slot.group.exists())?;
        let topics = slot.group.offsets().by_topic().iter().filter_map(|(topic, commits)| {
            let (topic, ends) = ends.get_key_value(topic.as_str())?;
            let offsets = commits.offsets().map(|(partition, offset)| (partition as usize, offset));
            let offsets = offsets.filter(|&(partition, offset)| partition < ends.len() && offset >= 0).collect();
            Some(Commits { topic, ends, offsets })
        });
        let (summary, mut owners) = (slot.group.summary(), slot.group.owners());
        let (rebalances, topics) = (slot.rebalances.clone(), topics.collect());
        drop(slot);

        // A classic group's leader can assign anything: what does not exist, and the same twice.
        for owner in &mut owners {
            owner.partitions.iter_mut().for_each(|(topic, _)| *topic = self.stored_name(topic).into_owned());
            owner.partitions = existing(&owner.partitions, ends);
        }
        Some(Snapshot { summary, owners, rebalances, topics })
    }
}

/// The partitions of all topics on which the group has a commit.
fn span(group: &Group, ends: &Ends<'_>) -> usize {
    group.offsets().by_topic().keys().filter_map(|topic| ends.get(topic.as_str())).map(Vec::len).sum()
}

fn existing(assigned: &Named, ends: &Ends<'_>) -> Named {
    let topics = assigned.iter().unique_by(|(topic, _)| topic).filter_map(|(topic, partitions)| {
        let range = 0..ends.get(topic.as_str())?.len() as i32;
        Some((
            topic.clone(),
            partitions.iter().copied().filter(|index| range.contains(index)).sorted().dedup().collect(),
        ))
    });
    topics.collect()
}

fn owned(owner: &Owner) -> usize {
    owner.partitions.iter().map(|(_, partitions)| partitions.len()).sum()
}

impl Snapshot<'_> {
    fn report_totals(&self, scrape: &mut Scrape, namespace: &str, id: &str) {
        let Self { summary, owners, rebalances, topics } = self;
        let is_settled = summary.protocol_type == CONSUMER && summary.state == "Stable";
        let idle = owners.iter().filter(|owner| is_settled && owned(owner) == 0).count();
        scrape.sample(&GROUP_INFO, namespace, [&id, &summary.kind, &summary.state], 1.0);
        let totals = [
            (&MEMBERS, summary.members as f64),
            (&IDLE_MEMBERS, idle as f64),
            (&REBALANCING, rebalances.total.as_secs_f64()),
            (&LAST_REBALANCE, rebalances.last.as_secs_f64()),
        ];
        scrape.samples(namespace, [&id], &totals);
        // Also those at zero: Prometheus sees no increase in a series that begins at 1.
        for cause in Cause::iter().map(Cause::name) {
            let count = rebalances.by_cause.get(cause).copied().unwrap_or_default();
            scrape.sample(&REBALANCES, namespace, [&id, &cause], count as f64);
        }
        for commits in topics {
            let committed = commits.offsets.iter().map(|&(_, offset)| offset as f64);
            let lag = commits.offsets.iter().map(|&(partition, offset)| commits.lag(partition, offset));

            let sums = [(&COMMITTED_SUM, committed.sum()), (&LAG_SUM, lag.sum())];
            scrape.samples(namespace, [&id, &commits.topic], &sums);
        }
    }

    fn details(&self, shows_uncommitted: bool) -> usize {
        let shown = |commits: &Commits<'_>| if shows_uncommitted { commits.ends.len() } else { commits.offsets.len() };
        self.topics.iter().map(shown).chain(self.owners.iter().map(|owner| 1 + owned(owner))).sum()
    }

    fn report_details(&self, scrape: &mut Scrape, namespace: &str, id: &str, shows_uncommitted: bool) {
        for commits in &self.topics {
            let mut report = |partition: usize, committed, lag| {
                scrape.samples(namespace, [&id, &commits.topic, &partition], &[(&COMMITTED, committed), (&LAG, lag)]);
            };
            for &(partition, offset) in &commits.offsets {
                report(partition, offset as f64, commits.lag(partition, offset));
            }
            if shows_uncommitted {
                let uncommitted = (0..commits.ends.len()).filter(|&partition| !commits.has(partition));
                uncommitted.for_each(|partition| report(partition, -1.0, -1.0));
            }
        }
        for owner @ Owner { member_id, client_id, .. } in &self.owners {
            scrape.sample(&MEMBER_PARTITIONS, namespace, [&id, member_id, client_id], owned(owner) as f64);
            for (topic, partitions) in &owner.partitions {
                for partition in partitions {
                    scrape.sample(&OWNER, namespace, [&id, topic, partition, member_id, client_id], 1.0);
                }
            }
        }
    }
}

impl Commits<'_> {
    fn has(&self, partition: usize) -> bool {
        self.offsets.binary_search_by_key(&partition, |&(partition, _)| partition).is_ok()
    }

    /// Never negative, though the end was read a moment earlier than the commit.
    fn lag(&self, partition: usize, offset: i64) -> f64 {
        (self.ends[partition] - offset).max(0) as f64
    }
}
