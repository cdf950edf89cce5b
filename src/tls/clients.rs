//! Checks client certificates. Besides what rustls accepts, it takes two kinds that Java does and that the usual
//! recipes for Kafka produce: a certificate that is itself trusted, and one of X.509 version 1, which
//! `openssl x509 -req` writes, if a trusted CA signed it directly.

use std::sync::Arc;

use rustls::client::danger::HandshakeSignatureValid;
use rustls::crypto::{CryptoProvider, WebPkiSupportedAlgorithms, verify_tls13_signature_with_raw_key};
use rustls::pki_types::{CertificateDer, SignatureVerificationAlgorithm, UnixTime};
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{CertificateError, DigitallySignedStruct, DistinguishedName, Error, RootCertStore, SignatureScheme};
use x509_cert::der::oid::AssociatedOid;
use x509_cert::der::{AnyRef, Decode, Encode};
use x509_cert::ext::pkix::NameConstraints;
use x509_cert::{Certificate, Version};

#[derive(Debug)]
pub struct Verifier {
    standard: Arc<dyn ClientCertVerifier>,
    trusted: Vec<Certificate>,
    algorithms: WebPkiSupportedAlgorithms,
    is_required: bool,
}

impl Verifier {
    pub fn new(
        trusted: &[CertificateDer<'_>],
        is_required: bool,
        provider: &Arc<CryptoProvider>,
    ) -> Result<Self, Error> {
        let mut roots = RootCertStore::empty();
        trusted.iter().try_for_each(|root| roots.add(root.clone()))?;
        let standard = WebPkiClientVerifier::builder_with_provider(Arc::new(roots), provider.clone()).build();
        Ok(Self {
            standard: standard.map_err(|error| Error::General(error.to_string()))?,
            trusted: trusted.iter().filter_map(|root| Certificate::from_der(root).ok()).collect(),
            algorithms: provider.signature_verification_algorithms,
            is_required,
        })
    }

    fn has_trusted_issuer(&self, certificate: &Certificate) -> bool {
        let body = certificate.tbs_certificate();
        let Ok(signed) = body.to_der() else { return false };
        // Nothing here can hold a certificate to its issuer's constraints on names.
        let is_constrained = |issuer: &Certificate| {
            let mut extensions = issuer.tbs_certificate().extensions().into_iter().flatten();
            extensions.any(|extension| extension.extn_id == NameConstraints::OID)
        };
        self.trusted.iter().any(|issuer| {
            let named =
                self.algorithms.all.iter().filter(|known| is_algorithm(body.signature(), &known.signature_alg_id()));
            issuer.tbs_certificate().subject() == body.issuer()
                && !is_constrained(issuer)
                && has_signed(issuer, named, &signed, certificate.signature().raw_bytes())
        })
    }
}

impl ClientCertVerifier for Verifier {
    fn client_auth_mandatory(&self) -> bool {
        self.is_required
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        self.standard.root_hint_subjects()
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.standard.supported_verify_schemes()
    }

    fn verify_client_cert(
        &self,
        presented: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        let is_vouched_for = |certificate: &Certificate| {
            self.trusted.contains(certificate) || (is_version_1(certificate) && self.has_trusted_issuer(certificate))
        };
        let Some(certificate) = Certificate::from_der(presented).ok().filter(is_vouched_for) else {
            return match version_1(presented) {
                Some(_) => Err(CertificateError::UnknownIssuer.into()),
                None => self.standard.verify_client_cert(presented, intermediates, now),
            };
        };
        let validity = certificate.tbs_certificate().validity();
        match now.as_secs() {
            now if now < validity.not_before.to_unix_duration().as_secs() => Err(CertificateError::NotValidYet.into()),
            now if now > validity.not_after.to_unix_duration().as_secs() => Err(CertificateError::Expired.into()),
            _ => Ok(ClientCertVerified::assertion()),
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        presented: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let Some(certificate) = version_1(presented) else {
            return self.standard.verify_tls12_signature(message, presented, signed);
        };
        let of_scheme = self.algorithms.mapping.iter().filter(|(scheme, _)| *scheme == signed.scheme);
        has_signed(&certificate, of_scheme.flat_map(|(_, algorithms)| *algorithms), message, signed.signature())
            .then(HandshakeSignatureValid::assertion)
            .ok_or(CertificateError::BadSignature.into())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        presented: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        match version_1(presented).and_then(|_| public_key(presented)) {
            Some(key) => verify_tls13_signature_with_raw_key(message, &key.into(), signed, &self.algorithms),
            None => self.standard.verify_tls13_signature(message, presented, signed),
        }
    }
}

/// The `SubjectPublicKeyInfo` of a certificate of any version.
pub fn public_key(certificate: &[u8]) -> Option<Vec<u8>> {
    Certificate::from_der(certificate).ok()?.tbs_certificate().subject_public_key_info().to_der().ok()
}

fn version_1(certificate: &[u8]) -> Option<Certificate> {
    Certificate::from_der(certificate).ok().filter(is_version_1)
}

fn is_version_1(certificate: &Certificate) -> bool {
    certificate.tbs_certificate().version() == Version::V1
}

/// Whether the holder of `signer` made this signature with one of `algorithms`.
fn has_signed<'a>(
    signer: &Certificate,
    mut algorithms: impl Iterator<Item = &'a &'static dyn SignatureVerificationAlgorithm>,
    message: &[u8],
    signature: &[u8],
) -> bool {
    let key = signer.tbs_certificate().subject_public_key_info();
    algorithms.any(|algorithm| {
        is_algorithm(&key.algorithm, &algorithm.public_key_alg_id())
            && algorithm.verify_signature(key.subject_public_key.raw_bytes(), message, signature).is_ok()
    })
}

/// rustls gives an algorithm's identifier without the sequence around it.
fn is_algorithm(identifier: &impl Encode, contents: &[u8]) -> bool {
    identifier.to_der().is_ok_and(|der| AnyRef::from_der(&der).is_ok_and(|sequence| sequence.value() == contents))
}
