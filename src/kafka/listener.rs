//! What the connections of one listener share.

use std::net::SocketAddr;
use std::sync::Arc;

use crate::cluster::Broker;
use crate::config::{HostPort, ListenerSpec, Protocol};
use crate::namespace::Namespaces;
use crate::published::{Arrival, Published};
use crate::tls::Tls;

pub struct Listener {
    pub name: String,
    pub protocol: Protocol,
    /// Though its protocol is PLAINTEXT, a client may log in.
    pub has_optional_login: bool,
    /// Where the first broker listens, with the port that it got.
    pub address: SocketAddr,
    /// By broker.
    ports: Vec<u16>,
    pub(super) tls: Option<Arc<Tls>>,
    pub(super) namespaces: Arc<Namespaces>,
    advertise: Option<HostPort>,
    published: Arc<Published>,
}

impl Listener {
    /// `tls` must be there if the protocol has it.
    pub fn new(
        spec: &ListenerSpec,
        address: SocketAddr,
        ports: Vec<u16>,
        tls: Option<&Arc<Tls>>,
        published: &Arc<Published>,
        namespaces: &Arc<Namespaces>,
    ) -> Self {
        Self {
            name: spec.name.clone(),
            protocol: spec.protocol,
            has_optional_login: false,
            address,
            ports,
            tls: spec.protocol.has_tls().then(|| tls.expect("TLS is set up if a listener has it").clone()),
            advertise: spec.advertise.clone(),
            published: published.clone(),
            namespaces: namespaces.clone(),
        }
    }

    /// The port that serves a broker, counted from 0. A guest namespace may have more brokers than there are ports.
    pub fn port_of(&self, broker: Broker) -> Broker {
        broker % self.ports.len() as Broker
    }

    /// Where a client is told that a broker is.
    pub fn advertised(&self, arrival: Arrival, broker: Broker) -> HostPort {
        let port = self.port_of(broker);
        let advertise = self.advertise.as_ref().and_then(|first| first.of_broker(port));
        self.published.address(arrival, self.ports[usize::from(port)], advertise.as_ref())
    }

    /// Those of all brokers, for a client on this machine.
    pub fn addresses(&self) -> Vec<HostPort> {
        (0..self.ports.len() as Broker)
            .map(|broker| self.advertised(Arrival::direct(self.address.ip()), broker))
            .collect()
    }
}
