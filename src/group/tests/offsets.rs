use super::fixture::*;
use crate::clock::millis;
use crate::group::GroupError::*;
use crate::group::consumer::{Beat, LEAVING};
use crate::group::{Caller, Group};
use crate::record::{Outcome, Producer};

const PLAIN: Producer = Producer::NONE;
const TRANSACTIONAL: Producer = Producer { id: 9, epoch: 0 };

#[test]
fn a_consumer_group_checks_the_epoch_of_commits_and_fetches() {
    let mut f = Fixture::new(2);
    let (a, _) = f.pair();
    let stale = Caller { generation: a.epoch - 1, ..a.caller() };
    assert_eq!(f.commit(a.caller(), PLAIN, TOPIC, 1), Ok(()));
    assert_eq!(f.commit(stale, PLAIN, TOPIC, 2), Err(StaleEpoch));
    assert_eq!(f.commit(stale, TRANSACTIONAL, TOPIC, 2), Err(StaleEpoch));
    assert_eq!(f.commit(Caller { knows_epochs: false, ..a.caller() }, PLAIN, TOPIC, 2), Err(EpochRequired));
    assert_eq!(f.commit(outsider(), PLAIN, TOPIC, 2), Err(UnknownMember));
    assert_eq!(f.commit(outsider(), TRANSACTIONAL, TOPIC, 2), Ok(()));
    assert_eq!(f.committed(TOPIC), Some(1));

    let fetches = [(None, -1), (Some("a"), a.epoch), (Some("a"), a.epoch - 1), (Some("nobody"), a.epoch)];
    assert_eq!(
        fetches.map(|(id, epoch)| f.group.check_fetch(id, epoch)),
        [Ok(()), Ok(()), Err(StaleEpoch), Err(UnknownMember)]
    );
}

#[test]
fn the_later_commit_wins_however_late_a_transaction_ends() {
    let mut f = Fixture::new(1);
    for (outcome, plain, expected) in
        [(Outcome::Commit, None, 5), (Outcome::Commit, Some(6), 6), (Outcome::Abort, None, 6)]
    {
        f.commit(outsider(), TRANSACTIONAL, TOPIC, 5).unwrap();
        plain.inspect(|&offset| f.commit(outsider(), PLAIN, TOPIC, offset).unwrap());
        assert!(f.group.offsets().is_pending(TOPIC, 0));
        f.group.end_transaction(TRANSACTIONAL.id, outcome);
        assert_eq!(f.committed(TOPIC), Some(expected));
    }
}

#[test]
fn of_two_transactions_the_one_that_wrote_later_wins_whichever_ends_first() {
    let later = Producer { id: 10, epoch: 0 };
    for order in [[TRANSACTIONAL, later], [later, TRANSACTIONAL]] {
        let mut f = Fixture::new(1);
        f.commit(outsider(), TRANSACTIONAL, TOPIC, 1).unwrap();
        f.commit(outsider(), later, TOPIC, 2).unwrap();
        order.iter().for_each(|producer| f.group.end_transaction(producer.id, Outcome::Commit));
        assert_eq!(f.committed(TOPIC), Some(2));
    }
}

#[test]
fn offsets_of_subscribed_topics_are_neither_deleted_nor_expired() {
    let mut f = Fixture::new(1);
    f.config.offsets_retention_ms = 10_000;
    let mut a = f.enter(Beat { names: None, regex: Some("ord.*"), ..joining("a") });
    f.follow(&mut a);
    for topic in [TOPIC, "deleted", "forgotten"] {
        f.commit(a.caller(), PLAIN, topic, 1).unwrap();
    }
    let deleted = f.act(|group, cx| group.delete_offsets(cx, &[(TOPIC, 0), ("deleted", 0)]));
    assert_eq!(deleted, Ok(vec![Err(SubscribedToTopic), Ok(())]));
    f.pass(10 * SECOND);
    f.act(Group::expire_offsets).unwrap();
    assert_eq!([TOPIC, "deleted", "forgotten"].map(|topic| f.committed(topic)), [Some(1), None, None]);

    f.beat(Beat { epoch: LEAVING, ..a.beat() }).unwrap();
    f.act(Group::expire_offsets).unwrap();
    f.restart();
    assert!(!f.group.exists());
}

#[test]
fn a_classic_group_keeps_its_offsets_for_the_retention_after_it_empties() {
    let mut f = Fixture::new(1);
    let member = f.form_classic(classic_join(""));
    f.commit(caller(&member), PLAIN, TOPIC, 1).unwrap();
    f.pass(SESSION + millis(f.config.offsets_retention_ms) - SECOND);
    f.act(Group::expire_offsets).unwrap();
    assert_eq!(f.committed(TOPIC), Some(1));
    f.pass(SECOND);
    f.act(Group::expire_offsets).unwrap();
    assert!(!f.group.exists());
}
