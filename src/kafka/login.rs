//! What comes before a connection is served: TLS, then SASL, as its listener's protocol has them.
//!
//! The outcome is a [`Client`], which binds the connection to a namespace and a principal for good. Until then only
//! ApiVersions and the SASL requests are read, in small frames and under one deadline. The deadlines are in real
//! time, so that a test that moves the namespace's clock does not cut off a login.

use tokio::net::TcpStream;
use tokio::time::timeout;

use super::connection::Close;
use super::context::Client;
use super::inbox::Inbox;
use super::outbox::Outbox;
use super::sasl::{Lease, Login};
use super::transport;
use crate::auth::Principal;
use crate::config::Protocol;

/// A connection that may be served.
pub struct Admitted {
    pub client: Client,
    pub inbox: Inbox,
    pub outbox: Outbox,
    pub lease: Option<Lease>,
}

/// `stranger` is anonymous, and in the listener's own namespace.
pub async fn admit(stream: TcpStream, stranger: Client) -> Result<Admitted, Close> {
    if stranger.listener.protocol == Protocol::Plaintext {
        let admitted = Admitted::new(stranger, transport::split(stream));
        if !admitted.client.listener.has_optional_login {
            return Ok(admitted);
        }
        let deadline = admitted.client.namespace.config().max_idle;
        return Box::pin(timeout(deadline, admitted.log_in())).await.or(Err(Close::Idle))?;
    }
    // Boxed, so that a connection does not carry the handshakes' state for life.
    let deadline = stranger.namespace.config().login_timeout;
    Box::pin(timeout(deadline, shake_hands(stream, stranger))).await.or(Err(Close::LoginTimeout))?
}

async fn shake_hands(stream: TcpStream, mut client: Client) -> Result<Admitted, Close> {
    let listener = client.listener.clone();
    let halves = match &listener.tls {
        None => transport::split(stream),
        Some(tls) => {
            // As in Kafka, client certificates are for SSL listeners; on the others SASL says who the client is.
            let checks_clients = !listener.protocol.has_sasl();
            let secured = tls.accept(stream, &client.advertised().host, checks_clients).await.map_err(Close::Tls)?;
            if let Some(subject) = &secured.subject {
                client.caller.principal = Principal::user(subject);
            }
            transport::split_tls(secured.stream)
        }
    };
    let mut admitted = Admitted::new(client, halves);
    if !listener.protocol.has_sasl() {
        return Ok(admitted);
    }
    admitted.inbox.max_frame_bytes = admitted.client.namespace.config().max_login_bytes;
    admitted.log_in().await
}

impl Admitted {
    fn new(client: Client, (reader, writer): (transport::Reader, transport::Writer)) -> Self {
        let commons = &client.listener.namespaces.commons;
        let inbox = Inbox::new(reader, client.namespace.config().max_request_bytes, commons.arriving.clone());
        Self { outbox: Outbox::new(writer, &commons.unread), client, inbox, lease: None }
    }

    async fn log_in(mut self) -> Result<Self, Close> {
        if let Some((known, lease)) = Login::new(&self.client, &mut self.inbox, &mut self.outbox).first().await? {
            self.inbox.max_frame_bytes = known.namespace.config().max_request_bytes;
            (self.client, self.lease) = (known, lease);
        }
        Ok(self)
    }
}
