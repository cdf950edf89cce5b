//! The benchmark's workloads, with too little work to measure anything.

use std::process::Command;

use proto_tests::Broker;

/// Whether it succeeded, and what it printed.
fn bench(arguments: &[&str]) -> (bool, String) {
    let output = Command::new(env!("CARGO_BIN_EXE_bench")).args(["kafka", "--quick"]).args(arguments).output().unwrap();
    eprint!("{}", String::from_utf8_lossy(&output.stderr));
    (output.status.success(), String::from_utf8(output.stdout).unwrap())
}

#[test]
#[cfg(target_os = "linux")]
fn every_workload_runs() {
    let (succeeded, figures) = bench(&[]);
    assert!(succeeded && figures.contains("cpu_us_per_mb"), "{figures}");
}

#[test]
fn what_a_broker_cannot_do_is_reported_and_the_rest_is_run() {
    let broker = Broker::with(&["--set", "message.max.bytes=1000"]);
    let address = broker.kafka_address().to_string();
    let (succeeded, figures) = bench(&["--address", &address, "--only", "records,tls,writers"]);
    let lines: Vec<_> = figures.lines().collect();
    let has = |workload: &str, words: &str| lines.iter().any(|line| line.starts_with(workload) && line.contains(words));
    assert!(!succeeded && has("records", "MessageTooLarge"), "{figures}");
    assert!(has("tls", "skipped") && has("writers", "request_per_s"), "{figures}");
}
