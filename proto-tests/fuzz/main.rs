//! One instrumented program for all targets. `run` sets the two variables.

#![no_main]

use std::sync::LazyLock;
use std::{env, fs};

use penstock::fuzz::{TARGETS, Target};

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let name = env::var("FUZZ_TARGET").expect("FUZZ_TARGET is set");
    TARGETS.iter().find(|target| target.name == name).expect("FUZZ_TARGET names a target")
});

fn sow() {
    let corpus = env::var("FUZZ_CORPUS").expect("FUZZ_CORPUS is set");
    for (number, seed) in (TARGET.seeds)().iter().enumerate() {
        fs::write(format!("{corpus}/seed-{number}"), seed).expect("write a seed");
    }
}

libfuzzer_sys::fuzz_target!(init: sow(), |input: &[u8]| (TARGET.run)(input));
