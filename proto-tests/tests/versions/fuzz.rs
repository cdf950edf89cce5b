//! A probe's requests are sound and reach deep, so they are what fuzzing starts from.

use std::io::{self, Write};
use std::net::{Shutdown, TcpStream};
use std::path::Path;
use std::{env, fs};

use kafka_protocol::messages::ApiKey;
use proto_tests::Broker;
use proto_tests::mutation::mutated;
use proto_tests::wait::PATIENCE;
use proto_tests::wire::frame;

const MUTATIONS: usize = 25;

/// Sends damaged copies of the request under test to the broker as the probe left it. Each must be answered or
/// refused, and the broker's drop finds any panic.
pub fn send_mutations(broker: &Broker, api: ApiKey, version: i16, requests: &[Vec<u8>]) {
    let start = [(api as i16).to_be_bytes(), version.to_be_bytes()].concat();
    let mut random = fastrand::Rng::with_seed((api as u64) << 8 | version as u64);
    for rest in requests.iter().filter_map(|request| request.strip_prefix(&start[..])).cycle().take(MUTATIONS) {
        let request = [&start[..], &mutated(rest, &mut random)].concat();
        let exchange = || {
            let mut stream = TcpStream::connect(broker.kafka_address())?;
            stream.set_read_timeout(Some(PATIENCE))?;
            stream.write_all(&frame(&request))?;
            stream.shutdown(Shutdown::Write)?;
            io::copy(&mut stream, &mut io::sink())
        };
        let ended = exchange().err().map(|error| error.kind());
        let is_reset = matches!(ended, Some(io::ErrorKind::ConnectionReset | io::ErrorKind::NotConnected));
        assert!(ended.is_none() || is_reset, "{ended:?} after b\"{}\"", request.escape_ascii());
    }
}

/// If `PENSTOCK_SEEDS` names a directory, writes the requests to it as `fuzz/targets/kafka.rs` reads them.
pub fn save_seed(broker: &Broker, name: &str, flags: &[&str], requests: &[Vec<u8>]) {
    let Some(dir) = env::var_os("PENSTOCK_SEEDS") else { return };
    let mut seed = [vec![if flags.contains(&"--acls") { 3 } else { 0 }], requests.join(&b"\n--\n"[..])].concat();
    if let Some(topic) = flags.is_empty().then(|| broker.connect().topic("orders").ok()).flatten() {
        while let Some(at) = seed.windows(16).position(|window| window == topic.id.as_bytes()) {
            seed[at..][..16].copy_from_slice(b"<id of a topic >");
        }
    }
    fs::write(Path::new(&dir).join(name), seed).expect("write a seed");
}
