//! The settings of the process: where it listens and where it keeps its data.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::Args;
use serde::{Deserialize, Serialize};

use super::switch::Switch;
use super::{HostPort, ListenerSpec, NotifySettings, Protocol, TlsSettings};

/// What all namespaces of a process share.
#[derive(Args, Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case", deny_unknown_fields)]
#[command(next_help_heading = "Server")]
pub struct ServerSettings {
    /// Where Kafka clients connect; port 0 picks a free one [default: 127.0.0.1:9092 and [::1]:9092]
    #[arg(long, env = "PENSTOCK_KAFKA", value_name = "ADDR")]
    pub kafka: Option<HostPort>,

    /// What --kafka speaks: PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL [default: PLAINTEXT]
    #[arg(long, env = "PENSTOCK_KAFKA_PROTOCOL", value_name = "PROTOCOL")]
    pub kafka_protocol: Option<Protocol>,

    /// One more Kafka listener, as [NAME=]PROTOCOL://HOST:PORT[/ADVERTISED_HOST:PORT]; repeatable
    #[arg(long, env = "PENSTOCK_LISTENER", value_name = "LISTENER", value_delimiter = ',')]
    pub listener: Option<Vec<ListenerSpec>>,

    /// Where /metrics, /health and the control API are served [default: 127.0.0.1:5300]
    #[arg(long, env = "PENSTOCK_HTTP", value_name = "ADDR")]
    pub http: Option<HostPort>,

    /// Where the Azure SDKs connect with UseDevelopmentEmulator=true, usually on port 5672 [default: nowhere]
    #[arg(long, env = "PENSTOCK_AMQP", value_name = "ADDR")]
    pub amqp: Option<HostPort>,

    /// Where they connect over TLS, usually on port 5671 [default: nowhere]
    #[arg(long, env = "PENSTOCK_AMQPS", value_name = "ADDR")]
    pub amqps: Option<HostPort>,

    /// Let clients log in by SASL on a PLAINTEXT listener if they ask to
    #[arg(long, env = "PENSTOCK_OPTIONAL_LOGIN", switch())]
    pub optional_login: Option<bool>,

    /// The address that Metadata gives to clients [default: the one that the client connected to]
    #[arg(long, env = "PENSTOCK_ADVERTISE", value_name = "HOST:PORT")]
    pub advertise: Option<HostPort>,

    /// The host to listen on where a listener is given no address [default: 127.0.0.1]
    #[arg(long, env = "PENSTOCK_BIND", value_name = "IP")]
    pub bind: Option<IpAddr>,

    /// Read the KAFKA_* variables of Kafka's images [default: if one of them sets listeners or the node's id]
    #[arg(long, env = "PENSTOCK_KAFKA_VARIABLES", switch())]
    pub kafka_variables: Option<bool>,

    /// Where data is kept across restarts [default: ./penstock-data]
    #[arg(long, env = "PENSTOCK_DATA_DIR", value_name = "DIR")]
    pub data_dir: Option<PathBuf>,

    /// Keep nothing after the process ends
    #[arg(long, env = "PENSTOCK_EPHEMERAL", switch())]
    pub ephemeral: Option<bool>,

    /// Acknowledge a write only when the disk has it
    #[arg(long, env = "PENSTOCK_FSYNC", switch())]
    pub fsync: Option<bool>,

    /// Threads that serve connections; one gives the lowest latency and the least CPU per request [default: 1]
    #[arg(long, env = "PENSTOCK_THREADS", value_name = "N")]
    pub threads: Option<NonZeroUsize>,

    #[command(flatten)]
    #[serde(flatten)]
    pub tls: TlsSettings,

    #[command(flatten)]
    #[serde(flatten)]
    pub notifications: NotifySettings,
}

impl ServerSettings {
    /// For a listener that is given no address.
    pub(crate) fn default_address(&self, port: u16) -> HostPort {
        SocketAddr::new(self.bind.unwrap_or(Ipv4Addr::LOCALHOST.into()), port).into()
    }
}
