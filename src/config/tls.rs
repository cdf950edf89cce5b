//! The settings of TLS, which all listeners of a process share.

use std::path::PathBuf;

use clap::{Args, ValueEnum};
use serde::{Deserialize, Serialize};

#[derive(Args, Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
#[command(next_help_heading = "TLS")]
pub struct TlsSettings {
    /// The server's certificate chain, as PEM [default: one from a local CA in the data directory]
    #[arg(long, env = "PENSTOCK_TLS_CERT", value_name = "FILE")]
    pub tls_cert: Option<PathBuf>,

    /// The certificate's unencrypted key, as PEM [default: in the certificate's file]
    #[arg(long, env = "PENSTOCK_TLS_KEY", value_name = "FILE")]
    pub tls_key: Option<PathBuf>,

    /// One more host name or address for the local CA's server certificate; repeatable
    #[arg(long, env = "PENSTOCK_TLS_NAME", value_name = "HOST", value_delimiter = ',')]
    pub tls_name: Option<Vec<String>>,

    /// Whether SSL listeners ask for a client certificate [default: required with --tls-client or --tls-client-ca]
    #[arg(long, env = "PENSTOCK_TLS_CLIENT_AUTH", value_name = "MODE", ignore_case = true)]
    pub tls_client_auth: Option<ClientAuth>,

    /// The CAs whose client certificates are accepted, as PEM [default: the local CA]
    #[arg(long, env = "PENSTOCK_TLS_CLIENT_CA", value_name = "FILE")]
    pub tls_client_ca: Option<PathBuf>,

    /// Have the local CA write a client certificate for CN=NAME; repeatable
    #[arg(long, env = "PENSTOCK_TLS_CLIENT", value_name = "NAME", value_delimiter = ',')]
    pub tls_client: Option<Vec<String>>,
}

impl TlsSettings {
    pub fn client_auth(&self) -> ClientAuth {
        let expects_certificates = self.tls_client_ca.is_some() || self.tls_client.is_some();
        self.tls_client_auth.unwrap_or(if expects_certificates { ClientAuth::Required } else { ClientAuth::None })
    }
}

/// The values of Kafka's `ssl.client.auth`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ClientAuth {
    None,
    Requested,
    Required,
}
