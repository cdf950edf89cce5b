//! Seeded runs of transactional producers through retries, crashes, zombies, time-outs, compaction and
//! restarts. A `read_committed` consumer must see exactly what was committed. `SEED=n` replays one run.

use std::collections::BTreeMap;

use fastrand::Rng;

use super::*;
use crate::record::tests::batch_like;
use crate::record::{Header, Outcome};
use crate::txn::{Flow, TxnError};

const PLAIN: &str = "plain";
const COMPACTED: &str = "compacted";
const PLACES: [(&str, i32); 3] = [(PLAIN, 0), (PLAIN, 1), (COMPACTED, 0)];
const TIMEOUT_MS: i32 = 60_000;

/// A record as key and value, by place and offset.
type Contents = BTreeMap<(usize, i64), (String, String)>;

#[derive(Clone)]
struct Client {
    id: String,
    flow: Flow,
    producer: Producer,
    sequences: [i32; PLACES.len()],
    written: Contents,
    position: Option<i64>,
}

struct Run {
    it: Fixture,
    random: Rng,
    /// Zombies stay in this list, and go on trying.
    clients: Vec<Client>,
    committed: Contents,
    /// The offset that each transactional id has committed for the group of its name.
    positions: BTreeMap<String, i64>,
}

impl Run {
    fn step(&mut self, step: i64) {
        let at = self.clients.len() - 1 - self.random.usize(..self.clients.len().min(4));
        let mut client = self.clients[at].clone();
        match self.random.u32(..100) {
            0..48 => self.write(&mut client, step),
            48..56 => self.commit_position(&mut client, step),
            56..80 => self.end(&mut client),
            80..88 => self.start_client(),
            88..92 => self.it.advance(Duration::from_secs(self.random.u64(..50))),
            92..97 => self.it.restart(),
            _ => self.it.namespace.compact(),
        }
        self.clients[at] = client;
    }

    fn start_client(&mut self) {
        let id = format!("id-{}", self.random.u8(..3));
        let producer =
            self.it.namespace.with_transaction(&id, |transaction, host| transaction.init(host, TIMEOUT_MS, None));
        let flow = if self.random.bool() { Flow::Classic } else { Flow::EpochPerTransaction };
        let producer = producer.unwrap();
        self.clients.push(Client { id, flow, producer, sequences: [0; _], written: Contents::new(), position: None });
    }

    fn add(&self, client: &Client, place: (&str, i32)) -> Result<(), TxnError> {
        self.it.namespace.with_transaction(&client.id, |transaction, host| {
            transaction.add(host, client.producer, client.flow, &[place])
        })
    }

    fn write(&mut self, client: &mut Client, step: i64) {
        let place = self.random.usize(..PLACES.len());
        let (name, partition) = PLACES[place];
        if client.flow == Flow::Classic {
            // A zombie is refused here, and tries its write all the same.
            let _ = self.add(client, PLACES[place]);
        }
        let (key, value) = (self.random.u8(..5).to_string(), step.to_string());
        let send = |namespace: &Namespace| {
            let (now, base_sequence) = (namespace.clock.now(), client.sequences[place]);
            let header = Header {
                producer: client.producer,
                base_sequence,
                is_transactional: true,
                ..Header::plain(now.unix_ms)
            };
            let bytes = batch_like(header, &[(&key, Some(&value))]).batch.bytes;
            let write = Write::check(&namespace.topic(name).unwrap(), partition, bytes, now).unwrap();
            let transaction = InTransaction { id: &client.id, flow: client.flow };
            namespace.append(&[&write], Some(transaction), now).remove(0).map(|written| written.base_offset)
        };
        let Ok(offset) = send(&self.it.namespace) else { return };
        if self.random.u8(..10) == 0 {
            self.it.restart();
            assert_eq!(send(&self.it.namespace), Ok(offset), "a retry was stored twice");
        }
        client.sequences[place] += 1;
        client.written.insert((place, offset), (key, value));
    }

    fn commit_position(&mut self, client: &mut Client, offset: i64) {
        if self.add(client, (OFFSETS_TOPIC, 0)).is_ok() {
            self.it.commit(&client.id, client.producer, PLAIN, Commit { offset, ..Commit::default() });
            client.position = Some(offset);
        }
    }

    fn end(&mut self, client: &mut Client) {
        let outcome = Outcome::commit_if(self.random.u8(..3) > 0);
        let ended = self.it.namespace.with_transaction(&client.id, |transaction, host| {
            transaction.end(host, client.producer, client.flow, outcome)
        });
        let Ok(next) = ended else { return };
        let (written, position) = (std::mem::take(&mut client.written), client.position.take());
        if outcome == Outcome::Commit {
            self.committed.extend(written);
            self.positions.extend(position.map(|offset| (client.id.clone(), offset)));
        }
        if next != client.producer {
            (client.producer, client.sequences) = (next, [0; _]);
        }
    }

    /// Reads a place as a client does, in small fetches, and returns what it keeps and where it stops.
    async fn consume(&self, place: usize) -> (Contents, i64) {
        let (read, end) = reading::consume(&self.it.namespace, PLACES[place], 0, Isolation::Committed).await;
        (read.into_iter().map(|(offset, record)| ((place, offset), record)).collect(), end.unwrap())
    }

    async fn check(&self) {
        for (place, (name, _)) in PLACES.into_iter().enumerate() {
            let (read, stable) = self.consume(place).await;
            let expected: Contents =
                self.committed.range((place, 0)..(place, stable)).map(|(at, record)| (*at, record.clone())).collect();
            assert!(read.iter().all(|(at, record)| expected.get(at) == Some(record)), "read what was not committed");
            let latest = |records: &Contents| records.values().cloned().collect::<BTreeMap<_, _>>();
            assert_eq!(latest(&read), latest(&expected), "lost the latest record of a key");
            assert!(name == COMPACTED || read == expected, "lost a committed record");
        }
        for client in &self.clients {
            assert_eq!(self.it.committed(&client.id, PLAIN), self.positions.get(&client.id).copied());
        }
    }
}

#[tokio::test]
async fn consumers_see_exactly_what_was_committed() {
    let seeds = std::env::var("SEED").map_or(0..=7, |seed| seed.parse().map(|seed| seed..=seed).unwrap());
    for seed in seeds {
        println!("seed {seed}");
        let it = Fixture::new();
        it.create(PLAIN, 2, &[("segment.bytes", "2000")]);
        it.create(
            COMPACTED,
            1,
            &[("cleanup.policy", "compact"), ("segment.bytes", "400"), ("delete.retention.ms", "20000")],
        );
        let mut run = Run {
            it,
            random: Rng::with_seed(seed),
            clients: Vec::new(),
            committed: Contents::new(),
            positions: BTreeMap::new(),
        };
        run.start_client();
        for step in 0..400 {
            run.step(step);
            run.check().await;
        }
        // In the end every transaction times out, and nothing is held back. A restart works out its deadlines from
        // whole milliseconds, so they may be one late.
        run.it.advance(crate::clock::millis(TIMEOUT_MS + 1));
        run.check().await;
        for (name, partition) in PLACES {
            assert_eq!(
                run.it.namespace.topic(name).unwrap().inspect(partition, |log| log.stable_offset() == log.end_offset()),
                Some(true)
            );
        }
        assert!(!run.committed.is_empty());
    }
}
