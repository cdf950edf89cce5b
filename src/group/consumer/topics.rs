//! Which topics a group reads: those that members name, and those that match their regular expressions.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use uuid::Uuid;

use super::draft::Draft;
use super::{Consumer, Partitions, Update};
use crate::group::Named;
use crate::pattern::Pattern;
use crate::record::NotStored;

/// Rights can change while the topics do not. This is the default of Kafka's `group.consumer.regex.refresh.interval.ms`.
const REMATCH_INTERVAL: Duration = Duration::from_secs(600);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TopicShape {
    pub id: Uuid,
    pub partitions: i32,
}

/// By name.
pub type Topics = BTreeMap<String, TopicShape>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Matches {
    /// In ascending order.
    pub names: Vec<String>,
    pub topics_version: i64,
    pub matched_ms: i64,
}

/// What was last looked at, so that a heartbeat can tell in one comparison that nothing has changed.
#[derive(Default)]
pub(super) struct Freshness {
    /// The versions of the broker's topics and of the members' interest in them.
    listed: Option<(u64, u64)>,
    /// The version of the broker's topics, and until when the matches hold.
    matched: Option<(u64, Instant)>,
}

impl Consumer {
    /// A name may come more than once.
    pub(super) fn subscribed_names(&self) -> impl Iterator<Item = &String> {
        self.members.names().kinds().chain(self.matches.values().flat_map(|matches| &matches.names))
    }

    /// Names the topics of partitions, and leaves out those that the group no longer reads.
    pub(super) fn namer(&self) -> impl Fn(&Partitions) -> Named {
        let names: HashMap<_, _> = self.topics.iter().map(|(name, topic)| (topic.id, name)).collect();
        move |partitions| {
            partitions
                .by_topic()
                .filter_map(|(id, indexes)| Some((names.get(&id)?.to_string(), indexes.collect())))
                .collect()
        }
    }
}

impl Draft<'_, '_> {
    /// Brings the group's topics up to date, and returns whether they have changed. As in Kafka, regular expressions
    /// match only what the member that happens to ask `may_describe`; without one they are left as they are.
    pub fn refresh_topics(&mut self, may_describe: Option<&dyn Fn(&str) -> bool>) -> Result<bool, NotStored> {
        let (version, now) = (self.cx.host.topics_version(), self.cx.now.instant);
        let listing = Some((version, self.group.members.interest()));
        let has_expired = self.group.freshness.matched.is_none_or(|(of, until)| of != version || until <= now);
        let has_unmatched = self.group.matches.len() < self.group.members.regexes().kinds().len();
        if self.group.freshness.listed == listing && (may_describe.is_none() || !(has_expired || has_unmatched)) {
            return Ok(false);
        }
        let is_unused = |regex: &&String| self.group.members.regexes().count(*regex) == 0;
        for regex in self.group.matches.keys().filter(is_unused).cloned().collect::<Vec<_>>() {
            self.push(Update::Matches(regex, None))?;
        }
        let mut has_changed = false;
        if let Some(may_describe) = may_describe {
            has_changed = self.match_regexes(has_expired, version, may_describe)?;
            if has_expired {
                self.group.freshness.matched = Some((version, now + REMATCH_INTERVAL));
            }
        }
        let found = self.group.subscribed_names().filter_map(|name| Some((name.clone(), self.cx.host.topic(name)?)));
        let topics: Topics = found.collect();
        if topics != self.group.topics {
            self.push(Update::Topics(Some(topics)))?;
            has_changed = true;
        }
        self.group.freshness.listed = listing;
        Ok(has_changed)
    }

    fn match_regexes(
        &mut self,
        all: bool,
        version: u64,
        may_describe: &dyn Fn(&str) -> bool,
    ) -> Result<bool, NotStored> {
        let is_due = |regex: &&String| all || !self.group.matches.contains_key(*regex);
        let due: Vec<_> = self.group.members.regexes().kinds().filter(is_due).cloned().collect();
        let candidates = if due.is_empty() { Vec::new() } else { self.cx.host.topic_names() };
        let mut has_changed = false;
        for regex in due {
            let pattern = Pattern::new(&regex);
            let is_match =
                |name: &&String| pattern.as_ref().is_ok_and(|pattern| pattern.matches(name)) && may_describe(name);
            let names: Vec<_> = candidates.iter().filter(is_match).cloned().collect();
            if self.group.matches.get(&regex).is_none_or(|known| known.names != names) {
                let matches = Matches { names, topics_version: version as i64, matched_ms: self.cx.now.unix_ms };
                self.push(Update::Matches(regex, Some(matches)))?;
                has_changed = true;
            }
        }
        Ok(has_changed)
    }
}
