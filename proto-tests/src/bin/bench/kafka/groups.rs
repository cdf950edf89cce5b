//! Large groups under both protocols. Each member has five partitions.

use bytes::Bytes;
use kafka_protocol::messages::consumer_protocol_assignment::TopicPartition;
use kafka_protocol::messages::sync_group_request::SyncGroupRequestAssignment;
use kafka_protocol::messages::{ConsumerProtocolAssignment, ConsumerProtocolSubscription, JoinGroupRequest};
use kafka_protocol::protocol::Encodable;
use proto_tests::wait::until;
use proto_tests::wire::{Connection, Consumer, Member, ResponseError, Topic, assert_ok, outcome, text};

use super::stream::exchange_each;
use super::trial::{Coordinator, Trial};
use crate::assignment::round;

const SHARE: usize = 5;
const PROTOCOL_TYPE: &str = "consumer";

struct ClassicGroup {
    topic: Topic,
    members: Vec<Member>,
    connections: Vec<Connection>,
    leader: String,
}

pub fn classic(trial: &mut Trial, size: usize) {
    let (topic, member) = (trial.topic(size * SHARE), Member::new(&trial.id(Coordinator::Group, 0)));
    let connections = (0..size).map(|_| trial.connect()).collect();
    let mut group = ClassicGroup { topic, members: vec![member; size], connections, leader: String::new() };
    let (mut kafka, rounds) = (trial.connect(), trial.scaled(4000 / size.max(20)));

    trial.step("form", size, "member", |_| group.form(&mut kafka));
    trial.step("rebalance", rounds * size, "member", |_| (0..rounds).for_each(|_| group.rebalance()));

    let ClassicGroup { members, connections, .. } = &mut group;
    let beats: Vec<_> = members.iter().map(|member| kafka.prepare(&member.heartbeat_request())).collect();
    let answers: Vec<_> = trial.step("heartbeat", rounds * size, "member", |_| {
        (0..rounds).map(|_| exchange_each(connections, beats.iter())).collect()
    });
    answers.into_iter().flat_map(|round| round.decoded()).for_each(|answer| assert_ok(answer.error_code));
    trial.step("leave", size, "member", |_| members.iter().for_each(|member| kafka.leave(member).expect("leave")));
}

impl ClassicGroup {
    /// The first member makes a generation alone, and holds the second back until all others wait for it.
    fn form(&mut self, observer: &mut Connection) {
        self.join(Err(ResponseError::MemberIdRequired), || ());
        let (request, size) = (self.join_request(&self.members[0]), self.members.len());
        self.members[0].accept(&self.connections[0].call(&request));
        let is_full = |observer: &mut Connection| observer.describe_group(&request.group_id).members.len() == size;
        self.join(Ok(()), || until("all members to join", || is_full(observer)));
        self.sync();
    }

    fn rebalance(&mut self) {
        self.join(Ok(()), || ());
        self.sync();
    }

    /// The first member is the last to ask.
    fn join(&mut self, expected: Result<(), ResponseError>, before_first: impl FnOnce()) {
        let requests: Vec<_> = self.members.iter().map(|member| self.join_request(member)).collect();
        let others = self.connections.iter_mut().zip(&requests).skip(1);
        let mut pending: Vec<_> = others.map(|(kafka, request)| kafka.send(request)).collect();
        before_first();
        pending.insert(0, self.connections[0].send(&requests[0]));
        for ((member, kafka), pending) in self.members.iter_mut().zip(&mut self.connections).zip(pending) {
            let answer = kafka.receive(pending);
            assert_eq!(outcome(answer.error_code), expected);
            member.accept(&answer);
            self.leader = answer.leader.to_string();
        }
    }

    fn sync(&mut self) {
        let shares: Vec<_> = (0..self.members.len()).map(|at| self.share(at)).collect();
        let assign = |(member, share): (&Member, &Bytes)| {
            SyncGroupRequestAssignment::default().with_member_id(text(&member.id)).with_assignment(share.clone())
        };
        let sync = |member: &Member| {
            let assignments =
                (self.leader == member.id).then(|| self.members.iter().zip(&shares).map(assign).collect());
            let request = member.sync_request().with_protocol_type(Some(text(PROTOCOL_TYPE)));
            self.connections[0].prepare(&request.with_assignments(assignments.unwrap_or_default()))
        };
        let syncs: Vec<_> = self.members.iter().map(sync).collect();
        for (share, answer) in shares.iter().zip(exchange_each(&mut self.connections, syncs.iter()).decoded()) {
            assert_ok(answer.error_code);
            assert_eq!(answer.assignment, share);
        }
    }

    /// With new user data each time, as a sticky assignor sends, so that the first join to arrive starts a rebalance.
    fn join_request(&self, member: &Member) -> JoinGroupRequest {
        let subscription = ConsumerProtocolSubscription::default().with_topics(vec![self.topic.name().0]);
        let mut request = member.join_request().with_protocol_type(text(PROTOCOL_TYPE));
        request.protocols[0].metadata = embed(&subscription.with_user_data(Some(member.generation.to_string().into())));
        request
    }

    fn share(&self, member: usize) -> Bytes {
        let partitions = ((member * SHARE) as i32..).take(SHARE).collect();
        let owned = TopicPartition::default().with_topic(self.topic.name()).with_partitions(partitions);
        embed(&ConsumerProtocolAssignment::default().with_assigned_partitions(vec![owned]))
    }
}

/// At version 0, which is written in front.
fn embed(message: &impl Encodable) -> Bytes {
    let mut bytes = vec![0, 0];
    message.encode(&mut bytes, 0).expect("encode");
    bytes.into()
}

pub fn consumer(trial: &mut Trial, size: usize) {
    let (mut kafka, topic, group) = (trial.connect(), trial.topic(size * SHARE), trial.id(Coordinator::Group, 0));
    let (name, rounds) = (topic.name().to_string(), trial.scaled(4000 / size.max(20)));
    let newcomer = |number: usize| Consumer::new(&group, &format!("member-{number:015}"));
    let mut members: Vec<_> = (0..size).map(newcomer).collect();

    trial.step("form", size, "member", |_| {
        round(&mut kafka, &mut members, |member| member.join_request(&name));
        settle(&mut kafka, &mut members, &topic);
    });
    trial.step("heartbeat", rounds * size, "member", |_| {
        (0..rounds).for_each(|_| _ = round(&mut kafka, &mut members, Consumer::request));
    });
    // Each newcomer hears of its partitions before the next comes, as in a rolling restart.
    let restarts = trial.scaled(200);
    trial.step("replace", restarts, "member", |_| {
        for (at, number) in (0..size).cycle().zip(size..size + restarts) {
            let member = &mut members[at..=at];
            assert_ok(kafka.call(&member[0].request().with_member_epoch(-1)).error_code);
            member[0] = newcomer(number);
            round(&mut kafka, member, |member| member.join_request(&name));
            round(&mut kafka, member, Consumer::request);
        }
    });
    settle(&mut kafka, &mut members, &topic);
}

/// Has everyone heartbeat until each has a share, and each partition one owner.
fn settle(kafka: &mut Connection, members: &mut [Consumer], topic: &Topic) {
    until("the group to settle", || {
        (0..2).for_each(|_| _ = round(kafka, members, Consumer::request));
        let mut owned: Vec<_> = members.iter().flat_map(Consumer::partitions).collect();
        owned.sort_unstable();
        owned.into_iter().eq(0..topic.partitions) && members.iter().all(|member| !member.partitions().is_empty())
    });
}
