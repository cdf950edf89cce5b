//! Waiting for a group or a topic. The change itself wakes a wait. Its time-out is real time, as the clock may be paused.

use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;
use serde::Serialize;
use utoipa::ToSchema;

use super::groups::{self, GroupInfo};
use super::topics::{self, TopicInfo};
use super::{ControlError, Outcome};
use crate::group::Group;
use crate::limits::LONGEST_WAIT;
use crate::namespace::{Namespace, Subject, Topic};

pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

/// What a wait saw when its time was up.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, ToSchema)]
#[serde(untagged)]
pub enum Found {
    Group(GroupInfo),
    Topic(TopicInfo),
}

/// All that is given must hold at once.
#[derive(Clone, Copy, Default)]
pub struct GroupGoal {
    /// It is stable with exactly so many, or empty for 0.
    pub members: Option<usize>,
    /// It reads some partition, and is at most so far behind.
    pub lag: Option<u64>,
}

impl GroupGoal {
    fn accepts_members(self, state: &str, members: usize) -> bool {
        self.members.is_none_or(|wanted| members == wanted && matches!(state, "Stable" | "Empty"))
    }

    fn accepts(self, group: &GroupInfo) -> bool {
        let is_near = |most| group.lag <= most && !group.partitions.is_empty();
        self.accepts_members(group.state, group.members.len()) && self.lag.is_none_or(is_near)
    }
}

pub async fn for_group(
    namespace: Arc<Namespace>,
    id: String,
    goal: GroupGoal,
    timeout: Duration,
) -> Outcome<GroupInfo> {
    let members = goal.members.map(|count| format!("be stable with {count} member(s)"));
    let lag = goal.lag.map(|most| format!("have a lag of at most {most}"));
    let wanted = members.into_iter().chain(lag).join(" and ");
    if wanted.is_empty() {
        return Err(ControlError::Invalid("give members, lag or both".to_owned()));
    }
    let has_members = |group: &Group| {
        let summary = group.summary();
        goal.accepts_members(summary.state, summary.members)
    };
    let wait = Wait {
        subject: Subject::Group(&id),
        wanted: format!("the group {id:?} to {wanted}"),
        may_be_over: || namespace.inspect_group(&id, has_members) == Some(true),
        describe: || groups::describe(namespace.clone(), id.clone()),
    };
    wait.until(&namespace, timeout, |group| goal.accepts(group), Found::Group).await
}

/// Until it has at least so many.
pub async fn for_records(namespace: Arc<Namespace>, name: String, count: u64, timeout: Duration) -> Outcome<TopicInfo> {
    let offsets = |topic: Arc<Topic>| {
        let of_partition =
            |index| topic.inspect(index, |log| (log.stable_offset() - log.start_offset()).unsigned_abs());
        (0..topic.partition_count()).filter_map(of_partition).sum::<u64>()
    };
    let wait = Wait {
        subject: Subject::Topic(&name),
        wanted: format!("the topic {name:?} to have {count} record(s)"),
        may_be_over: || namespace.topic(&name).map(offsets).is_some_and(|offsets| offsets >= count),
        describe: || topics::describe(namespace.clone(), name.clone()),
    };
    wait.until(&namespace, timeout, |topic| topic.records >= count, Found::Topic).await
}

struct Wait<'a, Check, Describe> {
    subject: Subject<'a>,
    wanted: String,
    /// Cheap enough to be asked after every change.
    may_be_over: Check,
    describe: Describe,
}

impl<State, Check, Describe, Described> Wait<'_, Check, Describe>
where
    Check: Fn() -> bool,
    Describe: Fn() -> Described,
    Described: Future<Output = Outcome<State>>,
{
    async fn until(
        self,
        namespace: &Namespace,
        timeout: Duration,
        is_over: impl Fn(&State) -> bool,
        as_found: fn(State) -> Found,
    ) -> Outcome<State> {
        if timeout > LONGEST_WAIT {
            return Err(ControlError::invalid(
                "timeout_ms",
                format_args!("expected 0 to {}", LONGEST_WAIT.as_millis()),
            ));
        }
        let look = || async { if (self.may_be_over)() { (self.describe)().await.ok().filter(&is_over) } else { None } };
        if let Ok(state) = tokio::time::timeout(timeout, namespace.watch(self.subject, look)).await {
            return Ok(state);
        }
        match (self.describe)().await {
            Ok(state) if is_over(&state) => Ok(state),
            Err(error @ ControlError::Failed(_)) => Err(error),
            found => Err(ControlError::TimedOut { wanted: self.wanted, found: found.ok().map(as_found).map(Box::new) }),
        }
    }
}
