//! The settings of Kafka listeners.

use std::fmt;
use std::str::FromStr;

use serde_with::{DeserializeFromStr, SerializeDisplay};

use super::HostPort;

/// Kafka's security protocols.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, SerializeDisplay, DeserializeFromStr)]
pub enum Protocol {
    #[default]
    Plaintext,
    Ssl,
    SaslPlaintext,
    SaslSsl,
}

impl Protocol {
    pub fn name(self) -> &'static str {
        match self {
            Self::Plaintext => "PLAINTEXT",
            Self::Ssl => "SSL",
            Self::SaslPlaintext => "SASL_PLAINTEXT",
            Self::SaslSsl => "SASL_SSL",
        }
    }

    pub fn has_tls(self) -> bool {
        matches!(self, Self::Ssl | Self::SaslSsl)
    }

    pub fn has_sasl(self) -> bool {
        matches!(self, Self::SaslPlaintext | Self::SaslSsl)
    }
}

impl FromStr for Protocol {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let name = text.trim().replace('-', "_");
        [Self::Plaintext, Self::Ssl, Self::SaslPlaintext, Self::SaslSsl]
            .into_iter()
            .find(|protocol| protocol.name().eq_ignore_ascii_case(&name))
            .ok_or("the protocol must be PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL")
    }
}

impl fmt::Display for Protocol {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.name())
    }
}

/// Written `[NAME=]PROTOCOL://HOST:PORT[/ADVERTISED_HOST:PORT]`.
#[derive(Clone, Debug, PartialEq, Eq, SerializeDisplay, DeserializeFromStr)]
pub struct ListenerSpec {
    /// Case does not matter in a name, as in Kafka.
    pub name: String,
    pub protocol: Protocol,
    pub address: HostPort,
    /// The address to give to clients, if not the one that they connected to.
    pub advertise: Option<HostPort>,
}

impl ListenerSpec {
    /// The name of the listener that `--kafka` sets.
    pub const MAIN: &str = "kafka";
}

impl FromStr for ListenerSpec {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const FORM: &str =
            "expected [NAME=]PROTOCOL://HOST:PORT[/ADVERTISED_HOST:PORT], such as SASL_SSL://127.0.0.1:9093";
        let (head, addresses) = text.trim().split_once("://").ok_or(FORM)?;
        let (name, protocol) = head.split_once('=').unwrap_or((head, head));
        if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-') {
            return Err("a listener's name is made of letters, digits, _ and -");
        }
        let (address, advertise) = addresses.split_once('/').map_or((addresses, None), |(own, told)| (own, Some(told)));
        Ok(Self {
            name: name.to_ascii_lowercase(),
            protocol: protocol.parse()?,
            address: address.parse().or(Err(FORM))?,
            advertise: advertise.map(str::parse).transpose().or(Err(FORM))?,
        })
    }
}

impl fmt::Display for ListenerSpec {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}={}://{}", self.name, self.protocol, self.address)?;
        self.advertise.as_ref().map_or(Ok(()), |advertised| write!(out, "/{advertised}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_listener_is_named_after_its_protocol_unless_it_has_a_name() {
        let read = |text: &str| text.parse::<ListenerSpec>().map(|listener| listener.to_string());
        assert_eq!(read("sasl_ssl://[::1]:0").unwrap(), "sasl_ssl=SASL_SSL://[::1]:0");
        assert_eq!(read("TC-0=SSL://0.0.0.0:1/broker:2").unwrap(), "tc-0=SSL://0.0.0.0:1/broker:2");
        for bad in ["localhost:1", "TLS://localhost:1", "a b=SSL://localhost:1", "SSL://localhost:1/broker"] {
            assert!(read(bad).is_err(), "{bad}");
        }
    }
}
