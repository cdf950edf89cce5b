//! Framing, correlation and the choice of versions.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind, Read, Write};
use std::marker::PhantomData;
use std::net::{SocketAddr, TcpStream};
use std::ops::RangeInclusive;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::messages::{ApiKey, ApiVersionsRequest, RequestHeader, ResponseHeader};
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, Request};
use rustls::crypto::ring;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, ClientConnection, RootCertStore};

use super::{assert_ok, text};
use crate::wait::PATIENCE;

pub const CLIENT_ID: &str = "proto-tests";

/// How long to listen for an answer that should not come. A slow machine can hide a fault here, but not invent one.
const SILENCE: Duration = Duration::from_millis(50);

pub struct Connection {
    address: SocketAddr,
    stream: TcpStream,
    tls: Option<ClientConnection>,
    last_correlation_id: i32,
    advertised: BTreeMap<i16, RangeInclusive<i16>>,
    pinned: BTreeMap<i16, i16>,
    sent: BTreeSet<(i16, i16)>,
    pub client_id: String,
    /// If set, each request is added to it, without its length.
    pub transcript: Option<Vec<Vec<u8>>>,
}

/// A request that has been sent and not yet answered. Answers come in the order of their requests.
#[must_use]
pub struct Pending<R> {
    correlation_id: i32,
    version: i16,
    request: PhantomData<R>,
}

impl<R: Request> Pending<R> {
    #[track_caller]
    fn decode(&self, version: i16, mut message: Bytes) -> R::Response {
        let header = ResponseHeader::decode(&mut message, R::Response::header_version(version)).expect("a header");
        assert_eq!(header.correlation_id, self.correlation_id, "the answer belongs to another request");
        let response = R::Response::decode(&mut message, version).expect("a well-formed answer");
        assert!(message.is_empty(), "{} bytes follow the answer", message.len());
        response
    }
}

/// A request that is encoded once, to be sent any number of times and on any connection to the same broker.
pub struct Prepared<R> {
    pub frame: Vec<u8>,
    pending: Pending<R>,
}

impl<R: Request> Prepared<R> {
    /// Decodes what [`Connection::receive_frame`] has read.
    #[track_caller]
    pub fn answer(&self, message: Bytes) -> R::Response {
        self.pending.decode(self.pending.version, message)
    }
}

impl Connection {
    /// Connects, and asks which versions the broker serves.
    pub fn open(address: SocketAddr) -> Self {
        Self::open_with(address, None)
    }

    /// Like [`open`](Self::open), over TLS. `authority` is a PEM file with the certificate to trust.
    pub fn open_tls(address: SocketAddr, authority: &Path) -> Self {
        let mut roots = RootCertStore::empty();
        roots.add(CertificateDer::from_pem_file(authority).expect("a PEM certificate")).expect("a usable CA");
        #[expect(deprecated, reason = "the broker has no post-quantum key exchange either")]
        let config = ClientConfig::builder_with_provider(Arc::new(ring::default_provider()));
        let config = config.with_safe_default_protocol_versions().expect("TLS versions");
        let config = Arc::new(config.with_root_certificates(roots).with_no_client_auth());
        Self::open_with(address, Some(ClientConnection::new(config, address.ip().into()).expect("a TLS client")))
    }

