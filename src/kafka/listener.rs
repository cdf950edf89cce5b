//! What the connections of one listener share.

use std::net::SocketAddr;
use std::sync::Arc;

use parking_lot::RwLock;

use crate::config::{HostPort, ListenerSpec, Protocol};
use crate::namespace::Namespaces;
use crate::published::{Arrival, Published};
use crate::tls::Tls;

pub struct Listener {
    pub name: String,
    pub protocol: Protocol,
    /// Though its protocol is PLAINTEXT, a client may log in.
    pub has_optional_login: bool,
    /// Where it listens, with the port that it got.
    pub address: SocketAddr,
    pub(super) tls: Option<Arc<Tls>>,
    pub(super) namespaces: Arc<Namespaces>,
    advertise: RwLock<Option<HostPort>>,
    published: Arc<Published>,
}

impl Listener {
    /// `tls` must be there if the protocol has it.
    pub fn new(
        spec: &ListenerSpec,
        address: SocketAddr,
        tls: Option<&Arc<Tls>>,
        published: &Arc<Published>,
        namespaces: &Arc<Namespaces>,
    ) -> Self {
        Self {
            name: spec.name.clone(),
            protocol: spec.protocol,
            has_optional_login: false,
            address,
            tls: spec.protocol.has_tls().then(|| tls.expect("TLS is set up if a listener has it").clone()),
            advertise: RwLock::new(spec.advertise.clone()),
            published: published.clone(),
            namespaces: namespaces.clone(),
        }
    }

    /// Where a client is told that the broker is.
    pub fn advertised(&self, arrival: Arrival) -> HostPort {
        self.published.address(arrival, self.address.port(), self.advertise.read().as_ref())
    }

    /// Takes effect at once, on open connections too.
    pub fn advertise(&self, address: HostPort) {
        *self.advertise.write() = Some(address);
    }
}
