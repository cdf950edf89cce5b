//! The local CA. Its directory holds `ca.pem`, `ca.key` and `clients/NAME.pem`; only the first is readable by others.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};
use std::{fs, path};

use itertools::Itertools;
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose, PKCS_ECDSA_P256_SHA256,
};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer};
use rustls::sign::CertifiedKey;
use uuid::Uuid;

const CERTIFICATE_FILE: &str = "ca.pem";
const KEY_FILE: &str = "ca.key";
const DAY: Duration = Duration::from_secs(24 * 3600);
const AUTHORITY_DAYS: u32 = 20 * 365;
const CLIENT_DAYS: u32 = 10 * 365;
/// Apple's verifier refuses a server certificate that lasts much longer.
const SERVER_DAYS: u32 = 365;

pub struct Authority {
    dir: PathBuf,
    issuer: Issuer<'static, KeyPair>,
    pub certificate: CertificateDer<'static>,
    pub pem: String,
    /// Lasts as long as the process, and is never stored.
    server_key: KeyPair,
}

impl Authority {
    /// Reads the CA, or makes one if `dir` has none.
    pub fn open(dir: &Path) -> io::Result<Self> {
        let dir = path::absolute(dir)?;
        // The key is written first, so a certificate without one is not what an interrupted start leaves.
        let key_path = dir.join(KEY_FILE);
        if !key_path.exists() && dir.join(CERTIFICATE_FILE).exists() {
            return Err(io::Error::other(format!("{KEY_FILE} is missing")));
        }
        let key =
            read_or_make(&key_path, true, || Ok(KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?.serialize_pem()))?;
        let key = KeyPair::from_pem(&key).map_err(|_| io::Error::other(format!("{KEY_FILE} is damaged")))?;

        // The name follows from the key, so that it is the same at each start and differs between CAs.
        let mark = key.public_key_raw().iter().rev().take(4).map(|byte| format!("{byte:02x}")).join("");
        let mut params = params(&format!("Penstock local CA {mark}"), AUTHORITY_DAYS);
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        let pem = read_or_make(&dir.join(CERTIFICATE_FILE), false, || Ok(params.self_signed(&key)?.pem()))?;
        let is_own = |certificate: &CertificateDer<'_>| {
            let holds = |part: &[u8]| certificate.windows(part.len()).any(|window| window == part);
            holds(key.public_key_raw()) && holds(mark.as_bytes())
        };
        let certificate = CertificateDer::from_pem_slice(pem.as_bytes()).ok().filter(is_own).ok_or_else(|| {
            io::Error::other(format!("{CERTIFICATE_FILE} is not the certificate that was made for {KEY_FILE}"))
        })?;
        let server_key = KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256).map_err(io::Error::other)?;
        Ok(Self { dir, issuer: Issuer::new(params, key), certificate, pem, server_key })
    }

    pub fn certificate_path(&self) -> PathBuf {
        self.dir.join(CERTIFICATE_FILE)
    }

    /// A certificate for those of `hosts` that can stand in one.
    pub fn certify_server<'a>(
        &self,
        hosts: impl Iterator<Item = &'a str>,
        provider: &CryptoProvider,
    ) -> io::Result<CertifiedKey> {
        let mut params = leaf("Penstock", SERVER_DAYS, ExtendedKeyUsagePurpose::ServerAuth);
        let named = hosts.unique().filter_map(|host| CertificateParams::new([host.to_owned()]).ok());
        params.subject_alt_names = named.flat_map(|named| named.subject_alt_names).collect();
        let certificate = params.signed_by(&self.server_key, &self.issuer).map_err(io::Error::other)?;
        let key = PrivatePkcs8KeyDer::from(self.server_key.serialize_der());
        CertifiedKey::from_der(vec![certificate.into()], key.into(), provider).map_err(io::Error::other)
    }

    /// The file that holds this client's key and certificate, which is written if it is missing.
    pub fn certify_client(&self, name: &str) -> io::Result<PathBuf> {
        let path = self.dir.join("clients").join(format!("{name}.pem"));
        let make = || {
            let key = KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?;
            let certificate =
                leaf(name, CLIENT_DAYS, ExtendedKeyUsagePurpose::ClientAuth).signed_by(&key, &self.issuer)?;
            Ok(key.serialize_pem() + &certificate.pem())
        };
        read_or_make(&path, true, make).map(|_| path)
    }
}

/// Valid by the system's clock, which is what clients go by, and since yesterday in case theirs is behind.
fn params(common_name: &str, days: u32) -> CertificateParams {
    let now = rcgen::date_time_ymd(1970, 1, 1) + SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    let mut params = CertificateParams::default();
    (params.not_before, params.not_after) = (now - DAY, now + DAY * days);
    params.serial_number = Some(Uuid::new_v4().as_bytes().to_vec().into());
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, common_name);
    params
}

fn leaf(common_name: &str, days: u32, purpose: ExtendedKeyUsagePurpose) -> CertificateParams {
    let mut params = params(common_name, days);
    params.is_ca = IsCa::ExplicitNoCa;
    params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    params.extended_key_usages = vec![purpose];
    // Python's strict verification insists on it.
    params.use_authority_key_identifier_extension = true;
    params
}

/// A new file appears whole or not at all.
fn read_or_make(
    path: &Path,
    is_private: bool,
    make: impl FnOnce() -> Result<String, rcgen::Error>,
) -> io::Result<String> {
    if path.exists() {
        return fs::read_to_string(path);
    }
    let (text, dir) = (make().map_err(io::Error::other)?, path.parent().unwrap_or(path));
    // A power cut must not keep this file and lose an earlier one: the CA's key, or the data directory's mark.
    #[cfg(unix)]
    dir.ancestors().take(2).filter(|dir| dir.exists()).try_for_each(|dir| fs::File::open(dir)?.sync_all())?;
    fs::create_dir_all(dir)?;
    // A temporary file is its owner's alone.
    let mut file = tempfile::NamedTempFile::new_in(dir)?;
    if !is_private {
        #[cfg(unix)]
        file.as_file().set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o644))?;
    }
    file.write_all(text.as_bytes())?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    Ok(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_authority_outlives_a_restart_and_notices_a_foreign_key() {
        let [dir, other] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let first = Authority::open(dir.path()).unwrap();
        assert_eq!(Authority::open(dir.path()).unwrap().certificate, first.certificate);

        Authority::open(other.path()).unwrap();
        fs::copy(other.path().join(KEY_FILE), dir.path().join(KEY_FILE)).unwrap();
        assert!(Authority::open(dir.path()).is_err());
    }
}
