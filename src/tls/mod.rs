//! The server's side of TLS, for any front end: from given certificates, or from a local CA.

mod authority;
mod clients;
mod given;
mod subject;

use std::io;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::ServerConfig;
use rustls::crypto::CryptoProvider;
use rustls::server::danger::ClientCertVerifier;
use rustls::server::{NoServerSessionStorage, WebPkiClientVerifier};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use tokio::net::TcpStream;
use tokio_rustls::LazyConfigAcceptor;
use tracing::info;

use crate::config::{ClientAuth, TlsSettings};
use authority::Authority;
use given::{read_certificates, read_identity, unusable};

pub type TlsStream = tokio_rustls::server::TlsStream<TcpStream>;

const LOCAL_NAMES: [&str; 3] = ["localhost", "127.0.0.1", "::1"];

#[derive(Debug, thiserror::Error)]
pub enum TlsError {
    #[error("--tls-key needs --tls-cert")]
    KeyAlone,
    #[error("cannot use {} for --{flag}: {reason}", .path.display())]
    File { flag: &'static str, path: PathBuf, reason: String },
    #[error("--tls-name {0:?} is not a host name or an IP address")]
    HostName(String),
    #[error("--tls-client {0:?} must start with a letter or a digit, and go on with those or with . _ - @")]
    ClientName(String),
    #[error("cannot use the local CA in {}: {cause}; delete that directory to get a new CA", .dir.display())]
    Authority { dir: PathBuf, cause: io::Error },
}

/// A connection whose handshake is done.
pub struct Secured {
    pub stream: TlsStream,
    /// Of the client's certificate, as Kafka writes it.
    pub subject: Option<String>,
}

/// What the TLS listeners of a process share.
pub struct Tls {
    provider: Arc<CryptoProvider>,
    certificate: Certificate,
    client_verifier: Arc<dyn ClientCertVerifier>,
}

enum Certificate {
    Given(Arc<CertifiedKey>),
    /// Made for each connection, since a broker cannot know beforehand by which names it will be reached.
    Issued {
        authority: Box<Authority>,
        names: Vec<String>,
    },
}

/// The one cryptography that listeners and clients use.
pub fn provider() -> Arc<CryptoProvider> {
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but is far smaller than aws-lc")]
    Arc::new(rustls::crypto::ring::default_provider())
}

impl Tls {
    /// `dir` holds the local CA, which is made only if the settings need it.
    pub fn open(settings: &TlsSettings, dir: &Path) -> Result<Self, TlsError> {
        let provider = provider();
        let names = host_names(settings)?;
        let authority = || open_authority(settings, dir);
        let certificate = match (&settings.tls_cert, &settings.tls_key) {
            (Some(chain), key) => Certificate::Given(Arc::new(read_identity(chain, key.as_deref(), &provider)?)),
            (None, Some(_)) => return Err(TlsError::KeyAlone),
            (None, None) => Certificate::Issued { authority: Box::new(authority()?), names },
        };
        if settings.client_auth() == ClientAuth::None {
            return Ok(Self { provider, certificate, client_verifier: WebPkiClientVerifier::no_client_auth() });
        }
        let given = settings.tls_client_ca.as_deref();
        let mut trusted = given.map_or(Ok(Vec::new()), |path| read_certificates(path, "tls-client-ca"))?;
        if given.is_none() || settings.tls_client.is_some() {
            trusted.push(match &certificate {
                Certificate::Issued { authority, .. } => authority.certificate.clone(),
                Certificate::Given(_) => authority()?.certificate,
            });
        }
        let verifier = clients::Verifier::new(&trusted, settings.client_auth() == ClientAuth::Required, &provider)
            .map_err(|error| unusable("tls-client-ca", given.unwrap_or(dir), error))?;
        Ok(Self { provider, certificate, client_verifier: Arc::new(verifier) })
    }

    /// The local CA's certificate as PEM, if that is what clients must trust.
    pub fn authority_pem(&self) -> Option<&str> {
        match &self.certificate {
            Certificate::Issued { authority, .. } => Some(&authority.pem),
            Certificate::Given(_) => None,
        }
    }

    /// Shakes hands; the caller sets the deadline. `advertised` is the host that this client will be sent to next.
    /// A client is asked for a certificate only where it `checks_clients`, and then as the settings say.
    pub async fn accept(&self, stream: TcpStream, advertised: &str, checks_clients: bool) -> io::Result<Secured> {
        let local = stream.local_addr()?.ip().to_canonical().to_string();
        let started = LazyConfigAcceptor::new(Default::default(), stream).await?;
        let certificate = match &self.certificate {
            Certificate::Given(certificate) => certificate.clone(),
            Certificate::Issued { authority, names } => {
                let hello = started.client_hello();
                let known = names.iter().map(String::as_str).chain([local.as_str(), advertised]);
                Arc::new(authority.certify_server(known.chain(hello.server_name()), &self.provider)?)
            }
        };
        let verifier =
            if checks_clients { self.client_verifier.clone() } else { WebPkiClientVerifier::no_client_auth() };
        let mut config = ServerConfig::builder_with_provider(self.provider.clone())
            .with_safe_default_protocol_versions()
            .map_err(io::Error::other)?
            .with_client_cert_verifier(verifier)
            .with_cert_resolver(Arc::new(SingleCertAndKey::from(certificate)));
        // Connections last long, so resuming sessions would save nothing.
        config.session_storage = Arc::new(NoServerSessionStorage {});
        config.send_tls13_tickets = 0;

        let stream = started.into_stream(Arc::new(config)).await?;
        let presented = stream.get_ref().1.peer_certificates().and_then(<[_]>::first);
        let subject = presented.map(|certificate| subject::of(certificate)).transpose().map_err(io::Error::other)?;
        Ok(Secured { stream, subject })
    }
}

fn host_names(settings: &TlsSettings) -> Result<Vec<String>, TlsError> {
    let is_host = |name: &str| {
        let is_label = |label: &str| label.chars().all(|c| c.is_ascii_alphanumeric() || "-_*".contains(c));
        name.parse::<IpAddr>().is_ok() || name.split('.').all(|label| !label.is_empty() && is_label(label))
    };
    let names = LOCAL_NAMES.into_iter().chain(settings.tls_name.iter().flatten().map(|name| name.trim()));
    names
        .map(|name| if is_host(name) { Ok(name.to_owned()) } else { Err(TlsError::HostName(name.to_owned())) })
        .collect()
}

fn open_authority(settings: &TlsSettings, dir: &Path) -> Result<Authority, TlsError> {
    let failed = |cause| TlsError::Authority { dir: dir.to_owned(), cause };
    let authority = Authority::open(dir).map_err(failed)?;
    info!("the local CA's certificate is {}", authority.certificate_path().display());
    for name in settings.tls_client.iter().flatten().map(|name| name.trim()) {
        // The name becomes a file's.
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || "._-@".contains(c);
        if !name.starts_with(|c: char| c.is_ascii_alphanumeric()) || !name.chars().all(is_allowed) {
            return Err(TlsError::ClientName(name.to_owned()));
        }
        let path = authority.certify_client(name).map_err(failed)?;
        info!("the certificate and key of User:CN={name} are in {}", path.display());
    }
    Ok(authority)
}

#[cfg(test)]
mod tests;
