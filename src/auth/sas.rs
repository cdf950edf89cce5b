//! Shared access signatures: the tokens that AMQP and HTTP clients make from a key, and what they grant.

use base64::Engine;
use percent_encoding::percent_decode_str;
use ring::hmac;

use crate::config::Rights;
use crate::event::path_of;
use crate::limits::AMQP_TOKENS;

/// What a token must allow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    Send,
    Listen,
    /// Any right on the entity or on a part of it, which is enough to have it described.
    Any,
}

/// The texts are Azure's, but for the first.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TokenError {
    #[error("MalformedToken: Expected 'SharedAccessSignature sr=URI&sig=SIGNATURE&se=EXPIRY&skn=KEY_NAME'.")]
    Malformed,
    #[error("InvalidSignature: The token has an invalid signature.")]
    Signature,
    #[error("ExpiredToken: The token is expired.")]
    Expired,
    #[error("Unauthorized access. '{0:?}' claim(s) are required to perform this operation. Resource: '{1}'.")]
    Claim(Need, String),
}

/// Its fields are still URL-encoded, since that is how they were signed.
pub struct Token<'a> {
    resource: &'a str,
    signature: &'a str,
    expiry: &'a str,
    key_name: &'a str,
}

impl<'a> Token<'a> {
    pub fn parse(text: &'a str) -> Result<Self, TokenError> {
        let fields = text.trim().strip_prefix("SharedAccessSignature ").ok_or(TokenError::Malformed)?.split('&');
        let field = |name| fields.clone().find_map(|field| field.strip_prefix(name)).ok_or(TokenError::Malformed);
        Ok(Self { resource: field("sr=")?, signature: field("sig=")?, expiry: field("se=")?, key_name: field("skn=")? })
    }

    pub fn key_name(&self) -> String {
        decoded(self.key_name)
    }

    pub fn is_signed_by(&self, key: &str) -> bool {
        let signature = base64::engine::general_purpose::STANDARD.decode(decoded(self.signature));
        let (key, signed) =
            (hmac::Key::new(hmac::HMAC_SHA256, key.as_bytes()), [self.resource, self.expiry].join("\n"));
        signature.is_ok_and(|signature| hmac::verify(&key, signed.as_bytes(), &signature).is_ok())
    }

    /// `rights` are those of the key that signed it. The host in its URI does not matter: a broker has many names.
    pub fn grants(&self, rights: Rights) -> Result<Grants, TokenError> {
        let expires_ms = self.expiry.parse::<i64>().or(Err(TokenError::Malformed))?.saturating_mul(1000);
        Ok(Grants(vec![Grant { path: path_of(&decoded(self.resource)).to_owned(), rights, expires_ms }]))
    }
}

fn decoded(field: &str) -> String {
    percent_decode_str(field).decode_utf8_lossy().into_owned()
}

#[derive(Debug)]
struct Grant {
    /// Empty for the whole namespace.
    path: String,
    rights: Rights,
    expires_ms: i64,
}

impl Grant {
    fn meets(&self, path: &str, need: Need) -> bool {
        match need {
            Need::Send => self.rights.include(Rights::SEND) && contains(&self.path, path),
            Need::Listen => self.rights.include(Rights::LISTEN) && contains(&self.path, path),
            Need::Any => contains(&self.path, path) || contains(path, &self.path),
        }
    }
}

fn contains(outer: &str, inner: &str) -> bool {
    let has_start =
        |(start, rest): (&str, &str)| start.eq_ignore_ascii_case(outer) && (rest.is_empty() || rest.starts_with('/'));
    outer.is_empty() || inner.split_at_checked(outer.len()).is_some_and(has_start)
}

/// What a connection or a request has proved, oldest first.
#[derive(Debug, Default)]
pub struct Grants(Vec<Grant>);

impl Grants {
    /// What showing a key itself proves.
    pub fn lasting(rights: Rights) -> Self {
        Self(vec![Grant { path: String::new(), rights, expires_ms: i64::MAX }])
    }

    /// A renewed token replaces the old one.
    pub fn add(&mut self, more: Self) {
        for new in more.0 {
            self.0.retain(|old| old.path != new.path || old.rights != new.rights);
            self.0.push(new);
        }
        self.0.drain(..self.0.len().saturating_sub(AMQP_TOKENS));
    }

    pub fn check(&self, path: &str, need: Need, now_ms: i64) -> Result<(), TokenError> {
        match self.0.iter().filter(|grant| grant.meets(path, need)).map(|grant| grant.expires_ms).max() {
            Some(expires_ms) if expires_ms > now_ms => Ok(()),
            Some(_) => Err(TokenError::Expired),
            None => Err(TokenError::Claim(need, path.to_owned())),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Made by Python's `hmac` from the key `key`.
    const TOKEN: &str = "SharedAccessSignature sr=sb%3A%2F%2Fhost%2FOrders&sig=dF4iH%2F%2BXR3UuLCTro8yi6zaIdfIYwLrnpowpYdYBVr4%3D&se=2000&skn=my%20key";

    #[test]
    fn a_token_covers_its_entity_and_the_parts_of_it_until_it_expires() {
        let token = Token::parse(TOKEN).unwrap();
        let grants = token.grants(Rights::SEND).unwrap();
        assert_eq!(token.key_name(), "my key");
        assert_eq!(grants.check("orders/Partitions/0", Need::Send, 1_999_999), Ok(()));
        assert_eq!(grants.check("orders", Need::Send, 2_000_000), Err(TokenError::Expired));
        for (path, need) in
            [("orders", Need::Listen), ("orders2", Need::Send), ("other", Need::Any), ("ordeé", Need::Any)]
        {
            assert_eq!(grants.check(path, need, 0), Err(TokenError::Claim(need, path.to_owned())));
        }
    }

    #[test]
    fn another_key_or_a_changed_field_fails() {
        assert!(Token::parse(TOKEN).unwrap().is_signed_by("key"));
        assert!(!Token::parse(TOKEN).unwrap().is_signed_by("other"));
        assert!(!Token::parse(&TOKEN.replace("se=2000", "se=3000")).unwrap().is_signed_by("key"));
        assert!(Token::parse("Bearer x").is_err());
    }
}
