//! What the connections of one listener share.

use std::net::SocketAddr;
use std::sync::Arc;

use parking_lot::RwLock;

use crate::config::{HostPort, ListenerSpec, Protocol};
use crate::tls::Tls;

pub struct Listener {
    pub name: String,
    pub protocol: Protocol,
    /// Where it listens, with the port that it got.
    pub address: SocketAddr,
    pub(super) tls: Option<Arc<Tls>>,
    advertise: RwLock<Option<HostPort>>,
}

impl Listener {
    /// `tls` must be there if the protocol has it.
    pub fn new(spec: &ListenerSpec, address: SocketAddr, tls: Option<&Arc<Tls>>) -> Self {
        Self {
            name: spec.name.clone(),
            protocol: spec.protocol,
            address,
            tls: spec.protocol.has_tls().then(|| tls.expect("TLS is set up if a listener has it").clone()),
            advertise: RwLock::new(spec.advertise.clone()),
        }
    }

    /// Where a client that connected to `local` is told that the broker is.
    pub fn advertised(&self, local: SocketAddr) -> HostPort {
        self.advertise.read().clone().unwrap_or_else(|| local.into())
    }

    /// Takes effect at once, on open connections too.
    pub fn advertise(&self, address: HostPort) {
        *self.advertise.write() = Some(address);
    }
}
