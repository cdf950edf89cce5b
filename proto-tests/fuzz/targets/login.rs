//! What a client says before it is trusted: SASL tokens, connection strings, signatures and addresses.

use std::sync::LazyLock;

use super::parts;
use crate::Rights;
use crate::auth::keys::{ConnectionString, Keys};
use crate::auth::sas::{Need, Token};
use crate::auth::sasl::Plain;
use crate::auth::scram::{Credential, Hash, Hello};
use crate::event::{Address, Position};

static CREDENTIAL: LazyLock<Credential> =
    LazyLock::new(|| Credential::from_salted(Hash::Sha256, b"secret", b"salt", 4096));

/// No input knows a secret, so none may be let in.
pub fn run(input: &[u8]) {
    let mut parts = parts(input);
    let (first, second) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
    let _ = Plain::parse(first);
    if let Ok(hello) = Hello::parse(first) {
        assert!(hello.challenge(CREDENTIAL.clone(), "fresh").verify(second).is_err());
    }
    let (text, path) = (String::from_utf8_lossy(first), String::from_utf8_lossy(second));
    if let Some(given) = ConnectionString::parse(&text) {
        assert!(Keys::new(&[]).admit(&given, false).is_err());
    }
    if let Ok(token) = Token::parse(&text) {
        assert!(!token.is_signed_by(&(token.key_name() + "secret")));
        if let Ok(grants) = token.grants(Rights::SEND) {
            assert!(grants.check(&path, Need::Listen, 0).is_err());
            let _ = grants.check(&path, Need::Any, 0);
        }
    }
    let _ = (Address::parse(&text), Position::parse(&text));
}