    fn open_with(address: SocketAddr, tls: Option<ClientConnection>) -> Self {
        let stream = TcpStream::connect(address).expect("connect to the broker");
        stream.set_nodelay(true).expect("set TCP_NODELAY");
        stream.set_read_timeout(Some(PATIENCE)).expect("set a timeout");
        stream.set_write_timeout(Some(PATIENCE)).expect("set a timeout");
        let mut connection = Self {
            address,
            stream,
            tls,
            last_correlation_id: 0,
            advertised: BTreeMap::new(),
            pinned: BTreeMap::new(),
            sent: BTreeSet::new(),
            client_id: CLIENT_ID.to_owned(),
            transcript: None,
        };
        let response = connection.call_at(0, &ApiVersionsRequest::default());
        assert_ok(response.error_code);
        connection.advertised =
            response.api_keys.iter().map(|api| (api.api_key, api.min_version..=api.max_version)).collect();
        connection.sent.clear();
        connection
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The versions that the broker serves, by API key.
    pub fn advertised(&self) -> &BTreeMap<i16, RangeInclusive<i16>> {
        &self.advertised
    }

    /// From now on sends `api` at this version instead of the newest.
    pub fn pin(&mut self, api: ApiKey, version: i16) {
        self.pinned.insert(api as i16, version);
    }

    /// The version at which `R` will be sent: the pinned one, or else the newest that both sides know.
    pub fn version<R: Request>(&self) -> i16 {
        self.version_up_to::<R>(R::VERSIONS.max)
    }

    pub(super) fn version_up_to<R: Request>(&self, limit: i16) -> i16 {
        let served = self.advertised.get(&R::KEY).unwrap_or_else(|| panic!("API {} is not advertised", R::KEY));
        self.pinned.get(&R::KEY).copied().unwrap_or(limit.min(*served.end()))
    }

    pub fn has_sent(&self, api: ApiKey, version: i16) -> bool {
        self.sent.contains(&(api as i16, version))
    }

    #[track_caller]
    pub fn call<R: Request>(&mut self, request: &R) -> R::Response {
        self.call_at(self.version::<R>(), request)
    }

    #[track_caller]
    pub fn call_at<R: Request>(&mut self, version: i16, request: &R) -> R::Response {
        let pending = self.send_at(version, request);
        self.receive(pending)
    }

    pub fn send<R: Request>(&mut self, request: &R) -> Pending<R> {
        self.send_at(self.version::<R>(), request)
    }

    pub fn send_at<R: Request>(&mut self, version: i16, request: &R) -> Pending<R> {
        self.send_body(version, &encode(request, version))
    }

    /// Sends a sound header for `R` in front of any bytes.
    pub fn send_body<R: Request>(&mut self, version: i16, body: &[u8]) -> Pending<R> {
        let Prepared { frame, pending } = self.prepare_body(version, body);
        self.send_bytes(&frame);
        self.sent.insert((R::KEY, version));
        self.transcript.iter_mut().for_each(|requests| requests.push(frame[4..].to_vec()));
        pending
    }

    pub fn prepare<R: Request>(&mut self, request: &R) -> Prepared<R> {
        let version = self.version::<R>();
        self.prepare_body(version, &encode(request, version))
    }

    fn prepare_body<R: Request>(&mut self, version: i16, body: &[u8]) -> Prepared<R> {
        self.last_correlation_id += 1;
        let mut message = Vec::new();
        RequestHeader::default()
            .with_request_api_key(R::KEY)
            .with_request_api_version(version)
            .with_correlation_id(self.last_correlation_id)
            .with_client_id(Some(text(&self.client_id)))
            .encode(&mut message, R::header_version(version))
            .expect("encode a header");
        message.extend_from_slice(body);
        let pending = Pending { correlation_id: self.last_correlation_id, version, request: PhantomData };
        Prepared { frame: frame(&message), pending }
    }

    /// Writes to the socket without any framing.
    pub fn send_bytes(&mut self, bytes: &[u8]) {
        let written = match &mut self.tls {
            Some(tls) => rustls::Stream::new(tls, &mut self.stream).write_all(bytes),
            None => self.stream.write_all(bytes),
        };
        written.expect("write to the broker");
    }

    #[track_caller]
    pub fn receive<R: Request>(&mut self, pending: Pending<R>) -> R::Response {
        self.receive_at(pending.version, pending)
    }

    /// Reads an answer that has another version than its request.
    #[track_caller]
    pub fn receive_at<R: Request>(&mut self, version: i16, pending: Pending<R>) -> R::Response {
        pending.decode(version, self.receive_frame())
    }

    /// Reads what follows the next length.
    #[track_caller]
    pub fn receive_frame(&mut self) -> Bytes {
        let mut length = [0; 4];
        self.read_exact(&mut length).expect("an answer");
        let mut message = vec![0; u32::from_be_bytes(length) as usize];
        self.read_exact(&mut message).expect("the rest of the answer");
        message.into()
    }

    fn read_exact(&mut self, buffer: &mut [u8]) -> io::Result<()> {
        match &mut self.tls {
            Some(tls) => rustls::Stream::new(tls, &mut self.stream).read_exact(buffer),
            None => self.stream.read_exact(buffer),
        }
    }

    /// Whether the broker neither answers nor hangs up for a moment.
    pub fn is_silent(&mut self) -> bool {
        self.stream.set_read_timeout(Some(SILENCE)).expect("set a timeout");
        let peeked = self.stream.peek(&mut [0]);
        self.stream.set_read_timeout(Some(PATIENCE)).expect("set a timeout");
        peeked.is_err_and(|error| matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut))
    }

    /// Waits for the broker to hang up without another word.
    #[track_caller]
    pub fn assert_closed(&mut self) {
        match self.stream.read(&mut [0]) {
            Ok(0) => {}
            Err(error) if error.kind() == ErrorKind::ConnectionReset => {}
            Ok(_) => panic!("the broker answered instead of closing the connection"),
            Err(error) => panic!("the broker kept the connection open: {error}"),
        }
    }
}

fn encode(request: &impl Request, version: i16) -> Vec<u8> {
    let mut body = Vec::new();
    request.encode(&mut body, version).expect("the request fits its version");
    body
}

/// Puts the length in front of a message.
pub fn frame(message: &[u8]) -> Vec<u8> {
    [&(message.len() as u32).to_be_bytes(), message].concat()
}
