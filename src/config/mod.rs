//! Settings: Penstock's own, from flags, variables and a file, and Kafka's, which clients can also change.

mod access;
mod access_key;
mod address;
mod bounded;
mod broker;
mod emulator;
mod file;
mod group;
mod hubs;
mod kafka_variables;
mod keys;
mod layers;
mod limit;
mod listener;
mod named;
mod namespace;
mod notify;
mod secret;
mod server;
mod switch;
mod table;
mod tier;
mod tls;
mod topic;
mod value;

pub use access::{AccessSettings, UserSpec};
pub use access_key::{KeySpec, Rights};
pub use address::HostPort;
pub use bounded::Bounded;
pub use broker::BrokerConfig;
pub use file::FileError;
pub use group::GroupConfig;
pub use hubs::{ConsumerGroupSpec, DEFAULT_CONSUMER_GROUP, InvalidGroupName, check_group_name, is_entity_name};
pub use keys::{Key, Scope};
pub use layers::{Layers, Source};
pub use limit::{Allowance, LimitSetting};
pub use listener::{ListenerSpec, Protocol};
pub use named::{Endpoint, NamespaceName, NamespaceSpec};
pub use namespace::{Assignment, NamespaceSettings, TopicSpec};
pub use notify::{NotifySettings, SmtpSecurity};
pub use secret::Secret;
pub use server::ServerSettings;
pub use tier::{Limit, Tier};
pub use tls::{ClientAuth, TlsSettings};
pub use topic::{InvalidTopicName, TopicConfig, check_topic_name};
pub use value::{ConfigError, Edit, Kind, Overrides};

/// Penstock's own settings. Each field of its parts is at once a flag, a `PENSTOCK_*` variable and a key of the TOML file.
#[derive(clap::Args, Clone, Debug, Default)]
pub struct Settings {
    #[command(flatten)]
    pub server: ServerSettings,
    #[command(flatten)]
    pub namespace: NamespaceSettings,
    /// Besides the default one. Only the file can give these.
    #[arg(skip)]
    pub namespaces: std::collections::BTreeMap<NamespaceName, NamespaceSpec>,
}
