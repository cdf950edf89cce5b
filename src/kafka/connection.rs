//! One client's connection. Its task handles every request that has arrived, in place, and sends the
//! answers together and in order. A bad request ends this connection and nothing else.

use std::io;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{self, Waker};
use std::time::Duration;

use bytes::{Buf, Bytes};
use kafka_protocol::messages::ApiKey;
use kafka_protocol::protocol::decode_request_header_from_buffer;
use tokio::net::TcpStream;
use tokio::time::{Instant, Sleep};
use tracing::warn;

use super::Listener;
use super::apis::{Api, Serve};
use super::context::{Client, Context};
use super::inbox::Inbox;
use super::outbox::Outbox;
use super::reply::Reply;
use super::requests::{api_versions, produce};
use super::transport;
use crate::namespace::Namespace;

/// Why a connection ends.
#[derive(Debug, thiserror::Error)]
pub enum Close {
    #[error("the client has gone")]
    Gone,
    #[error("it was idle for connections.max.idle.ms")]
    Idle,
    #[error("{0}")]
    Io(#[from] io::Error),
    #[error(
        "it claims a request of {claimed} bytes, and socket.request.max.bytes is {limit}; is it a Kafka client without TLS?"
    )]
    FrameSize { claimed: i32, limit: usize },
    #[error("API key {0} is not served")]
    UnknownApi(i16),
    #[error("{api:?} v{version} is not served")]
    UnknownVersion { api: ApiKey, version: i16 },
    #[error("a request is malformed: {0:?}")]
    Malformed(String),
    #[error("a response cannot be encoded: {0:?}")]
    Unencodable(String),
    #[error("a Produce with acks=0 failed, and closing is the only way to say so: {0}")]
    UnacknowledgedFailure(String),
}

impl Close {
    fn is_ordinary(&self) -> bool {
        use io::ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionReset};
        match self {
            Self::Io(error) => matches!(error.kind(), BrokenPipe | ConnectionAborted | ConnectionReset),
            other => matches!(other, Self::Gone | Self::Idle),
        }
    }
}

pub async fn serve(stream: TcpStream, namespace: Arc<Namespace>, listener: Arc<Listener>) {
    let (Ok(address), Ok(local)) = (stream.peer_addr(), stream.local_addr()) else { return };
    let config = namespace.config();
    let Some(_counted) = namespace.count_connection() else { return };
    let client = Client {
        address,
        advertised: listener.advertise.clone().unwrap_or_else(|| local.into()),
        namespace: namespace.clone(),
    };
    let (reader, writer) = transport::split(stream);
    let mut connection = Connection {
        client: &client,
        inbox: Inbox::new(reader, config.max_request_bytes),
        outbox: Outbox::new(writer),
    };
    let Err(close) = connection.run(config.max_idle).await;
    if !close.is_ordinary() {
        warn!(namespace = namespace.name, "closing the connection from {address}: {close}");
        // The requests before the bad one have taken effect, so their answers go out if they can at once.
        let _ = pin!(connection.outbox.send()).poll(&mut task::Context::from_waker(Waker::noop()));
    }
}

struct Connection<'a> {
    client: &'a Client,
    inbox: Inbox,
    outbox: Outbox,
}

impl<'a> Connection<'a> {
    async fn run(&mut self, max_idle: Option<Duration>) -> Result<std::convert::Infallible, Close> {
        let max_idle = max_idle.unwrap_or(crate::limits::CLOCK_STEP);
        // In real time: when a test moves the namespace's clock, its clients have not been silent.
        let mut idle = pin!(tokio::time::sleep(max_idle));
        loop {
            self.handle_arrived().await?;
            let last_active = Instant::now();
            tokio::select! {
                biased;
                exchanged = self.exchange() => exchanged?,
                () = sleep_on(idle.as_mut(), last_active + max_idle) => return Err(Close::Idle),
            }
        }
    }

