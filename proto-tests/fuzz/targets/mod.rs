//! The fuzz targets. Each takes any bytes, and must neither panic, hang nor take much memory.
//!
//! They call private parsers, so they are compiled into the library: for `../run`, and for its unit tests, which
//! give each target seeded mutations. No input may choose a path that is opened or a host that is contacted.

mod amqp;
mod batch;
mod client;
mod files;
mod http;
mod kafka;
mod login;
mod recovery;
mod served;

use std::path::Path;
use std::{fs, iter};

pub struct Target {
    pub name: &'static str,
    pub run: fn(&[u8]),
    pub seeds: fn() -> Vec<Vec<u8>>,
}

pub static TARGETS: &[Target] = &[
    Target { name: "kafka", run: kafka::run, seeds: kafka::seeds },
    Target { name: "batch", run: batch::run, seeds: batch::seeds },
    Target { name: "amqp", run: amqp::run_frames, seeds: amqp::conversations },
    Target { name: "message", run: amqp::run_message, seeds: amqp::messages },
    Target { name: "login", run: login::run, seeds: || seeds_in("login") },
    Target { name: "template", run: files::run_template, seeds: files::templates },
    Target { name: "load", run: files::run_load, seeds: || seeds_in("load") },
    Target { name: "config", run: files::run_config, seeds: || seeds_in("config") },
    Target { name: "http", run: http::run, seeds: http::seeds },
    Target { name: "recovery", run: recovery::run, seeds: recovery::seeds },
];

/// Stands between the parts of an input. Lengths would not survive a mutation, so a target adds those itself.
const SEPARATOR: &[u8] = b"\n--\n";

fn parts(input: &[u8]) -> impl Iterator<Item = &[u8]> {
    split(input, SEPARATOR)
}

fn split<'a>(input: &'a [u8], separator: &'a [u8]) -> impl Iterator<Item = &'a [u8]> {
    let mut rest = Some(input);
    iter::from_fn(move || {
        let bytes = rest?;
        let end = bytes.windows(separator.len()).position(|window| window == separator);
        rest = end.map(|end| &bytes[end + separator.len()..]);
        Some(&bytes[..end.unwrap_or(bytes.len())])
    })
}

/// `path` is relative to the repository.
fn read(path: &str) -> Vec<u8> {
    fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join(path)).expect("a seed file")
}

fn seeds_in(name: &str) -> Vec<Vec<u8>> {
    split(&read(&format!("proto-tests/fuzz/seeds/{name}.txt")), b"\n====\n").map(<[u8]>::to_vec).collect()
}

#[cfg(test)]
#[path = "../../src/mutation.rs"]
mod mutation;

#[cfg(test)]
mod tests {
    use super::*;

    /// The seed is fixed, so a failure repeats.
    fn survives(name: &str, rounds: usize) {
        let target = TARGETS.iter().find(|target| target.name == name).unwrap();
        let (seeds, mut random) = ((target.seeds)(), fastrand::Rng::with_seed(1));
        for (round, seed) in seeds.iter().cycle().take(rounds).enumerate() {
            let input = if round < seeds.len() { seed.clone() } else { mutation::mutated(seed, &mut random) };
            let outcome = std::panic::catch_unwind(|| (target.run)(&input));
            assert!(outcome.is_ok(), "{name} fails on b\"{}\"", input.escape_ascii());
        }
    }

    macro_rules! rounds {
        ($($target:ident: $rounds:literal),*) => {$(
            #[test]
            fn $target() {
                survives(stringify!($target), $rounds);
            }
        )*};
    }

    rounds!(kafka: 200, batch: 1000, amqp: 300, message: 3000, login: 1000);
    rounds!(template: 300, load: 1000, config: 200, http: 200, recovery: 200);
}
