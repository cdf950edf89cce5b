//! The Kafka listeners: the one of `--kafka`, those of `--listener`, and each further namespace's own.

use std::sync::Arc;

use itertools::Itertools;

use super::StartError;
use super::host::Host;
use super::listen::Listening;
use crate::config::{Endpoint, HostPort, ListenerSpec, ServerSettings};
use crate::kafka::{self, Listener};
use crate::namespace::Namespace;
use crate::tls::Tls;

const DEFAULT_PORT: u16 = 9092;

/// A listener that has its port, and does not accept yet.
pub struct Bound {
    pub spec: ListenerSpec,
    socket: Listening,
    ipv6_twin: Option<Listening>,
}

/// The first is the listener of `--kafka`.
pub fn bind(given: &ServerSettings) -> Result<Vec<Bound>, StartError> {
    let main = ListenerSpec {
        name: ListenerSpec::MAIN.to_owned(),
        protocol: given.kafka_protocol.unwrap_or_default(),
        address: given.kafka.clone().unwrap_or_else(|| given.default_address(DEFAULT_PORT)),
        advertise: given.advertise.clone(),
    };
    let specs = [main].into_iter().chain(given.listener.iter().flatten().cloned()).collect_vec();
    if let Some(name) = specs.iter().map(|spec| spec.name.to_ascii_lowercase()).duplicates().next() {
        return Err(StartError::ListenerName(name));
    }
    let bind_one = |spec: ListenerSpec| {
        let is_main = spec.name == ListenerSpec::MAIN;
        let socket = Listening::on(&spec.address, if is_main { "kafka" } else { "listener" })?;
        let means_both = (is_main && given.kafka.is_none()) || spec.address.host == "localhost";
        Ok(Bound { ipv6_twin: means_both.then(|| socket.ipv6_twin()).flatten(), socket, spec })
    };
    specs.into_iter().map(bind_one).collect()
}

pub fn bind_own(given: &ServerSettings, own: &Endpoint) -> Result<Bound, StartError> {
    let beside_main = || HostPort { port: 0, ..given.kafka.clone().unwrap_or_else(|| given.default_address(0)) };
    let as_main = ServerSettings {
        kafka: Some(own.kafka.clone().unwrap_or_else(beside_main)),
        kafka_protocol: own.kafka_protocol.or(given.kafka_protocol),
        advertise: own.advertise.clone(),
        ..ServerSettings::default()
    };
    Ok(bind(&as_main)?.remove(0))
}

impl Bound {
    pub(super) fn serve(self, namespace: &Arc<Namespace>, tls: Option<&Arc<Tls>>, host: &Host) -> Arc<Listener> {
        let mut listener = Listener::new(&self.spec, self.socket.address, tls, &host.published, &host.namespaces);
        listener.has_optional_login = host.given.optional_login.unwrap_or_default();
        let listener = Arc::new(listener);
        let tasks = &namespace.clients;
        for listening in [self.socket].into_iter().chain(self.ipv6_twin) {
            let (connections, namespace, listener) = (tasks.clone(), namespace.clone(), listener.clone());
            tasks.spawn(listening.accept_all(move |stream| {
                connections.spawn(kafka::serve(stream, namespace.clone(), listener.clone()))
            }));
        }
        listener
    }
}
