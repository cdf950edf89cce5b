//! Addresses, as the settings give them and as clients are told them.

use std::fmt;
use std::net::SocketAddr;
use std::str::FromStr;

use serde_with::{DeserializeFromStr, SerializeDisplay};

/// A host name or IP address with a port. An IPv6 address is written in brackets and held without them.
#[derive(Clone, Debug, PartialEq, Eq, SerializeDisplay, DeserializeFromStr)]
pub struct HostPort {
    pub host: String,
    pub port: u16,
}

impl HostPort {
    /// Brokers take consecutive ports, or each a free one.
    pub(crate) fn of_broker(&self, broker: u8) -> Option<Self> {
        let port = if self.port == 0 { 0 } else { self.port.checked_add(broker.into())? };
        Some(Self { host: self.host.clone(), port })
    }
}

impl FromStr for HostPort {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const FORM: &str = "expected HOST:PORT, such as 127.0.0.1:9092";
        let (host, port) =
            text.trim().rsplit_once(':').filter(|(host, _)| !host.is_empty() && !host.contains('/')).ok_or(FORM)?;
        Ok(Self { host: host.trim_matches(['[', ']']).to_owned(), port: port.parse().or(Err(FORM))? })
    }
}

impl From<SocketAddr> for HostPort {
    fn from(address: SocketAddr) -> Self {
        Self { host: address.ip().to_canonical().to_string(), port: address.port() }
    }
}

impl fmt::Display for HostPort {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') { write!(out, "[{host}]:{port}") } else { write!(out, "{host}:{port}") }
    }
}
