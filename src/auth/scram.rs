//! The server's side of SCRAM (RFC 5802), without channel binding and, as in Kafka, without SASLprep.
//!
//! A client's first message makes a [`Hello`], which is answered with a [`Challenge`], which checks the proof.

use std::num::NonZeroU32;
use std::ops::RangeInclusive;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use itertools::Itertools;
use ring::{digest, hmac, pbkdf2};
use serde::{Deserialize, Serialize};
use subtle::ConstantTimeEq;

use super::sasl::{LoginError, check_acts_as};

/// Kafka's bounds.
pub const ITERATIONS: RangeInclusive<u32> = 4096..=16384;

/// With Kafka's numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Hash {
    Sha256 = 1,
    Sha512 = 2,
}

impl Hash {
    pub const ALL: [Self; 2] = [Self::Sha256, Self::Sha512];

    fn algorithms(self) -> (hmac::Algorithm, pbkdf2::Algorithm) {
        match self {
            Self::Sha256 => (hmac::HMAC_SHA256, pbkdf2::PBKDF2_HMAC_SHA256),
            Self::Sha512 => (hmac::HMAC_SHA512, pbkdf2::PBKDF2_HMAC_SHA512),
        }
    }

    fn digest(self, bytes: &[u8]) -> Vec<u8> {
        digest::digest(self.algorithms().0.digest_algorithm(), bytes).as_ref().to_vec()
    }

    fn sign(self, key: &[u8], message: &str) -> Vec<u8> {
        hmac::sign(&hmac::Key::new(self.algorithms().0, key), message.as_bytes()).as_ref().to_vec()
    }
}

/// Enough to check a password, and too little to log in with. It has no `Debug`, so that no log can show it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Credential {
    pub hash: Hash,
    pub iterations: u32,
    salt: Vec<u8>,
    stored_key: Vec<u8>,
    server_key: Vec<u8>,
}

impl Credential {
    pub fn from_salted(hash: Hash, salted_password: &[u8], salt: &[u8], iterations: u32) -> Self {
        let stored_key = hash.digest(&hash.sign(salted_password, "Client Key"));
        Self { hash, iterations, salt: salt.to_vec(), stored_key, server_key: hash.sign(salted_password, "Server Key") }
    }

    /// Takes milliseconds, by design.
    pub fn from_password(hash: Hash, password: &[u8], salt: &[u8], iterations: u32) -> Self {
        let (signing, stretching) = hash.algorithms();
        let mut salted = vec![0; signing.digest_algorithm().output_len()];
        pbkdf2::derive(stretching, NonZeroU32::new(iterations).unwrap_or(NonZeroU32::MIN), salt, password, &mut salted);
        Self::from_salted(hash, &salted, salt, iterations)
    }

    pub fn accepts(&self, password: &[u8]) -> bool {
        Self::from_password(self.hash, password, &self.salt, self.iterations).stored_key.ct_eq(&self.stored_key).into()
    }
}

/// A client's first message.
pub struct Hello<'a> {
    pub user: String,
    nonce: &'a str,
    bare: &'a str,
}

impl<'a> Hello<'a> {
    pub fn parse(token: &'a [u8]) -> Result<Self, LoginError> {
        let read = || {
            let text = str::from_utf8(token).ok()?;
            // `y` is a client that could bind the channel and has seen that the server cannot.
            let ("n" | "y", acts_as, bare) = text.splitn(3, ',').collect_tuple()? else { return None };
            let acts_as = if acts_as.is_empty() { String::new() } else { unescape(acts_as.strip_prefix("a=")?)? };
            let (user, nonce) = bare.split(',').next_tuple()?;
            let nonce = nonce.strip_prefix("r=").filter(|nonce| !nonce.is_empty())?;
            let user = unescape(user.strip_prefix("n=")?)?;
            Some((acts_as, Self { user, nonce, bare }))
        };
        let (acts_as, hello) = read().ok_or(LoginError::Malformed)?;
        check_acts_as(&acts_as, &hello.user).map(|()| hello)
    }

    /// `fresh` is the server's part of the nonce, which nobody may be able to guess.
    pub fn challenge(&self, credential: Credential, fresh: &str) -> Challenge {
        let nonce = format!("{}{fresh}", self.nonce);
        let message = format!("r={nonce},s={},i={}", BASE64.encode(&credential.salt), credential.iterations);
        let transcript = format!("{},{message}", self.bare);
        Challenge { message, credential, nonce, transcript }
    }
}

pub struct Challenge {
    pub message: String,
    credential: Credential,
    nonce: String,
    transcript: String,
}

