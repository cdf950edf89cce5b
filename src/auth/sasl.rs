//! The SASL mechanisms on offer, why a login fails, and the message of PLAIN (RFC 4616).

use itertools::Itertools;

use super::scram::Hash;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mechanism {
    Plain,
    Scram(Hash),
}

impl Mechanism {
    pub fn named(name: &str) -> Option<Self> {
        [Self::Plain, Self::Scram(Hash::Sha256), Self::Scram(Hash::Sha512)].into_iter().find(|one| one.name() == name)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Plain => "PLAIN",
            Self::Scram(Hash::Sha256) => "SCRAM-SHA-256",
            Self::Scram(Hash::Sha512) => "SCRAM-SHA-512",
        }
    }
}

/// The texts go to the client and to the log, so they quote nothing that the client sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum LoginError {
    #[error("the SASL message is malformed")]
    Malformed,
    #[error("Invalid username or password")]
    WrongCredentials,
    /// This and the next two are in the words of Event Hubs.
    #[error("Invalid SASL PLAIN password.")]
    WrongKey,
    #[error("Invalid tenant name")]
    WrongNamespace,
    #[error("Invalid SASL PLAIN user name.")]
    NotAConnectionString,
    #[error("the authorization id must be empty or the username")]
    Impersonation,
    #[error("a re-authentication must keep the principal and the mechanism")]
    Changed,
}

/// What a PLAIN client claims.
pub struct Plain<'a> {
    pub user: &'a str,
    pub password: &'a str,
}

impl<'a> Plain<'a> {
    pub fn parse(token: &'a [u8]) -> Result<Self, LoginError> {
        let fields = str::from_utf8(token).ok().and_then(|text| text.split('\0').collect_tuple());
        let (acts_as, user, password) = fields.ok_or(LoginError::Malformed)?;
        check_acts_as(acts_as, user).map(|()| Self { user, password })
    }
}

pub(super) fn check_acts_as(acts_as: &str, user: &str) -> Result<(), LoginError> {
    if acts_as.is_empty() || acts_as == user { Ok(()) } else { Err(LoginError::Impersonation) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plain_message_has_three_fields_and_speaks_for_its_own_user() {
        let read = |token| Plain::parse(token).map(|plain| (plain.user, plain.password));
        assert_eq!(read(b"\0ada\0sesame"), Ok(("ada", "sesame")));
        assert_eq!(read(b"ada\0ada\0sesame"), Ok(("ada", "sesame")));
        assert_eq!(read(b"root\0ada\0sesame"), Err(LoginError::Impersonation));
        for bad in [&b""[..], b"ada\0sesame", b"\0ada\0sesame\0", b"\0ada\0\xff"] {
            assert_eq!(read(bad), Err(LoginError::Malformed));
        }
    }
}
