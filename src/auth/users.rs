//! The users of a namespace: those of the settings, who have a password and so every mechanism, and
//! those whose SCRAM credentials clients have stored. A name in the settings hides a stored one.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use itertools::Itertools;
use uuid::Uuid;

use super::scram::{Credential, Hash, ITERATIONS};
use crate::config::{Secret, UserSpec};
use crate::limits::{SCRAM_CREDENTIALS, STRING_BYTES};
use crate::record::NotStored;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CredentialError {
    #[error("The user's name must have 1 to {STRING_BYTES} bytes.")]
    Name,
    #[error("The iterations must be from {} to {}.", ITERATIONS.start(), ITERATIONS.end())]
    Iterations,
    #[error("The user has no such credential.")]
    NotFound,
    #[error("This user is given in the broker's settings, and can be changed only there.")]
    Configured,
    #[error("The namespace has as many users as it can hold.")]
    TooMany,
    #[error(transparent)]
    NotStored(#[from] NotStored),
}

struct Configured {
    password: Secret,
    /// Derived at the first login that needs them.
    sha256: OnceLock<Credential>,
    sha512: OnceLock<Credential>,
}

pub struct Users {
    configured: BTreeMap<String, Configured>,
    stored: BTreeMap<(String, Hash), Credential>,
}

impl Users {
    /// Of two users with one name, the later counts.
    pub fn new(given: &[UserSpec]) -> Self {
        let configured = given.iter().map(|UserSpec { name, password }| {
            (name.clone(), Configured { password: password.clone(), sha256: OnceLock::new(), sha512: OnceLock::new() })
        });
        Self { configured: configured.collect(), stored: BTreeMap::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.configured.is_empty() && self.stored.is_empty()
    }

    /// Whether this is a user of the settings, and that user's password.
    pub fn has_password(&self, user: &str, password: &[u8]) -> bool {
        // An unknown user costs a comparison too.
        let (known, nobody) = (self.configured.get(user), Secret::from(""));
        known.map_or(&nobody, |known| &known.password).matches(password) && known.is_some()
    }

    pub fn credential(&self, user: &str, hash: Hash) -> Option<Credential> {
        let Some(Configured { password, sha256, sha512 }) = self.configured.get(user) else {
            return self.stored(user, hash).cloned();
        };
        let salt = Uuid::new_v4();
        let derive =
            || Credential::from_password(hash, password.expose().as_bytes(), salt.as_ref(), *ITERATIONS.start());
        Some(if hash == Hash::Sha256 { sha256 } else { sha512 }.get_or_init(derive).clone())
    }

    pub fn stored(&self, user: &str, hash: Hash) -> Option<&Credential> {
        self.stored.get(&(user.to_owned(), hash)).filter(|_| !self.configured.contains_key(user))
    }

    pub fn names(&self) -> Vec<String> {
        self.configured.keys().merge(self.stored.keys().map(|(name, _)| name)).dedup().cloned().collect()
    }

    /// The user's SCRAM credentials, each with its iterations.
    pub fn describe(&self, user: &str) -> Vec<(Hash, u32)> {
        let of_settings = self.configured.contains_key(user).then_some(*ITERATIONS.start());
        let iterations = |hash| of_settings.or_else(|| Some(self.stored(user, hash)?.iterations));
        Hash::ALL.into_iter().filter_map(|hash| Some((hash, iterations(hash)?))).collect()
    }

    /// Whether [`Users::apply`] may be called with these.
    pub fn check(&self, user: &str, hash: Hash, new: Option<&Credential>) -> Result<(), CredentialError> {
        let exists = self.stored(user, hash).is_some();
        Err(match new {
            _ if !(1..=STRING_BYTES).contains(&user.len()) => CredentialError::Name,
            _ if self.configured.contains_key(user) => CredentialError::Configured,
            Some(new) if !ITERATIONS.contains(&new.iterations) => CredentialError::Iterations,
            Some(_) if !exists && self.stored.len() >= SCRAM_CREDENTIALS => CredentialError::TooMany,
            None if !exists => CredentialError::NotFound,
            _ => return Ok(()),
        })
    }

    /// Sets a credential, or deletes it.
    pub fn apply(&mut self, user: &str, hash: Hash, new: Option<Credential>) {
        match new {
            Some(new) => self.stored.insert((user.to_owned(), hash), new),
            None => self.stored.remove(&(user.to_owned(), hash)),
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_ada() -> Users {
        Users::new(&[UserSpec { name: "ada".to_owned(), password: "sesame".into() }])
    }

    fn credential(iterations: u32) -> Credential {
        Credential::from_salted(Hash::Sha512, b"salted", b"salt", iterations)
    }

    #[test]
    fn a_password_opens_only_its_own_user() {
        let users = with_ada();
        assert!(users.has_password("ada", b"sesame"));
        assert!(
            !users.has_password("ada", b"") && !users.has_password("bob", b"") && !users.has_password("bob", b"sesame")
        );
    }

    #[test]
    fn the_settings_hide_what_was_stored_and_cannot_be_altered() {
        let mut users = with_ada();
        users.apply("ada", Hash::Sha512, Some(credential(8192)));
        assert_eq!(users.names(), ["ada"]);
        assert_eq!(users.describe("ada"), [(Hash::Sha256, 4096), (Hash::Sha512, 4096)]);
        assert!(users.credential("ada", Hash::Sha512).unwrap().accepts(b"sesame"));
        assert_eq!(users.check("ada", Hash::Sha512, None), Err(CredentialError::Configured));
    }

    #[test]
    fn a_change_is_held_to_kafkas_rules() {
        let (users, long) = (with_ada(), "a".repeat(STRING_BYTES + 1));
        let check = |user, new: Option<Credential>| users.check(user, Hash::Sha512, new.as_ref());
        assert_eq!(check("bob", Some(credential(4096))), Ok(()));
        assert_eq!(check("bob", Some(credential(4095))), Err(CredentialError::Iterations));
        assert_eq!(check("bob", Some(credential(16385))), Err(CredentialError::Iterations));
        assert_eq!(check("", Some(credential(4096))), Err(CredentialError::Name));
        assert_eq!(check(&long, Some(credential(4096))), Err(CredentialError::Name));
        assert_eq!(check("bob", None), Err(CredentialError::NotFound));
    }
}
