//! Certificates and keys from the PEM files that the settings name.

use std::io::Read;
use std::path::Path;

use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;

use super::{TlsError, clients};
use crate::text;

pub fn read_identity(chain: &Path, key: Option<&Path>, provider: &CryptoProvider) -> Result<CertifiedKey, TlsError> {
    const NO_KEY: &str = "it holds no PEM private key, or an encrypted one; --tls-key takes the key";
    const KEY_KINDS: &str = "the key must be RSA of 2048 to 4096 bits, P-256, P-384 or Ed25519, and unencrypted";
    let certificates = read_certificates(chain, "tls-cert")?;
    let (flag, path) = key.map_or(("tls-cert", chain), |key| ("tls-key", key));
    let key = PrivateKeyDer::from_pem_slice(&read_pem(path, flag)?).map_err(|_| unusable(flag, path, NO_KEY))?;
    let key = provider.key_provider.load_private_key(key).map_err(|_| unusable(flag, path, KEY_KINDS))?;
    // rustls would make this check too, but cannot read certificates of version 1.
    let certified =
        clients::public_key(&certificates[0]).ok_or_else(|| unusable("tls-cert", chain, "it is not X.509"))?;
    if key.public_key().is_some_and(|own| *own != *certified) {
        return Err(unusable(flag, path, "the key does not belong to the first certificate"));
    }
    Ok(CertifiedKey::new(certificates, key))
}

pub fn read_certificates(path: &Path, flag: &'static str) -> Result<Vec<CertificateDer<'static>>, TlsError> {
    let read: Result<Vec<_>, pem::Error> = CertificateDer::pem_slice_iter(&read_pem(path, flag)?).collect();
    // The parser's errors quote the file, which may hold a key.
    let certificates = read.map_err(|_| unusable(flag, path, "its PEM is damaged"))?;
    if certificates.is_empty() { Err(unusable(flag, path, "it holds no PEM certificate")) } else { Ok(certificates) }
}

/// Forgives the space that editors and YAML put around lines.
fn read_pem(path: &Path, flag: &'static str) -> Result<Vec<u8>, TlsError> {
    let mut bytes = Vec::new();
    text::open(path).and_then(|mut file| file.read_to_end(&mut bytes)).map_err(|error| unusable(flag, path, error))?;
    let lines = bytes.split(|byte| b"\r\n".contains(byte));
    Ok(lines.flat_map(|line| [line.trim_ascii(), b"\n"]).flatten().copied().collect())
}

pub fn unusable(flag: &'static str, path: &Path, reason: impl ToString) -> TlsError {
    TlsError::File { flag, path: path.to_owned(), reason: reason.to_string() }
}
