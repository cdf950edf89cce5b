//! The Kafka listeners: the one of `--kafka`, those of `--listener`, and each further namespace's own.

use std::sync::Arc;

use itertools::Itertools;
use tokio::net::TcpSocket;

use super::StartError;
use super::host::Host;
use super::listen::Listening;
use crate::cluster::Broker;
use crate::config::{Endpoint, HostPort, ListenerSpec, ServerSettings};
use crate::kafka::{self, Listener};
use crate::namespace::{Namespace, PortOrder};
use crate::tls::Tls;

const DEFAULT_PORT: u16 = 9092;

/// A listener that has its ports, and does not accept yet.
pub struct Bound {
    pub spec: ListenerSpec,
    /// By broker: its socket, and perhaps a twin for IPv6.
    sockets: Vec<Vec<Listening>>,
}

/// The first is the listener of `--kafka`.
pub fn bind(given: &ServerSettings, brokers: u8) -> Result<Vec<Bound>, StartError> {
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
        let means_both = (is_main && given.kafka.is_none()) || spec.address.host == "localhost";
        let bind_broker = |broker| {
            let address = spec.address.of_broker(broker).ok_or(StartError::BrokerPorts)?;
            let socket = Listening::on(&address, if is_main { "kafka" } else { "listener" })?;
            let twin = means_both.then(|| socket.ipv6_twin()).flatten();
            Ok::<_, StartError>([socket].into_iter().chain(twin).collect())
        };
        if spec.advertise.as_ref().is_some_and(|advertised| advertised.of_broker(brokers - 1).is_none()) {
            return Err(StartError::BrokerPorts);
        }
        Ok(Bound { sockets: (0..brokers).map(bind_broker).collect::<Result<_, _>>()?, spec })
    };
    specs.into_iter().map(bind_one).collect()
}

pub fn bind_own(given: &ServerSettings, own: &Endpoint, brokers: u8) -> Result<Bound, StartError> {
    let beside_main = || HostPort { port: 0, ..given.kafka.clone().unwrap_or_else(|| given.default_address(0)) };
    let as_main = ServerSettings {
        kafka: Some(own.kafka.clone().unwrap_or_else(beside_main)),
        kafka_protocol: own.kafka_protocol.or(given.kafka_protocol),
        advertise: own.advertise.clone(),
        ..ServerSettings::default()
    };
    Ok(bind(&as_main, brokers)?.remove(0))
}

impl Bound {
    pub(super) fn serve(self, namespace: &Arc<Namespace>, tls: Option<&Arc<Tls>>, host: &Host) -> Arc<Listener> {
        let ports = self.sockets.iter().map(|sockets| sockets[0].address.port()).collect();
        let address = self.sockets[0][0].address;
        let mut listener = Listener::new(&self.spec, address, ports, tls, &host.published, &host.namespaces);
        listener.has_optional_login = host.given.optional_login.unwrap_or_default();
        let listener = Arc::new(listener);
        for (broker, sockets) in (0..).zip(self.sockets) {
            for socket in sockets {
                namespace.clients.spawn(keep_port(socket, broker, namespace.clone(), listener.clone()));
            }
        }
        listener
    }
}

enum Port {
    Open(Listening),
    /// Bound without listening where that works, so that the system lends the port to nobody else.
    Closed(Option<TcpSocket>),
}

/// Takes connections while the broker runs, and refuses them while it is stopped.
fn keep_port(
    socket: Listening,
    broker: Broker,
    namespace: Arc<Namespace>,
    listener: Arc<Listener>,
) -> impl Future<Output = ()> {
    let (mut orders, address, mut port) = (namespace.port_orders(broker), socket.address, Port::Open(socket));
    async move {
        loop {
            let accept = async {
                let Port::Open(socket) = &port else { return std::future::pending().await };
                let serve = |stream| kafka::serve(stream, namespace.clone(), listener.clone(), broker);
                socket.accept_all(|stream| namespace.connections_of(broker).spawn(serve(stream))).await
            };
            let order = tokio::select! {
                biased;
                order = orders.recv() => order,
                () = accept => None,
            };
            let Some(PortOrder { is_open, done }) = order else { return };
            let (next, result) = match port {
                Port::Open(socket) if !is_open => {
                    drop(socket);
                    (Port::Closed(Listening::reserve(address).ok()), Ok(()))
                }
                Port::Closed(reserved) if is_open => {
                    match reserved.map_or_else(|| Listening::reserve(address), Ok).and_then(Listening::open) {
                        Ok(socket) => (Port::Open(socket), Ok(())),
                        Err(error) => (Port::Closed(None), Err(error)),
                    }
                }
                as_ordered => (as_ordered, Ok(())),
            };
            port = next;
            let _ = done.send(result);
        }
    }
}
