//! Event Hubs' shared access keys: connection strings, and what a key's rights allow.

use super::sasl::LoginError;
use super::{Operation, Resource};
use crate::config::{KeySpec, Rights};

/// The SASL PLAIN user whose password is a connection string.
pub const CONNECTION_STRING_USER: &str = "$ConnectionString";

/// The parts of `Endpoint=sb://HOST/;SharedAccessKeyName=NAME;SharedAccessKey=KEY[;EntityPath=HUB]`.
pub struct ConnectionString<'a> {
    /// Without a port.
    pub host: &'a str,
    key_name: &'a str,
    key: &'a str,
    entity: Option<&'a str>,
}

impl<'a> ConnectionString<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let part = |wanted: &str| {
            let mut parts = text.split(';').filter_map(|part| part.split_once('='));
            let (_, value) = parts.find(|(name, _)| name.trim().eq_ignore_ascii_case(wanted))?;
            Some(value.trim()).filter(|value| !value.is_empty())
        };
        let (_scheme, address) = part("Endpoint")?.split_once("://")?;
        Some(Self {
            host: address.split(['/', ':']).next().filter(|host| !host.is_empty())?,
            key_name: part("SharedAccessKeyName")?,
            key: part("SharedAccessKey")?,
            entity: part("EntityPath"),
        })
    }
}

/// What a connection string or a token has proved.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Grant {
    pub rights: Rights,
    /// The one hub that it is for, if it is not for the whole namespace.
    pub entity: Option<String>,
}

impl Grant {
    pub fn allows(&self, operation: Operation, resource: Resource<'_>) -> bool {
        use Operation::*;
        let is_covered = |topic: &str| self.entity.as_ref().is_none_or(|entity| entity.eq_ignore_ascii_case(topic));
        let needed = match (operation, resource) {
            (_, Resource::Topic(topic)) if !is_covered(topic) => return false,
            (Describe | DescribeConfigs, Resource::Topic(_)) => return true,
            (Write | IdempotentWrite, _) | (_, Resource::TransactionalId(_)) => Rights::SEND,
            (Read, _) | (Describe, Resource::Group(_)) => Rights::LISTEN,
            (_, Resource::Cluster) if self.entity.is_some() => return false,
            _ => Rights::MANAGE,
        };
        self.rights.include(needed)
    }
}

/// The keys of a namespace. Two of one name are a rule's primary and secondary key.
pub struct Keys(Vec<KeySpec>);

impl Keys {
    pub fn new(given: &[KeySpec]) -> Self {
        Self(given.to_vec())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The rights of the key with this name for which `proves` holds: it was shown, say, or has signed a token.
    pub fn rights(&self, name: &str, proves: impl Fn(&crate::config::Secret) -> bool) -> Option<Rights> {
        self.0
            .iter()
            .find(|known| known.name.eq_ignore_ascii_case(name) && proves(&known.key))
            .map(|known| known.rights)
    }

    /// In a namespace that `is_open`, any key has every right.
    pub fn admit(&self, given: &ConnectionString<'_>, is_open: bool) -> Result<Grant, LoginError> {
        let rights = self.rights(given.key_name, |key| key.matches(given.key.as_bytes()));
        let rights = rights.or(is_open.then_some(Rights::MANAGE)).ok_or(LoginError::WrongKey)?;
        Ok(Grant { rights, entity: given.entity.map(str::to_owned) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_connection_string_may_have_its_parts_in_any_order_and_case() {
        let text =
            " sharedaccesskey=a2V5==; ENDPOINT=sb://shop.example:5672/;SharedAccessKeyName=app;EntityPath=orders;";
        let ConnectionString { host, key_name, key, entity } = ConnectionString::parse(text).unwrap();
        assert_eq!((host, key_name, key, entity), ("shop.example", "app", "a2V5==", Some("orders")));
        for bad in
            ["", "Endpoint=shop;SharedAccessKeyName=a;SharedAccessKey=b", "Endpoint=sb://a/;SharedAccessSignature=b"]
        {
            assert!(ConnectionString::parse(bad).is_none(), "{bad}");
        }
    }

    #[test]
    fn a_grant_for_one_hub_reaches_no_other() {
        let grant = Grant { rights: Rights::MANAGE, entity: Some("Orders".to_owned()) };
        assert!(grant.allows(Operation::Write, Resource::Topic("orders")));
        assert!(!grant.allows(Operation::Describe, Resource::Topic("refunds")));
        assert!(!grant.allows(Operation::Create, Resource::Cluster));
    }
}
