//! `kill -9` at random moments under every kind of writer, with a check of the whole history after each restart.
//! `ROUNDS=200 SEED=1` runs more rounds, or others.

mod check;
mod clients;
mod observe;

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{env, fs, thread};

use check::{Fate, History, Observed};
use clients::Client;
use fastrand::Rng;
use proto_tests::clients::Sender;
use proto_tests::{Broker, amqp, wait};
use rdkafka::producer::Producer;

/// Then the next broker starts on an empty directory, since every check reads everything.
const ROUNDS_PER_DIRECTORY: u64 = 20;
const BUSY_CHORES: [&str; 4] = ["--set", "log.retention.check.interval.ms=30", "--set", "log.cleaner.backoff.ms=30"];
const MODES: [&[&str]; 4] = [&[], &[], &["--fsync"], &["--threads", "2"]];

struct Run {
    broker: Broker,
    random: Rng,
    history: Mutex<History>,
    clients: Vec<Box<dyn Client>>,
}

impl Run {
    fn new(seed: u64) -> Self {
        let (broker, mut random) = (Broker::with(&flags(&[])), Rng::with_seed(seed));
        let clients = clients::all(&mut broker.connect(), &mut random);
        Self { broker, random, history: Mutex::default(), clients }
    }

    /// Lets the clients work until the broker is killed under them, starts it again, and lets them retry.
    fn round(&mut self) {
        let (history, is_killed) = (&self.history, &AtomicBool::new(false));
        thread::scope(|scope| {
            for client in &mut self.clients {
                let mut step = client.connect(&self.broker, history);
                scope.spawn(move || {
                    // The wire clients panic when their connection breaks.
                    let panic = loop {
                        if let Err(panic) = catch_unwind(AssertUnwindSafe(&mut step)) {
                            break panic;
                        }
                    };
                    if !is_killed.load(Ordering::SeqCst) {
                        resume_unwind(panic);
                    }
                });
            }
            thread::sleep(Duration::from_micros(self.random.u64(5_000..400_000)));
            is_killed.store(true, Ordering::SeqCst);
            self.broker.kill();
        });
        self.history.clear_poison();
        self.broker.restart_with(&flags(self.random.choice(MODES).unwrap()));
        self.clients.iter_mut().for_each(|client| client.recover(&mut self.broker.connect(), &self.history));
    }

    fn observe(&self) -> Observed {
        observe::everything(&mut self.broker.connect(), &self.history.lock().unwrap())
    }
}

fn flags(mode: &[&'static str]) -> Vec<&'static str> {
    [&amqp::FLAG[..], &BUSY_CHORES, mode].concat()
}

#[test]
fn nothing_acknowledged_is_lost_repeated_or_reordered() {
    let setting = |name, default| env::var(name).map_or(default, |text| text.parse().expect("a number"));
    let (rounds, first_seed, mut records) = (setting("ROUNDS", 5), setting("SEED", 0), 0);
    for (seed, done) in (first_seed..).zip((0..rounds).step_by(ROUNDS_PER_DIRECTORY as usize)) {
        let mut run = Run::new(seed);
        let topic = run.broker.connect().create_topic("librdkafka", 1);
        let real =
            Sender::new(run.broker.kafka_address(), &[("enable.idempotence", "true"), ("batch.num.messages", "3")]);
        let mut sent = Vec::new();
        for round in done..rounds.min(done + ROUNDS_PER_DIRECTORY) {
            for value in (0..300).map(|number| format!("{round} {number}")) {
                real.send("librdkafka", None, value.as_bytes());
                sent.push(value);
            }
            run.round();
            let observed = run.observe();
            let faults = run.history.get_mut().unwrap().check(&observed);
            assert!(faults.is_empty(), "seed {seed}, round {round}: {:#?}", &faults[..faults.len().min(20)]);
        }
        // It has seldom had a broker for long, so much is left. Only a standstill is a failure.
        while let left @ 1.. = real.producer.in_flight_count() {
            wait::until("librdkafka to get on", || {
                real.producer.poll(Duration::ZERO);
                real.producer.in_flight_count() < left
            });
        }
        real.flush();
        let stored = observe::partition(&mut run.broker.connect(), &topic, 0).records;
        assert!(stored.iter().map(|(_, value)| value).eq(&sent), "seed {seed}: librdkafka's records differ");
        records += run.history.get_mut().unwrap().records.iter().filter(|sent| sent.fate == Fate::Stored).count();
    }
    println!("{rounds} rounds, {records} stored records");
}

#[test]
fn the_check_finds_each_kind_of_fault() {
    let mut run = Run::new(1);
    while !run.history.get_mut().unwrap().has_some_of_everything() {
        run.round();
    }
    let (observed, mut history) = (run.observe(), run.history.get_mut().unwrap().clone());
    assert_eq!(history.check(&observed), [""; 0]);
    let finds = |fault: &str, spoil: &dyn Fn(&mut Observed)| {
        let mut spoiled = observed.clone();
        spoil(&mut spoiled);
        let faults = history.clone().check(&spoiled);
        assert!(faults.iter().any(|found| found.starts_with(fault)), "{fault} is not among {faults:?}");
    };
    fn records<'a>(observed: &'a mut Observed, topic: &str) -> &'a mut Vec<(i64, String)> {
        &mut observed.partitions.get_mut(&(topic.to_owned(), 0)).unwrap().records
    }
    for topic in [clients::IDEMPOTENT, clients::HUB, clients::COMPACTED, clients::RETAINED] {
        finds("lost", &|observed| drop(records(observed, topic).pop()));
    }
    finds("repeated", &|observed| records(observed, clients::HUB).extend_from_within(..1));
    finds("reordered", &|observed| records(observed, clients::HUB).swap(0, 1));
    finds("moved", &|observed| records(observed, clients::IDEMPOTENT)[0].0 += 1);
    finds("invented", &|observed| records(observed, clients::HUB).push((0, "never sent".to_owned())));
    let aborted = history.records.iter().find(|sent| sent.fate == Fate::Aborted && sent.transaction.is_some()).unwrap();
    finds("aborted", &|observed| records(observed, clients::TRANSACTIONAL).push((0, aborted.value.clone())));
    finds("commit", &|observed| observed.commits.values_mut().flatten().for_each(|offset| *offset -= 1));
    finds("topic", &|observed| observed.widths.values_mut().for_each(|width| *width += 1));

    // And a broker that really has lost something.
    let hub = run.broker.connect().topic(clients::HUB).unwrap();
    run.broker.kill();
    fs::remove_dir_all(run.broker.data_dir().join(format!("namespaces/default/logs/{}-0", hub.id))).unwrap();
    run.broker.restart();
    assert!(history.check(&run.observe()).iter().any(|fault| fault.starts_with("lost")));
}
