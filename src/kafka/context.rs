//! What a handler knows besides its request: who asks, at which version, and of which namespace.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use bytes::{Buf, Bytes};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::{ApiKey, RequestHeader};
use kafka_protocol::protocol::{Decodable, Encodable, StrBytes};
use uuid::Uuid;

use super::apis::Api;
use super::connection::Close;
use super::failure::Failure;
use super::{Listener, metered};
use crate::auth::keys::Grant;
use crate::auth::{Caller, Operation, Principal, Resource};
use crate::capacity::Limit;
use crate::clock::Now;
use crate::cluster::Broker;
use crate::config::HostPort;
use crate::limits::ANSWER_BYTES;
use crate::namespace::{Hit, Namespace, Topic};
use crate::published::Arrival;

/// The same for all requests of a connection, once it has logged in.
#[derive(Clone)]
pub struct Client {
    pub namespace: Arc<Namespace>,
    pub caller: Caller,
    pub listener: Arc<Listener>,
    /// Its software stops sending for the `throttle_time_ms` of each answer (KIP-219).
    pub pauses: Arc<AtomicBool>,
    pub arrival: Arrival,
    /// Which of the listener's ports it came to, and so to which broker.
    pub port: Broker,
}

impl Client {
    /// Where this client is told that the broker is.
    pub fn advertised(&self) -> HostPort {
        self.listener.advertised(self.arrival, self.port)
    }

    /// The broker that it has reached. Where a guest's brokers share a port, that is the first of them that runs.
    pub fn broker(&self) -> Broker {
        let mut running = self.namespace.cluster().running();
        running.find(|&broker| self.listener.port_of(broker) == self.port).unwrap_or(self.port)
    }

    /// This connection, as a login has shown it to be.
    pub fn bound_to(&self, namespace: &Arc<Namespace>, principal: Principal, grant: Option<Grant>) -> Self {
        Self { namespace: namespace.clone(), caller: Caller { principal, grant, ..self.caller }, ..self.clone() }
    }

    pub fn is_same_as(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.namespace, &other.namespace) && self.caller == other.caller
    }
}

pub struct Context<'a> {
    pub client: &'a Client,
    pub namespace: &'a Arc<Namespace>,
    pub api: &'static Api,
    pub version: i16,
    pub header: RequestHeader,
    pub arrived: Now,
    /// The fault that has struck this request.
    pub hit: Option<Box<Hit>>,
    /// The memory that has been claimed for its answer.
    cost: AtomicUsize,
}

impl<'a> Context<'a> {
    /// Splits a request into its context and its body.
    pub fn read(client: &'a Client, mut frame: Bytes) -> Result<(Self, Bytes), Close> {
        let mut start = frame.get(..4).ok_or_else(|| Close::Malformed("it has no header".into()))?;
        let (key, version) = (start.get_i16(), start.get_i16());
        let api = Api::find(key).ok_or(Close::UnknownApi(key))?;
        // A client has to ask before it can know which versions of the question are served.
        if !api.serves(version) && api.key != ApiKey::ApiVersions {
            return Err(Close::UnknownVersion { api: api.key, version });
        }
        let header = metered::decode(&mut frame, api.key.request_header_version(version)).map_err(Close::Malformed)?;
        let namespace = &client.namespace;
        Ok((
            Self {
                client,
                namespace,
                api,
                version,
                header,
                arrived: namespace.clock.now(),
                hit: None,
                cost: AtomicUsize::new(0),
            },
            frame,
        ))
    }

    /// Records in the metrics that the request is answered, and will be `held` before its answer goes out.
    pub fn count(&self, held: Duration) {
        let took = self.namespace.clock.now().instant.saturating_duration_since(self.arrived.instant);
        self.namespace.metrics.request(self.api.key as i16, &self.api.key, took + held);
    }

    pub fn decode<R: Decodable>(&self, mut body: Bytes) -> Result<R, Close> {
        metered::decode(&mut body, self.version)
            .map_err(|error| Close::Malformed(format!("{:?} v{}: {error}", self.api.key, self.version)))
    }

    /// For where a short request can ask for the same large thing many times. Once this has returned false the request
    /// gets no answer, so the handler need only stop.
    pub fn affords(&self, entries: usize, bytes: usize) -> bool {
        /// About what an entry of a response takes before it is encoded.
        const ENTRY_BYTES: usize = 200;
        self.cost.fetch_add(entries * ENTRY_BYTES + bytes, Ordering::Relaxed);
        self.check_cost().is_ok()
    }

