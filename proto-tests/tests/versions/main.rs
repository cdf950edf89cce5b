//! One test for each version of each request that the broker advertises.
//!
//! A probe gets a fresh broker, and a connection on which its request is pinned to the version under test. To cover
//! another request, write a probe in the file of its family and add it to that file's `PROBES`.

mod acls;
mod cluster;
mod configs;
mod consumers;
mod fuzz;
mod groups;
mod records;
mod sasl;
mod topics;
mod transactions;

use std::process::ExitCode;

use kafka_protocol::messages::ApiKey;
use libtest_mimic::{Arguments, Failed, Trial};
use proto_tests::Broker;
use proto_tests::wire::Connection;

type Probe = fn(&mut Connection, i16);
type Family = &'static [(ApiKey, Probe)];

/// Each family's probes, with the flags that their broker needs.
const FAMILIES: &[(Family, &[&str])] = &[
    (acls::PROBES, acls::FLAGS),
    (cluster::PROBES, &[]),
    (configs::PROBES, &[]),
    (consumers::PROBES, &[]),
    (groups::PROBES, &[]),
    (records::PROBES, &[]),
    (sasl::CREDENTIAL_PROBES, &[]),
    (sasl::LOGIN_PROBES, sasl::LOGIN_FLAGS),
    (topics::PROBES, &[]),
    (transactions::PROBES, &[]),
];

fn main() -> ExitCode {
    let advertised = Broker::start().connect().advertised().clone();
    let mut trials = Vec::new();
    for (&key, versions) in &advertised {
        let api = ApiKey::try_from(key).unwrap_or_else(|()| panic!("the unknown API key {key} is advertised"));
        for version in versions.clone() {
            trials.push(Trial::test(format!("{api:?}::v{version}"), move || run_probe(api, version)));
        }
    }
    trials.push(Trial::test("every_probed_request_is_advertised", move || {
        let probed = FAMILIES.iter().flat_map(|(probes, _)| *probes).map(|(api, _)| *api);
        let missing: Vec<_> = probed.filter(|api| !advertised.contains_key(&(*api as i16))).collect();
        if missing.is_empty() { Ok(()) } else { Err(format!("not advertised: {missing:?}").into()) }
    }));
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}

fn run_probe(api: ApiKey, version: i16) -> Result<(), Failed> {
    let (probe, flags) = FAMILIES
        .iter()
        .find_map(|(probes, flags)| probes.iter().find(|(probed, _)| *probed == api).map(|(_, probe)| (probe, flags)))
        .ok_or("advertised, but there is no probe for it")?;
    let broker = Broker::with(flags);
    let mut kafka = broker.connect();
    kafka.pin(api, version);
    kafka.transcript = Some(Vec::new());
    probe(&mut kafka, version);
    let requests = kafka.transcript.take().unwrap_or_default();
    fuzz::save_seed(&broker, &format!("{api:?}-{version}"), flags, &requests);
    fuzz::send_mutations(&broker, api, version, &requests);
    if kafka.has_sent(api, version) { Ok(()) } else { Err("the probe never sent this version".into()) }
}
