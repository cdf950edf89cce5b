use rcgen::{KeyPair, PKCS_ECDSA_P256_SHA256};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer};
use rustls::{CertificateError, ClientConfig, RootCertStore};
use tokio::net::TcpListener;
use tokio_rustls::TlsConnector;

use super::*;

/// Of X.509 version 1, self-signed, and valid for a century. Its key was thrown away.
const ADA: &str = "-----BEGIN CERTIFICATE-----
MIIBFzCBvwIUMyi+smi1CHNfTefq5XYp79nAHPAwCgYIKoZIzj0EAwIwDjEMMAoG
A1UEAwwDYWRhMCAXDTI3MDEwMjA5NTMxNloYDzIxMjYxMjA5MDk1MzE2WjAOMQww
CgYDVQQDDANhZGEwWTATBgcqhkjOPQIBBggqhkjOPQMBBwNCAAQzliYlcABSpUAz
pAzRzlsx5Gv9Ugl03LPos5vMgklDZsCZHK0+BMqf5NeiaExoRqVF9sN3lCA0eyH/
mc7AwW9WMAoGCCqGSM49BAMCA0cAMEQCIEfsWaFG/22cSx9hDJ8ByamnKlMsWXn9
LjdhIvdQZHIJAiA5CCzjwonTc+dHsUQuNk5OhPAYcCCm0a2YHeKpZYajjg==
-----END CERTIFICATE-----";

#[test]
fn a_certificate_is_read_as_powershell_saves_it() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let text = format!("\u{feff}{}", ADA.replace('\n', "\r\n"));
    std::fs::write(&file, text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()).unwrap();
    let expected = CertificateDer::from_pem_slice(ADA.as_bytes()).unwrap();
    assert_eq!(read_certificates(file.path(), "tls-cert").unwrap(), [expected]);
}

#[tokio::test]
async fn a_trusted_certificate_is_useless_without_its_key() {
    let dir = tempfile::tempdir().unwrap();
    let trusted = dir.path().join("ada.pem");
    std::fs::write(&trusted, ADA).unwrap();
    let tls = Tls::open(&TlsSettings { tls_client_ca: Some(trusted), ..TlsSettings::default() }, dir.path()).unwrap();

    let other_key = PrivatePkcs8KeyDer::from(KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256).unwrap().serialize_der());
    let other_key = tls.provider.key_provider.load_private_key(other_key.into()).unwrap();
    let borrowed = CertifiedKey::new(vec![CertificateDer::from_pem_slice(ADA.as_bytes()).unwrap()], other_key);
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_slice(tls.authority_pem().unwrap().as_bytes()).unwrap()).unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();

    for version in rustls::ALL_VERSIONS {
        let config = ClientConfig::builder_with_provider(tls.provider.clone())
            .with_protocol_versions(&[version])
            .unwrap()
            .with_root_certificates(roots.clone())
            .with_client_cert_resolver(Arc::new(SingleCertAndKey::from(borrowed.clone())));
        let stream = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
        let client = TlsConnector::from(Arc::new(config)).connect("localhost".try_into().unwrap(), stream);
        let (_client, served) = tokio::join!(client, tls.accept(listener.accept().await.unwrap().0, "localhost", true));

        let error = served.err().expect("the handshake fails").downcast::<rustls::Error>().unwrap();
        assert_eq!(error, CertificateError::BadSignature.into(), "{version:?}");
    }
}
