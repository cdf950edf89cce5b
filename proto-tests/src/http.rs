//! The broker's HTTP port: health, metrics and the clock.

use std::net::SocketAddr;
use std::time::Duration;

use serde_json::{Value, json};
use ureq::http::Response;
use ureq::{Agent, Body};

use crate::metrics::Metrics;
use crate::wait::PATIENCE;

pub struct Http {
    address: SocketAddr,
    agent: Agent,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub body: String,
}

impl Http {
    pub fn new(address: SocketAddr) -> Self {
        let config = Agent::config_builder().http_status_as_error(false).proxy(None).timeout_global(Some(PATIENCE));
        Self { address, agent: config.build().into() }
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn get(&self, path: &str) -> Reply {
        Reply::read(self.agent.get(self.url(path)).call())
    }

    pub fn delete(&self, path: &str) -> Reply {
        Reply::read(self.agent.delete(self.url(path)).call())
    }

    pub fn post(&self, path: &str, body: &Value) -> Reply {
        self.post_with_headers(path, &[], body)
    }

    pub fn post_with_headers(&self, path: &str, headers: &[(&str, &str)], body: &Value) -> Reply {
        let request = self.agent.post(self.url(path)).content_type("application/json");
        let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        Reply::read(request.send(body.to_string()))
    }

    pub fn post_bytes(&self, path: &str, content_type: &str, body: &[u8]) -> Reply {
        Reply::read(self.agent.post(self.url(path)).content_type(content_type).send(body))
    }

    pub fn metrics(&self) -> Metrics {
        Metrics::parse(&self.get("/metrics").success())
    }

    /// Stops the clock. Until it is advanced nothing times out, not even a long poll.
    pub fn pause_clock(&self) {
        self.post("/api/v1/clock/pause", &json!({})).success();
    }

    pub fn resume_clock(&self) {
        self.post("/api/v1/clock/resume", &json!({})).success();
    }

    pub fn set_units(&self, units: u32) {
        self.post("/api/v1/capacity", &json!({ "units": units })).success();
    }

    /// The Kafka port that a namespace has for itself.
    pub fn namespace_address(&self, name: &str) -> SocketAddr {
        let described = self.get(&format!("/api/v1/namespaces/{name}")).json();
        described["kafka"].as_str().and_then(|address| address.parse().ok()).expect("the namespace's address")
    }

    pub fn advance_clock(&self, by: Duration) {
        self.post("/api/v1/clock/advance", &json!({ "ms": by.as_millis() })).success();
    }

    fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }
}

impl Reply {
    fn read(response: Result<Response<Body>, ureq::Error>) -> Self {
        let mut response = response.expect("an HTTP response");
        Self {
            status: response.status().as_u16(),
            body: response.body_mut().with_config().read_to_string().expect("a text body"),
        }
    }

    /// The body of a reply that must be a 200.
    #[track_caller]
    pub fn success(self) -> String {
        assert_eq!(self.status, 200, "{}", self.body);
        self.body
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_else(|error| panic!("{error} in {:?}", self.body))
    }
}
