use itertools::Itertools;

use super::fixture::*;
use crate::group::consumer::{Assignor, Beat, LEAVING, Partitions};

fn targets(f: &Fixture) -> Vec<Partitions> {
    f.consumer().members().sorted_by_key(|(id, _)| *id).map(|(_, member)| member.target.clone()).collect()
}

#[test]
fn uniform_stays_even_and_moves_only_the_share_of_whoever_comes_or_goes() {
    let mut f = Fixture::new(17);
    f.set_topic("returns", 6);
    let subscriber = |id| Beat { names: names(&[TOPIC, "returns"]), ..joining(id) };
    let mut readers = vec![f.enter(subscriber("a"))];
    for id in ["b", "c", "d", "e", "f", "g"] {
        let before = targets(&f);
        readers.push(f.enter(subscriber(id)));
        let (after, fair) = (targets(&f), 23 / readers.len());
        assert!(before.iter().zip(&after).all(|(old, new)| new.without(old).is_empty()));
        assert!(after.iter().all(|target| (fair..=fair + 1).contains(&target.iter().count())));
    }
    let before = targets(&f);
    f.beat(Beat { epoch: LEAVING, ..readers[0].beat() }).unwrap();
    f.follow(&mut readers[1]);
    assert!(before[1..].iter().zip(targets(&f)).all(|(old, new)| old.without(&new).is_empty()));
}

#[test]
fn uniform_leaves_no_partition_that_a_lighter_subscriber_could_take() {
    for seed in 0..100 {
        let (mut f, mut random) = (Fixture::new(1), fastrand::Rng::with_seed(seed));
        let topics = ["p", "q", "r", "s"].map(str::to_owned);
        topics.iter().for_each(|name| f.set_topic(name, random.i32(1..20)));
        for id in 0..random.usize(1..10) {
            let names = Some(topics.iter().filter(|_| random.bool()).cloned().collect());
            f.enter(Beat { names, ..joining(&id.to_string()) });
        }
        let members = f.consumer().members().map(|(_, member)| member).collect_vec();
        for name in &topics {
            let topic = f.broker.topics[name];
            let subscribers = members.iter().filter(|member| member.profile.subscription.names.contains(name));
            let Some(least) = subscribers.clone().map(|member| member.target.iter().count()).min() else { continue };
            let mut dealt = Vec::new();
            for member in subscribers {
                for partition in member.target.iter().filter(|partition| partition.topic() == topic.id) {
                    assert!(member.target.iter().count() <= least + 1, "seed {seed}");
                    dealt.push(partition.index);
                }
            }
            assert!(dealt.into_iter().sorted().eq(0..topic.partitions), "seed {seed}");
        }
    }
}

#[test]
fn range_gives_the_same_numbers_of_each_topic_with_static_members_first() {
    let mut f = Fixture::new(5);
    f.set_topic("returns", 5);
    let subscriber = |id| Beat { names: names(&[TOPIC, "returns"]), assignor: Some(Assignor::Range), ..joining(id) };
    let mut a = f.enter(subscriber("a"));
    let mut z = f.enter(Beat { instance_id: Some("host"), ..subscriber("z") });
    f.settle([&mut a, &mut z]);
    assert_eq!((z.indexes(), a.indexes()), (vec![0, 1, 2, 0, 1, 2], vec![3, 4, 3, 4]));
}

#[test]
fn the_assignor_is_the_one_that_most_members_ask_for() {
    let mut f = Fixture::new(4);
    let (a, _) = f.pair();
    assert_eq!(f.consumer().assignor(), Assignor::Uniform);
    f.beat(Beat { assignor: Some(Assignor::Range), ..a.beat() }).unwrap();
    assert_eq!((f.consumer().assignor(), f.consumer().assignment_epoch()), (Assignor::Range, a.epoch + 1));
}