    async fn handle_arrived(&mut self) -> Result<(), Close> {
        let mut produces = Vec::new();
        loop {
            let (cx, body) = match self.next_request() {
                Ok(Some(request)) => request,
                finished_or_bad => {
                    self.produce(produces).await?;
                    return finished_or_bad.map(drop);
                }
            };
            let reply = match cx.api.serve {
                Serve::Produce => {
                    produces.push((cx, body));
                    continue;
                }
                Serve::Now(answer) => {
                    self.produce(std::mem::take(&mut produces)).await?;
                    if cx.api.serves(cx.version) { answer(&cx, body)? } else { api_versions::refuse(&cx)? }
                }
                Serve::Later(answer) => {
                    self.produce(std::mem::take(&mut produces)).await?;
                    self.park(answer(&cx, body)).await??
                }
            };
            self.answer(&cx, reply);
        }
    }

    fn next_request(&mut self) -> Result<Option<(Context<'a>, Bytes)>, Close> {
        let frame = if self.outbox.has_room() { self.inbox.next_frame()? } else { None };
        let Some(mut frame) = frame else { return Ok(None) };
        let mut start = frame.get(..4).ok_or_else(|| Close::Malformed("it has no header".into()))?;
        let (key, version) = (start.get_i16(), start.get_i16());
        let api = Api::find(key).ok_or(Close::UnknownApi(key))?;
        // A client has to ask before it can know which versions of the question are served.
        if !api.serves(version) && api.key != ApiKey::ApiVersions {
            return Err(Close::UnknownVersion { api: api.key, version });
        }
        let header =
            decode_request_header_from_buffer(&mut frame).map_err(|error| Close::Malformed(error.to_string()))?;
        Ok(Some((Context::new(self.client, api, header), frame)))
    }

    async fn produce(&mut self, requests: Vec<(Context<'_>, Bytes)>) -> Result<(), Close> {
        if requests.is_empty() {
            return Ok(());
        }
        for ((cx, _), reply) in requests.iter().zip(produce::handle_all(&requests)) {
            let reply = reply?;
            // Without acknowledgements, not reading is the only way to slow a producer down.
            let pause = reply.hold.filter(|_| reply.is_silent());
            self.answer(cx, reply);
            if let Some(hold) = pause {
                self.park(cx.namespace.wait_out(hold)).await?;
            }
        }
        Ok(())
    }

    fn answer(&mut self, cx: &Context<'_>, reply: Reply) {
        let namespace = cx.namespace;
        let took = namespace.clock.now().instant.saturating_duration_since(cx.arrived.instant);
        namespace.metrics.request(
            cx.api.key as i16,
            &cx.api.key,
            took + reply.hold.map_or(Duration::ZERO, |hold| hold.delay),
        );
        if reply.is_silent() {
            return;
        }
        if let Some(durable) = namespace.durability() {
            self.outbox.wait_for(durable);
        }
        if let Some(hold) = reply.hold {
            let namespace = namespace.clone();
            self.outbox.wait_for(async move {
                namespace.wait_out(hold).await;
                Ok(())
            });
        }
        self.outbox.push(reply);
    }

    /// Waits for a request's answer. Earlier answers go out meanwhile, and a client that leaves is noticed.
    async fn park<T>(&mut self, answer: impl Future<Output = T>) -> Result<T, Close> {
        let mut answer = pin!(answer);
        loop {
            tokio::select! {
                biased;
                answer = &mut answer => return Ok(answer),
                exchanged = self.exchange() => exchanged?,
            }
        }
    }

    /// Sends all that is queued or receives some more, whichever is done first.
    async fn exchange(&mut self) -> Result<(), Close> {
        tokio::select! {
            biased;
            sent = self.outbox.send(), if !self.outbox.is_empty() => Ok(sent?),
            received = self.inbox.receive(), if self.inbox.has_room() => received,
            else => std::future::pending().await,
        }
    }
}

/// Sleeps until `deadline` on a timer that is set no later, and is only set again when it fires.
async fn sleep_on(mut timer: Pin<&mut Sleep>, deadline: Instant) {
    timer.as_mut().await;
    timer.as_mut().reset(deadline);
    timer.await;
}
