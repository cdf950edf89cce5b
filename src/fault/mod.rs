//! Faults that a test asks for. A [`Fault`] says which requests it strikes, how often and with what effect; once it is
//! [`Armed`], it decides about each request and counts its hits.

mod names;
mod spec;

use std::time::{Duration, Instant};

pub use names::{Request, SendError};
pub use spec::{Effect, ErrorName, Fault, FaultError};

/// A fault's effect, checked and ready to carry out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Blow {
    KafkaError(i16),
    SendError(SendError),
    Delay(Duration),
    Throttle(Duration),
    Disconnect,
    LoseAnswer,
}

/// What a request is about, as far as faults are chosen by it.
#[derive(Debug, Default)]
pub struct About {
    /// Each with the partitions that the request names.
    pub topics: Vec<(String, Vec<i32>)>,
    pub groups: Vec<String>,
}

pub struct Occasion<'a> {
    pub request: Request,
    pub client_id: Option<&'a str>,
    /// The id of the broker that a Kafka request came to.
    pub broker: Option<i32>,
    pub about: &'a About,
}

pub struct Armed {
    pub fault: Fault,
    pub hits: u64,
    blow: Blow,
    request: Option<Request>,
    spared: u64,
    ends: Option<Instant>,
    dice: fastrand::Rng,
}

impl Armed {
    pub fn new(mut fault: Fault, now: Instant) -> Result<Self, FaultError> {
        let (request, blow) = fault.check()?;
        // Listed with the fault, so that a run can be repeated.
        fault.seed = fault.chance.map(|_| fault.seed.unwrap_or_else(|| fastrand::u32(..).into()));
        let (ends, dice) = (fault.for_ms.map(|ms| now + Duration::from_millis(ms)), fault.seed.unwrap_or_default());
        Ok(Self { fault, hits: 0, blow, request, spared: 0, ends, dice: fastrand::Rng::with_seed(dice) })
    }

    pub fn is_active(&self, now: Instant) -> bool {
        self.fault.times.is_none_or(|times| self.hits < times) && self.ends.is_none_or(|ends| now < ends)
    }

    pub fn strike(&mut self, now: Instant, occasion: &Occasion<'_>) -> Option<Blow> {
        if !self.is_active(now) || !self.chooses(occasion) {
            return None;
        }
        if self.spared < self.fault.skip.unwrap_or_default() {
            self.spared += 1;
            return None;
        }
        let strikes = self.fault.chance.is_none_or(|chance| self.dice.f64() < chance);
        self.hits += u64::from(strikes);
        strikes.then_some(self.blow)
    }

    fn chooses(&self, &Occasion { request, client_id, broker, about }: &Occasion<'_>) -> bool {
        let Fault { topic, partition, group, .. } = &self.fault;
        // Senders name a hub in any case.
        let is_same = if matches!(request, Request::Kafka(_)) { str::eq } else { str::eq_ignore_ascii_case };
        let is_its_topic = |(name, partitions): &(String, Vec<i32>)| {
            topic.as_ref().is_some_and(|topic| is_same(topic, name))
                && partition.is_none_or(|partition| partitions.contains(&partition))
        };
        self.request.map_or(!request.is_greeting(), |chosen| chosen == request)
            && request.can_suffer(self.blow)
            && self.fault.client_id.as_deref().is_none_or(|chosen| Some(chosen) == client_id)
            && self.fault.broker.is_none_or(|chosen| Some(chosen) == broker)
            && group.as_ref().is_none_or(|group| about.groups.contains(group))
            && (topic.is_none() || about.topics.iter().any(is_its_topic))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Which of 200 sends, one a millisecond, the fault strikes.
    fn struck(fault: Fault) -> Vec<u64> {
        let (start, about) = (Instant::now(), About::default());
        let mut armed = Armed::new(fault, start).unwrap();
        let occasion = Occasion { request: Request::HttpSend, client_id: None, broker: None, about: &about };
        (0..200).filter(|&ms| armed.strike(start + Duration::from_millis(ms), &occasion).is_some()).collect()
    }

    #[test]
    fn a_fault_ends_with_its_count_or_its_time() {
        assert_eq!(struck(Fault::disconnect().skip(5).times(2)), [5, 6]);
        assert_eq!(struck(Fault::disconnect().times(9).lasting(Duration::from_millis(3))), [0, 1, 2]);
    }

    #[test]
    fn a_seed_repeats_its_chances() {
        let with_seed = |seed| struck(Fault::disconnect().chance(0.25, seed));
        assert_eq!(with_seed(7), with_seed(7));
        assert_ne!(with_seed(7), with_seed(8));
        assert!((25..75).contains(&with_seed(7).len()));
    }
}