impl Challenge {
    /// Checks the client's final message, and returns the server's.
    pub fn verify(&self, token: &[u8]) -> Result<String, LoginError> {
        let read = || {
            let (signed, proof) = str::from_utf8(token).ok()?.rsplit_once(",p=")?;
            let (binding, nonce) = signed.split(',').next_tuple()?;
            // Kafka puts up with two faults: franz-go's binding lacks its authorization id, and before 2.6.1 librdkafka
            // repeats its own nonce in front.
            let is_ours = binding.starts_with("c=") && nonce.strip_prefix("r=")?.ends_with(&self.nonce);
            is_ours.then_some((signed, BASE64.decode(proof).ok()?))
        };
        let (signed, proof) = read().ok_or(LoginError::Malformed)?;
        let Credential { hash, stored_key, server_key, .. } = &self.credential;
        let transcript = format!("{},{signed}", self.transcript);
        let signature = hash.sign(stored_key, &transcript);
        let client_key = proof.iter().zip(&signature).map(|(proof, signature)| proof ^ signature).collect_vec();
        if proof.len() != signature.len() || !bool::from(hash.digest(&client_key).ct_eq(stored_key)) {
            return Err(LoginError::WrongCredentials);
        }
        Ok(format!("v={}", BASE64.encode(hash.sign(server_key, &transcript))))
    }
}

fn unescape(name: &str) -> Option<String> {
    let is_sound = name.split('=').skip(1).all(|rest| rest.starts_with("2C") || rest.starts_with("3D"));
    is_sound.then(|| name.replace("=2C", ",").replace("=3D", "="))
}

#[cfg(test)]
mod tests {
    use super::*;

    // The exchange of RFC 7677, section 3.
    const FRESH: &str = "%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0";
    const FINAL: &str =
        "c=biws,r=rOprNGfwEbeRWgbNEkqO%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0,p=dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ=";

    fn challenge(password: &str, fresh: &str) -> Challenge {
        let salt = BASE64.decode("W22ZaJ0SNY7soEsUEjb6gQ==").unwrap();
        let credential = Credential::from_password(Hash::Sha256, password.as_bytes(), &salt, 4096);
        Hello::parse(b"n,,n=user,r=rOprNGfwEbeRWgbNEkqO").unwrap().challenge(credential, fresh)
    }

    #[test]
    fn the_exchange_of_the_standard_succeeds() {
        let challenge = challenge("pencil", FRESH);
        assert_eq!(challenge.message, format!("r=rOprNGfwEbeRWgbNEkqO{FRESH},s=W22ZaJ0SNY7soEsUEjb6gQ==,i=4096"));
        assert_eq!(challenge.verify(FINAL.as_bytes()).unwrap(), "v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4=");
        assert!(challenge.credential.accepts(b"pencil") && !challenge.credential.accepts(b"pen"));
    }

    #[test]
    fn the_binding_need_not_repeat_an_authorization_id() {
        let hello = Hello::parse(b"n,a=user,n=user,r=rOprNGfwEbeRWgbNEkqO").unwrap();
        assert!(hello.challenge(challenge("pencil", FRESH).credential, FRESH).verify(FINAL.as_bytes()).is_ok());
    }

    #[test]
    fn a_proof_holds_only_for_its_password_and_its_exchange() {
        assert_eq!(challenge("pen", FRESH).verify(FINAL.as_bytes()), Err(LoginError::WrongCredentials));
        assert_eq!(challenge("pencil", "later").verify(FINAL.as_bytes()), Err(LoginError::Malformed));
        let (signed, _) = FINAL.split_once(",p=").unwrap();
        let without_proof = format!("{signed},p=");
        assert_eq!(challenge("pencil", FRESH).verify(without_proof.as_bytes()), Err(LoginError::WrongCredentials));
    }

    #[test]
    fn a_first_message_names_its_user_with_escapes() {
        let user = |token: &str| Hello::parse(token.as_bytes()).map(|hello| hello.user);
        assert_eq!(user("n,a=a=2Cb=3D2C,n=a=2Cb=3D2C,r=x,tokenauth=false").unwrap(), "a,b=2C");
        assert_eq!(user("n,a=root,n=ada,r=x"), Err(LoginError::Impersonation));
        for bad in ["", "n,,n=ada", "n,,n=a=b,r=x", "n,,n=ada,r=", "p=tls-unique,,n=ada,r=x", "n,,m=x,n=ada,r=x"] {
            assert_eq!(user(bad), Err(LoginError::Malformed), "{bad}");
        }
    }
}
