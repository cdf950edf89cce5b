//! The AMQP listeners: that of `--amqp`, and that of `--amqps` with TLS.

use std::net::SocketAddr;
use std::sync::Arc;

use super::listen::{ListenError, Listening};
use crate::amqp;
use crate::config::{HostPort, ServerSettings};
use crate::namespace::Namespaces;
use crate::tls::Tls;

/// Ethernet's. The .NET AMQP library shrinks its receive buffer to 8 KiB once it has connected. That is less than one
/// of loopback's segments, so TCP would pass on a buffer's worth only every 200 ms.
#[cfg(unix)]
const SEGMENT_BYTES: u32 = 1460;

/// A listener that has its port, and does not accept yet.
pub struct Bound {
    socket: Listening,
    ipv6_twin: Option<Listening>,
}

/// The plain listener, and the one with TLS.
pub fn bind(given: &ServerSettings) -> Result<[Option<Bound>; 2], ListenError> {
    let bind_one = |address: Option<&HostPort>, flag| {
        let Some(address) = address else { return Ok(None) };
        let socket = Listening::on(address, flag)?;
        Ok(Some(Bound { ipv6_twin: (address.host == "localhost").then(|| socket.ipv6_twin()).flatten(), socket }))
    };
    Ok([bind_one(given.amqp.as_ref(), "amqp")?, bind_one(given.amqps.as_ref(), "amqps")?])
}

impl Bound {
    pub(super) fn serve(self, namespaces: &Arc<Namespaces>, tls: Option<&Arc<Tls>>) -> SocketAddr {
        let (address, tasks) = (self.socket.address, &namespaces.default.clients);
        for listening in [self.socket].into_iter().chain(self.ipv6_twin) {
            #[cfg(unix)]
            let _ = socket2::SockRef::from(&listening.socket).set_tcp_mss(SEGMENT_BYTES);
            let (connections, namespaces, tls) = (tasks.clone(), namespaces.clone(), tls.cloned());
            let serve = move |stream| connections.spawn(amqp::serve(stream, namespaces.clone(), tls.clone()));
            tasks.spawn(async move { listening.accept_all(serve).await });
        }
        address
    }
}
