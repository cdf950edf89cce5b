//! Text that must not be shown.

use std::fmt;

use ring::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};
use subtle::ConstantTimeEq;

/// A password or key. It has no `Display`, and its `Debug` hides it; it is serialized only to merge settings.
#[derive(Clone, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Secret(String);

impl Secret {
    pub fn expose(&self) -> &str {
        &self.0
    }

    /// Compares digests, so that the time taken tells neither the secret's length nor how much of it was guessed.
    pub fn matches(&self, guess: &[u8]) -> bool {
        digest(&SHA256, self.0.as_bytes()).as_ref().ct_eq(digest(&SHA256, guess).as_ref()).into()
    }
}

impl From<&str> for Secret {
    fn from(text: &str) -> Self {
        Self(text.to_owned())
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("[hidden]")
    }
}