    /// The same for one part of a response, which has so many `entries` in it.
    pub fn affords_part(&self, part: &impl Encodable, entries: usize) -> bool {
        self.affords(1 + entries, part.compute_size(self.version).unwrap_or_default())
    }

    pub fn check_cost(&self) -> Result<(), Close> {
        if self.cost.load(Ordering::Relaxed) > ANSWER_BYTES { Err(Close::AnswerSize(self.api.key)) } else { Ok(()) }
    }

    pub fn client_id(&self) -> &str {
        self.header.client_id.as_deref().unwrap_or_default()
    }

    /// As Java prints an address, which is how Kafka's tools expect it.
    pub fn client_host(&self) -> String {
        format!("/{}", self.client.caller.host)
    }

    pub fn may(&self, operation: Operation, resource: Resource<'_>) -> bool {
        let allows = |resource: Resource<'_>| self.namespace.allows(&self.client.caller, operation, resource);
        switch_for(resource).is_none_or(|switch| self.namespace.plan.allows(switch))
            && match resource {
                Resource::Topic(name) => allows(Resource::Topic(&self.namespace.stored_name(name))),
                other => allows(other),
            }
    }

    /// Whether replicas, empty groups and offsets past the end are reported as Event Hubs does it.
    pub fn answers_as_event_hubs(&self) -> bool {
        !self.namespace.plan.allows(Limit::KafkaAnswers)
    }

    /// Whether there can be any topic that the client may write to (KIP-679).
    pub fn may_write_some_topic(&self) -> bool {
        self.namespace.allows_writing_some_topic(&self.client.caller)
    }

    /// Also where an injected error takes hold, since every request passes here and knows how to fail.
    pub fn authorize(&self, operation: Operation, resource: Resource<'_>) -> Result<(), Failure> {
        if self.may(operation, resource) {
            return self.spared(resource);
        }
        switch_for(resource).map_or(Ok(()), |switch| self.namespace.require(switch))?;
        self.namespace.report_denial(&self.client.caller, operation, resource);
        Err(Failure::from(match resource {
            Resource::Topic(_) => ResponseError::TopicAuthorizationFailed,
            Resource::Group(_) => ResponseError::GroupAuthorizationFailed,
            Resource::Cluster => ResponseError::ClusterAuthorizationFailed,
            Resource::TransactionalId(_) => ResponseError::TransactionalIdAuthorizationFailed,
        }))
    }

    /// The bit set of what the client may do with a resource, if it asked (KIP-430).
    pub fn authorized_operations(&self, is_asked: bool, resource: Resource<'_>) -> i32 {
        let allowed = resource.operations().iter().filter(|&&operation| self.may(operation, resource));
        if is_asked { allowed.map(|&operation| 1 << operation as i32).sum() } else { i32::MIN }
    }

    /// A topic on which the client may do `operation`. One that it may not is refused whether or not it exists.
    pub fn topic(&self, operation: Operation, name: &str) -> Result<Arc<Topic>, Failure> {
        self.authorize(operation, Resource::Topic(name))?;
        self.namespace.topic(name).ok_or(ResponseError::UnknownTopicOrPartition.into())
    }

    pub fn topic_by_id(&self, operation: Operation, id: Uuid) -> Result<Arc<Topic>, Failure> {
        let topic = self.namespace.topic_by_id(id).ok_or(ResponseError::UnknownTopicId)?;
        self.authorize(operation, Resource::Topic(topic.name())).map(|()| topic)
    }

    /// For requests that name topics by id from the version `ids_since` on.
    pub fn topic_either(
        &self,
        operation: Operation,
        name: &str,
        id: Uuid,
        ids_since: i16,
    ) -> Result<Arc<Topic>, Failure> {
        if self.version >= ids_since { self.topic_by_id(operation, id) } else { self.topic(operation, name) }
    }
}

/// What the tier must have for a client to use a resource.
fn switch_for(resource: Resource<'_>) -> Option<Limit> {
    match resource {
        Resource::Topic(_) | Resource::Cluster => Some(Limit::Kafka),
        Resource::TransactionalId(_) => Some(Limit::Transactions),
        Resource::Group(_) => None,
    }
}

/// A copy of `string` as any of the wire's text types.
pub fn text<T: From<StrBytes>>(string: &str) -> T {
    StrBytes::from_string(string.to_owned()).into()
}
