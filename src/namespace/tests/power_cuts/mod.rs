//! Seeded runs of a whole namespace on the simulated disk, which fails, runs full, and stops at any call: by a kill or
//! by a power cut, during a recovery too. `SEEDS=0..5000` runs more.

mod history;
mod workload;

use fastrand::Rng;

use super::*;
use crate::log::simulated::{Call, Simulated};
use history::History;
use workload::Clients;

const LIVES: usize = 5;

struct Run {
    namespace: Arc<Namespace>,
    system: Simulated,
    disk: Disk,
    random: Rng,
    history: History,
    clients: Clients,
}

impl Run {
    async fn live(&mut self, has_faults: bool) {
        self.system.stop_after(self.random.u64(..2500));
        for _ in 0..self.random.usize(..250) {
            if self.system.has_stopped() {
                break;
            }
            match self.random.u8(..100) {
                0..2 if has_faults => self.begin_fault(),
                2..12 if has_faults => self.end_fault(),
                _ => self.step(),
            }
            // Often several writes wait for the same sync.
            if self.disk.fsync && self.random.bool() && self.acknowledge().await.is_ok() {
                self.history.all_is_durable();
            }
        }
    }

    async fn acknowledge(&self) -> io::Result<()> {
        if let Some(durable) = self.namespace.durability() { durable.await } else { Ok(()) }
    }

    fn begin_fault(&mut self) {
        let mut random = self.random.fork();
        match self.random.choice([Call::Open, Call::Write, Call::Sync, Call::Name, Call::SyncDir]) {
            _ if self.random.u8(..4) == 0 => self.system.leave_bytes(self.random.usize(..3000)),
            // A disk that also refuses the note of a failed sync, and a kill, and a power cut, are one fault too many.
            kind => {
                self.system.fail(move |call, path| Some(call) == kind && random.bool() && !path.ends_with("unsure"))
            }
        }
    }

    fn end_fault(&mut self) {
        self.system.heal();
        let works = self.namespace.storage.sync().is_ok() && self.write_plainly();
        assert!(works || self.system.has_stopped(), "writes have not resumed");
    }

    async fn restart(&mut self) {
        let (was_ms, mut is_power_cut) = (self.namespace.clock.now().unix_ms, false);
        self.namespace = loop {
            let now_cut = self.random.u8(..3) > 0;
            is_power_cut |= now_cut;
            self.system = if now_cut { self.system.after_power_cut() } else { self.system.after_kill() };
            self.disk.files = FileCache::on(self.system.clone(), 8);
            if self.random.u8(..4) == 0 {
                self.system.stop_after(self.random.u64(..150));
            }
            match Namespace::open(DEFAULT_NAME, &NamespaceSettings::default(), self.disk.clone()) {
                _ if self.system.has_stopped() => {}
                opened => break opened.unwrap(),
            }
        };
        self.system.stop_after(u64::MAX);
        self.namespace.clock.pause();
        self.namespace.clock.advance(crate::clock::millis(was_ms - self.namespace.clock.now().unix_ms));
        self.history.check_topics(&self.namespace, is_power_cut);
        self.history.check_records(&self.namespace, is_power_cut).await;
        self.history.check_commits(&self.namespace, is_power_cut);
        self.reconnect();
        self.history.check_transactions(&self.namespace, is_power_cut).await;
    }
}

async fn run_seeds(fsync: bool, has_faults: bool) {
    let seeds = std::env::var("SEEDS").map_or(0..10, |text| {
        let (from, until) = text.split_once("..").expect("a range");
        from.parse().unwrap()..until.parse().unwrap()
    });
    for seed in seeds {
        println!("seed {seed}");
        let system = Simulated::new(seed);
        let Fixture { namespace, disk, _root } = Fixture::on(FileCache::on(system.clone(), 8), fsync);
        let (random, history, clients) = (Rng::with_seed(seed), History::default(), Clients::default());
        let mut run = Run { namespace, system, disk, random, history, clients };
        run.reconnect();
        for _ in 0..LIVES {
            run.live(has_faults).await;
            run.restart().await;
        }
    }
}

#[tokio::test]
async fn with_fsync_nothing_acknowledged_is_lost() {
    run_seeds(true, false).await;
}

#[tokio::test]
async fn with_fsync_nothing_acknowledged_is_lost_on_a_failing_disk() {
    run_seeds(true, true).await;
}

#[tokio::test]
async fn by_default_a_start_finds_a_consistent_prefix() {
    run_seeds(false, false).await;
}

#[tokio::test]
async fn by_default_a_start_finds_a_consistent_prefix_on_a_failing_disk() {
    run_seeds(false, true).await;
}
