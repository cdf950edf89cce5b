//! The settings that say who may use a namespace.

use std::ffi::OsStr;
use std::marker::PhantomData;

use clap::builder::TypedValueParser;
use clap::error::ErrorKind;
use clap::{Arg, Args, Command};
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::switch::Switch;
use super::{KeySpec, Secret};

#[derive(Args, Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
#[command(next_help_heading = "Access")]
pub struct AccessSettings {
    /// A user of SASL listeners and of the control API; repeatable
    #[arg(long, env = "PENSTOCK_USER", hide_env_values = true, value_name = "NAME:PASSWORD")]
    #[arg(value_delimiter = ';', value_parser = Discreet::<UserSpec>(PhantomData))]
    #[serde(deserialize_with = "credentials")]
    pub user: Option<Vec<UserSpec>>,

    /// A shared access key for connection strings, with rights from send,listen,manage [default: manage]; repeatable
    #[arg(long, env = "PENSTOCK_KEY", hide_env_values = true, value_name = "NAME:KEY[:RIGHTS]")]
    #[arg(value_delimiter = ';', value_parser = Discreet::<KeySpec>(PhantomData))]
    #[serde(deserialize_with = "credentials")]
    pub key: Option<Vec<KeySpec>>,

    /// Enforce ACLs
    #[arg(long, env = "PENSTOCK_ACLS", switch())]
    pub acls: Option<bool>,

    /// A principal to which no ACL applies, such as User:admin; repeatable
    #[arg(long, env = "PENSTOCK_SUPER_USER", value_name = "PRINCIPAL", value_delimiter = ';')]
    pub super_user: Option<Vec<String>>,
}

impl AccessSettings {
    pub fn super_users(&self) -> impl Iterator<Item = &str> {
        self.super_user.iter().flatten().map(|name| name.trim()).filter(|name| !name.is_empty())
    }

    /// The broker settings whose default these change. Without a super user, Kafka's default would leave
    /// nobody able to create the first ACL.
    pub(super) fn broker_defaults(&self) -> Option<(String, String)> {
        let has_no_administrator = self.acls == Some(true) && self.super_users().next().is_none();
        has_no_administrator.then(|| ("allow.everyone.if.no.acl.found".to_owned(), true.to_string()))
    }
}

#[derive(Clone, Debug)]
pub struct UserSpec {
    pub name: String,
    pub password: Secret,
}

/// A setting whose errors do not repeat what was given, as those of clap and serde would: it may be a password.
pub(super) trait Credential: Clone + Send + Sync + 'static {
    const SETTING: &str;
    const FORM: &str;

    fn parse(text: &str) -> Option<Self>;
}

impl Credential for UserSpec {
    const SETTING: &str = "user";
    const FORM: &str = "each user must be given as NAME:PASSWORD, with neither part empty";

    fn parse(text: &str) -> Option<Self> {
        let (name, password) = text.split_once(':')?;
        let name = name.trim().to_owned();
        (!name.is_empty() && !password.is_empty()).then(|| Self { name, password: password.into() })
    }
}

impl Serialize for UserSpec {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!("{}:{}", self.name, self.password.expose()))
    }
}

fn credentials<'de, D: Deserializer<'de>, C: Credential>(deserializer: D) -> Result<Option<Vec<C>>, D::Error> {
    let texts = Vec::<String>::deserialize(deserializer).ok();
    let all = texts.and_then(|texts| texts.iter().map(|text| C::parse(text)).collect());
    all.map(Some).ok_or_else(|| D::Error::custom(format_args!("{} is a list, in which {}", C::SETTING, C::FORM)))
}

#[derive(Clone)]
struct Discreet<C>(PhantomData<C>);

impl<C: Credential> TypedValueParser for Discreet<C> {
    type Value = C;

    fn parse_ref(&self, command: &Command, _: Option<&Arg>, value: &OsStr) -> Result<C, clap::Error> {
        let refuse = || command.clone().error(ErrorKind::ValueValidation, format!("--{}: {}", C::SETTING, C::FORM));
        value.to_str().and_then(C::parse).ok_or_else(refuse)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_may_hold_colons_and_is_never_printed() {
        let user = UserSpec::parse("ada:open:sesame").unwrap();
        assert!(user.password.matches(b"open:sesame"));
        assert!(!user.password.matches(b"open"));
        assert!(!format!("{user:?}").contains("sesame"));
    }
}
