//! A member that comes back under its instance id replaces its predecessor, and nobody else notices.

use proto_tests::Broker;
use proto_tests::wire::{ASSIGNMENT, Member, ResponseError};

#[test]
fn a_successor_keeps_the_generation_and_fences_its_predecessor() {
    let mut broker = Broker::start();
    let mut kafka = broker.connect();
    let topic = kafka.create_topic("orders", 1);
    let mut successor = Member::new("billing").with_instance_id("host-1");
    let predecessor = kafka.form_group(successor.clone());

    kafka.join(&mut successor);
    assert_eq!(successor.generation, predecessor.generation);
    assert_eq!(kafka.sync(&successor, &[]), Ok(ASSIGNMENT));
    assert_eq!(kafka.commit(&predecessor, &topic, 0, 1), Err(ResponseError::FencedInstanceId));

    broker.kill();
    broker.restart();
    let beats = [&predecessor, &successor].map(|member| broker.connect().heartbeat(member));
    assert_eq!(beats, [Err(ResponseError::FencedInstanceId), Ok(())], "the change of hands was stored");
}
