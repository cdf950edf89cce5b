use super::*;
use crate::record::Outcome::{Abort, Commit};

const TIMEOUT_MS: i32 = 60_000;

#[derive(Default)]
struct FakeHost {
    now_ms: i64,
    stored: Transaction,
    markers: Vec<(i32, Producer, Outcome)>,
    last_producer_id: i64,
    /// The disk fails after this many more writes.
    writes_left: Option<u32>,
}

impl FakeHost {
    fn write(&mut self) -> Result<(), NotStored> {
        self.writes_left = self.writes_left.map(|left| left.checked_sub(1).ok_or(NotStored)).transpose()?;
        Ok(())
    }
}

impl Host for FakeHost {
    fn now_ms(&self) -> i64 {
        self.now_ms
    }

    fn store(&mut self, transaction: &Transaction) -> Result<(), NotStored> {
        self.write().map(|()| self.stored = transaction.clone())
    }

    fn new_producer_id(&mut self) -> Result<i64, NotStored> {
        self.last_producer_id += 1;
        Ok(self.last_producer_id)
    }

    fn write_marker(&mut self, _: &str, partition: i32, producer: Producer, outcome: Outcome) -> Result<(), NotStored> {
        self.write().map(|()| self.markers.push((partition, producer, outcome)))
    }
}

/// A transaction that is open on partitions 0 and 1.
fn open(flow: Flow) -> (Transaction, FakeHost, Producer) {
    let (mut transaction, mut host) = (Transaction::default(), FakeHost::default());
    let producer = transaction.init(&mut host, TIMEOUT_MS, None).unwrap();
    transaction.add(&mut host, producer, flow, &[("t", 0), ("t", 1)]).unwrap();
    (transaction, host, producer)
}

fn bumped(producer: Producer, by: i16) -> Producer {
    Producer { epoch: producer.epoch + by, ..producer }
}

#[test]
fn a_classic_end_may_be_repeated_but_not_reversed() {
    let (mut transaction, mut host, producer) = open(Flow::Classic);
    for _ in 0..2 {
        assert_eq!(transaction.end(&mut host, producer, Flow::Classic, Commit), Ok(producer));
    }
    assert_eq!(transaction.end(&mut host, producer, Flow::Classic, Abort), Err(TxnError::WrongState));
    assert_eq!(host.markers, [(0, producer, Commit), (1, producer, Commit)]);
    assert_eq!(transaction.verify(producer, "t", 0), Err(TxnError::NotAdded));
}

#[test]
fn the_newer_flow_ends_each_transaction_with_a_new_epoch_and_recognises_a_retry() {
    let flow = Flow::EpochPerTransaction;
    let (mut transaction, mut host, producer) = open(flow);
    let next = bumped(producer, 1);
    for _ in 0..2 {
        assert_eq!(transaction.end(&mut host, producer, flow, Commit), Ok(next));
    }
    assert_eq!(host.markers, [(0, next, Commit), (1, next, Commit)]);
    assert_eq!(transaction.add(&mut host, producer, flow, &[("t", 0)]), Err(TxnError::Fenced));
    assert_eq!(transaction.end(&mut host, next, flow, Commit), Err(TxnError::WrongState));
    assert_eq!(transaction.end(&mut host, next, flow, Abort), Ok(bumped(next, 1)));
}

#[test]
fn a_successor_aborts_what_is_open_and_fences_its_predecessor() {
    let (mut transaction, mut host, old) = open(Flow::Classic);
    let new = transaction.init(&mut host, TIMEOUT_MS, None).unwrap();
    assert_eq!(host.markers, [(0, bumped(old, 1), Abort), (1, bumped(old, 1), Abort)]);
    assert_eq!(new, bumped(old, 2));
    assert_eq!(transaction.init(&mut host, TIMEOUT_MS, Some(old)), Err(TxnError::Fenced));
}

#[test]
fn a_producer_that_asks_twice_for_its_next_epoch_gets_the_same() {
    let (mut transaction, mut host, producer) = open(Flow::Classic);
    let next = transaction.init(&mut host, TIMEOUT_MS, Some(producer)).unwrap();
    assert_eq!(transaction.init(&mut host, TIMEOUT_MS, Some(producer)), Ok(next));
}

#[test]
fn a_time_out_counts_from_the_first_partition_and_only_the_newer_flow_recovers_from_it() {
    for (flow, recovers) in [(Flow::Classic, false), (Flow::EpochPerTransaction, true)] {
        let (mut transaction, mut host, producer) = open(flow);
        host.now_ms = i64::from(TIMEOUT_MS) - 1;
        transaction.add(&mut host, producer, flow, &[("t", 2)]).unwrap();
        transaction.tick(&mut host).unwrap();
        assert_eq!(transaction.deadline_ms(host.now_ms), Some(TIMEOUT_MS.into()));
        host.now_ms += 1;
        transaction.tick(&mut host).unwrap();
        assert_eq!((transaction.state, host.markers.len()), (State::Ended(Abort), 3));
        assert!(transaction.end(&mut host, producer, flow, Commit).is_err());
        assert_eq!(transaction.end(&mut host, producer, flow, Abort).is_ok(), recovers);
    }
}

#[test]
fn the_last_epoch_leads_to_a_new_producer_id() {
    let flow = Flow::EpochPerTransaction;
    let (mut transaction, mut host, first) = open(flow);
    let last = Producer { epoch: LAST_EPOCH, ..first };
    transaction.producer = last;
    for _ in 0..2 {
        assert_eq!(transaction.end(&mut host, last, flow, Commit), Ok(Producer { id: first.id + 1, epoch: 0 }));
    }
    assert_eq!(host.markers[0], (0, bumped(last, 1), Commit));
}

#[test]
fn a_commit_interrupted_at_any_write_reaches_every_partition_or_none() {
    for (writes, restarts) in itertools::iproduct!(0..=4, [false, true]) {
        let (mut transaction, mut host, producer) = open(Flow::Classic);
        host.writes_left = Some(writes);
        let is_acknowledged = transaction.end(&mut host, producer, Flow::Classic, Commit).is_ok();
        if restarts {
            transaction = host.stored.clone();
        }
        (host.writes_left, host.now_ms) = (None, transaction.deadline_ms(host.now_ms).unwrap_or_default());
        transaction.tick(&mut host).unwrap();

        let outcome = Outcome::commit_if(is_acknowledged);
        assert_eq!((is_acknowledged, host.stored.state), (writes > 0, State::Ended(outcome)));
        assert!(host.markers.iter().all(|marker| marker.2 == outcome));
        assert_eq!(host.markers.iter().map(|marker| marker.0).collect::<BTreeSet<_>>(), [0, 1].into());
    }
}
