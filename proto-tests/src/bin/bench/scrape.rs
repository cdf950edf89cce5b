//! How long `/metrics` takes for a large namespace, and whether Kafka requests wait meanwhile.

use std::io::{self, Write};
use std::net::{SocketAddr, TcpStream};
use std::thread;
use std::time::{Duration, Instant};

use proto_tests::Broker;
use proto_tests::wire::{Connection, LATEST, Member, Topic};

const PARTITIONS: i32 = 10_000;
const GROUPS: usize = 100;
const SCRAPES: usize = 21;
const GOAL: Duration = Duration::from_millis(100);

pub fn run() -> bool {
    println!("{PARTITIONS} partitions and {GROUPS} groups, each with commits on all partitions of one topic");
    println!(
        "{:>8}{:>10}{:>8}{:>14}{:>14}{:>22}",
        "topics", "commits", "MB", "median scrape", "slowest", "request p99, slowest"
    );
    [10_000, 100, 10, 1].map(measure).iter().all(|&median| median < GOAL)
}

fn measure(topics: i32) -> Duration {
    let broker = Broker::start();
    let (mut kafka, each) = (broker.connect(), PARTITIONS / topics);
    let created: Vec<_> = (0..topics).map(|number| kafka.create_topic(&format!("topic-{number}"), each)).collect();
    for (number, topic) in created.iter().cycle().take(GROUPS).enumerate() {
        let member = kafka.form_group(Member::new(&format!("group-{number}")));
        kafka.commit_each(&member, topic, 0..each, 0).expect("commit");
    }

    let http = broker.http().address();
    let scraper = thread::spawn(move || (0..SCRAPES).map(|_| scrape(http)).unzip::<_, _, Vec<_>, Vec<_>>());
    let mut requests = Vec::new();
    while !scraper.is_finished() {
        requests.push(request(&mut kafka, &created[0]));
    }
    let (mut scrapes, sizes) = scraper.join().expect("scrape");
    scrapes.sort();
    requests.sort();

    let (median, p99) = (scrapes[SCRAPES / 2], requests[requests.len() * 99 / 100]);
    let (commits, megabytes) = (GROUPS * each as usize, sizes[0] as f64 / 1e6);
    let (slowest, slowest_request) = (scrapes[SCRAPES - 1], requests[requests.len() - 1]);
    println!(
        "{topics:>8}{commits:>10}{megabytes:>8.1}{median:>14.1?}{slowest:>14.1?}{p99:>12.1?}{slowest_request:>10.1?}"
    );
    median
}

/// The time until the last byte, and the size. An HTTP library would add the time that it takes to keep them.
fn scrape(http: SocketAddr) -> (Duration, u64) {
    let start = Instant::now();
    let mut stream = TcpStream::connect(http).expect("connect");
    stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").expect("ask");
    let size = io::copy(&mut io::BufReader::with_capacity(1 << 20, stream), &mut io::sink()).expect("read");
    (start.elapsed(), size)
}

/// Paced, to leave the cores to the broker.
fn request(kafka: &mut Connection, topic: &Topic) -> Duration {
    thread::sleep(Duration::from_millis(1));
    let start = Instant::now();
    kafka.offset_at(topic, 0, LATEST);
    start.elapsed()
}
