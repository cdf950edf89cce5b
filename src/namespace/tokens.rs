//! Who may use the Event Hubs endpoints. While a namespace has no credentials at all, everyone may, and
//! tokens are not even read.

use super::{HubError, Namespace};
use crate::auth::sas::{Grants, Need, Token, TokenError};

impl Namespace {
    pub fn grants_of_token(&self, text: &str) -> Result<Grants, HubError> {
        if !self.has_credentials() {
            return Ok(Grants::default());
        }
        let token = Token::parse(text)?;
        let rights = self.keys().rights(&token.key_name(), |key| token.is_signed_by(key.expose()));
        Ok(token.grants(rights.ok_or(TokenError::Signature)?)?)
    }

    pub fn grants_of_key(&self, name: &str, shown: &str) -> Option<Grants> {
        let rights = self.keys().rights(name, |key| key.matches(shown.as_bytes()));
        rights.map(Grants::lasting).or_else(|| (!self.has_credentials()).then(Grants::default))
    }

    pub fn authorize(&self, grants: &Grants, path: &str, need: Need) -> Result<(), HubError> {
        if self.has_credentials() { Ok(grants.check(path, need, self.clock.now().unix_ms)?) } else { Ok(()) }
    }
}
