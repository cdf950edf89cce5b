//! The variables that configure Apache's and Confluent's Kafka images, so that ours can take their place.
//! They supply what Penstock's own settings leave unset.

use std::collections::BTreeMap;

use itertools::Itertools;
use regex_lite::Regex;
use tracing::info;

use super::value::items;
use super::{Assignment, HostPort, ListenerSpec, Scope, Settings, UserSpec};

const LISTENERS: &str = "KAFKA_LISTENERS";
const ADVERTISED: &str = "KAFKA_ADVERTISED_LISTENERS";
const PROTOCOLS: &str = "KAFKA_LISTENER_SECURITY_PROTOCOL_MAP";
const EVERYWHERE: &str = "0.0.0.0";

/// Applications have `KAFKA_*` variables too, but only a broker has one of these.
const BROKERS_ONLY: [&str; 4] = [LISTENERS, ADVERTISED, "KAFKA_NODE_ID", "KAFKA_BROKER_ID"];

/// Other names of a setting, each with what its value is multiplied by. A later one wins, as in Kafka.
const SYNONYMS: [(&str, &str, i64); 4] = [
    ("KAFKA_BROKER_ID", "node.id", 1),
    ("KAFKA_LOG_RETENTION_HOURS", "log.retention.ms", 3_600_000),
    ("KAFKA_LOG_RETENTION_MINUTES", "log.retention.ms", 60_000),
    ("KAFKA_LOG_ROLL_HOURS", "log.roll.ms", 3_600_000),
];

#[derive(Debug, thiserror::Error)]
#[error("cannot use {variable}: {cause}")]
pub struct VariableError {
    variable: String,
    cause: String,
}

fn error(variable: &str, cause: impl ToString) -> VariableError {
    VariableError { variable: variable.to_owned(), cause: cause.to_string() }
}

/// Those that have not been used yet.
struct Variables(BTreeMap<String, String>);

impl Settings {
    /// These settings, with those of Kafka's images in place of the ones that are unset.
    pub fn over_kafka_variables(
        mut self,
        environment: impl IntoIterator<Item = (String, String)>,
    ) -> Result<Self, VariableError> {
        let is_kafkas = |name: &str| name.starts_with("KAFKA_") || name == "CLUSTER_ID";
        let set = environment.into_iter().filter(|(name, value)| is_kafkas(name) && !value.trim().is_empty());
        let mut variables = Variables(set.collect());
        if !self.server.kafka_variables.unwrap_or(BROKERS_ONLY.iter().any(|&name| variables.0.contains_key(name))) {
            return Ok(self);
        }

        let (server, namespace) = (&mut self.server, &mut self.namespace);
        let mut listeners = variables.listeners()?.into_iter();
        if server.kafka.is_none()
            && let Some(main) = listeners.next()
        {
            server.kafka = Some(main.address);
            server.kafka_protocol.get_or_insert(main.protocol);
            server.advertise = server.advertise.take().or(main.advertise);
        }
        server.listener.get_or_insert_default().extend(listeners);

        let access = &mut namespace.access;
        access.user = access.user.take().or(variables.users());
        access.acls = access.acls.or(variables.take("KAFKA_AUTHORIZER_CLASS_NAME").map(|_| true));
        let super_users = variables.take("KAFKA_SUPER_USERS").map(|names| names.split(';').map_into().collect());
        access.super_user = access.super_user.take().or(super_users);
        namespace.cluster_id = namespace.cluster_id.take().or(variables.take("CLUSTER_ID"));
        namespace.set.get_or_insert_default().splice(..0, variables.assignments()?);

        if !variables.0.is_empty() {
            info!("these variables have no effect: {}", variables.0.keys().map(|name| name.escape_debug()).join(", "));
        }
        Ok(self)
    }
}

impl Variables {
    fn take(&mut self, name: &str) -> Option<String> {
        self.0.remove(name)
    }

    /// All but the controller's. As in Kafka's images, there is by default one on each advertised port.
    fn listeners(&mut self) -> Result<Vec<ListenerSpec>, VariableError> {
        let controllers = self.take("KAFKA_CONTROLLER_LISTENER_NAMES").unwrap_or_default();
        let protocols = self.take(PROTOCOLS).unwrap_or_default();
        let advertised = self.endpoints(ADVERTISED)?;
        let mut bound = self.endpoints(LISTENERS)?;
        if bound.is_empty() {
            let everywhere = |told: &HostPort| HostPort { host: EVERYWHERE.to_owned(), port: told.port };
            bound.extend(advertised.iter().map(|(name, told)| (name.clone(), everywhere(told))));
        }
        bound.retain(|(name, _)| !items(&controllers).any(|controller| controller.eq_ignore_ascii_case(name)));

        let specs = bound.into_iter().map(|(name, address)| {
            let mut mapped = items(&protocols).filter_map(|entry| entry.split_once(':'));
            let protocol = mapped.find(|(known, _)| known.eq_ignore_ascii_case(&name)).map_or(&*name, |(_, to)| to);
            let protocol = protocol.parse().map_err(|cause| error(PROTOCOLS, format!("for {name:?}, {cause}")))?;
            let told = advertised.iter().find(|(known, told)| *known == name && told.host != EVERYWHERE);
            Ok(ListenerSpec { protocol, address, advertise: told.map(|(_, told)| told.clone()), name })
        });
        specs.collect()
    }

    /// A list of `NAME://[HOST]:PORT`, with the names in lower case.
    fn endpoints(&mut self, variable: &str) -> Result<Vec<(String, HostPort)>, VariableError> {
        let parse = |item: &str| {
            let (name, address) = item.split_once("://")?;
            let host = if address.starts_with(':') { EVERYWHERE } else { "" };
            Some((name.to_ascii_lowercase(), format!("{host}{address}").parse().ok()?))
        };
        let invalid = |item| error(variable, format!("{item:?} is not NAME://HOST:PORT"));
        items(&self.take(variable).unwrap_or_default()).map(|item| parse(item).ok_or_else(|| invalid(item))).collect()
    }

    /// The `user_NAME="PASSWORD"` options of every listener's JAAS configuration.
    fn users(&mut self) -> Option<Vec<UserSpec>> {
        let configurations = self.0.extract_if(.., |name, _| name.ends_with("_SASL_JAAS_CONFIG"));
        let text = Some(configurations.map(|(_, text)| text).join(" ")).filter(|text| !text.is_empty())?;
        let option = Regex::new(r#"\buser_([^\s=]+)\s*=\s*(?:"([^"]+)"|'([^']+)')"#).expect("the pattern is valid");
        let users = option.captures_iter(&text).map(|found| found.extract().1).unique_by(|&[name, _]| name);
        let users = users.map(|[name, password]| UserSpec { name: name.to_owned(), password: password.into() });
        Some(users.collect_vec()).filter(|users| !users.is_empty())
    }

    /// `KAFKA_NUM_PARTITIONS` is `num.partitions`, and so on for every broker setting that Penstock knows.
    fn assignments(&mut self) -> Result<Vec<Assignment>, VariableError> {
        let assign = |variable: &str, key, value| format!("{key}={value}").parse().map_err(|why| error(variable, why));
        let mut assignments = Vec::new();
        for (variable, key, factor) in SYNONYMS {
            if let Some(value) = self.take(variable) {
                let number: i64 = value.trim().parse().map_err(|_| error(variable, "it must be a whole number"))?;
                assignments.push(assign(variable, key, number.saturating_mul(factor).max(-1).to_string())?);
            }
        }
        for key in Scope::Broker.keys() {
            let variable = format!("KAFKA_{}", key.name.replace('.', "_").to_ascii_uppercase());
            assignments.extend(self.take(&variable).map(|value| assign(&variable, key.name, value)).transpose()?);
        }
        Ok(assignments)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn over(given: Settings, variables: &[(&str, &str)]) -> Result<Settings, VariableError> {
        given.over_kafka_variables(variables.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())))
    }

    fn read(variables: &[(&str, &str)]) -> Settings {
        over(Settings::default(), variables).unwrap()
    }

    #[test]
    fn listeners_are_joined_with_their_protocols_and_advertised_addresses() {
        let Settings { server, .. } = read(&[
            (LISTENERS, "CONTROLLER://:9094,PLAINTEXT://:9092, TC-0://kafka:19092,SSL://[::]:9095"),
            (ADVERTISED, "TC-0://kafka:1,PLAINTEXT://localhost:32768,SSL://:9095,"),
            (PROTOCOLS, "CONTROLLER:PLAINTEXT,TC-0:SASL_PLAINTEXT"),
            ("KAFKA_CONTROLLER_LISTENER_NAMES", "CONTROLLER"),
        ]);
        assert_eq!(format!("{} {}", server.kafka.unwrap(), server.advertise.unwrap()), "0.0.0.0:9092 localhost:32768");
        let others = server.listener.unwrap().iter().join(" ");
        assert_eq!(others, "tc-0=SASL_PLAINTEXT://kafka:19092/kafka:1 ssl=SSL://[::]:9095");
    }

    #[test]
    fn an_advertised_port_is_listened_on_by_default() {
        let kafka = read(&[(ADVERTISED, "PLAINTEXT://kafka:29092")]).server.kafka;
        assert_eq!(kafka.unwrap().to_string(), "0.0.0.0:29092");
    }

    #[test]
    fn broker_settings_give_way_to_penstocks_own() {
        let mut given = Settings::default();
        given.namespace.set = Some(vec!["num.partitions=3".parse().unwrap()]);
        let variables = [
            ("KAFKA_BROKER_ID", "6"),
            ("KAFKA_NODE_ID", "7"),
            ("KAFKA_NUM_PARTITIONS", "2"),
            ("KAFKA_LOG_RETENTION_HOURS", "1"),
            ("KAFKA_HEAP_OPTS", "-Xmx1G"),
        ];
        let set = over(given, &variables).unwrap().namespace.broker_overrides();
        let set = set.iter().map(|(key, value)| format!("{key}={value}")).join(" ");
        assert_eq!(set, "log.retention.ms=3600000 node.id=7 num.partitions=3");
    }

    #[test]
    fn an_applications_variables_are_left_alone() {
        let settings = read(&[("KAFKA_COMPRESSION_TYPE", "none"), ("CLUSTER_ID", "production")]);
        assert!(settings.namespace.set.is_none() && settings.namespace.cluster_id.is_none());
    }

    #[test]
    fn users_come_from_the_jaas_configuration() {
        let jaas = r#"PlainLoginModule required username="admin" user_admin="a b" user_test='secret';"#;
        let settings = read(&[("KAFKA_NODE_ID", "1"), ("KAFKA_LISTENER_NAME_X_PLAIN_SASL_JAAS_CONFIG", jaas)]);
        let users = settings.namespace.access.user.unwrap();
        assert_eq!(users.iter().map(|user| &user.name).join(" "), "admin test");
        assert!(users[0].password.matches(b"a b") && users[1].password.matches(b"secret"));
    }

    #[test]
    fn an_error_names_the_variable() {
        let error = |name, value| over(Settings::default(), &[(name, value)]).unwrap_err().variable;
        assert_eq!(error(LISTENERS, "kafka:9092"), LISTENERS);
        assert_eq!(error(LISTENERS, "INSIDE://:9092"), PROTOCOLS);
        assert_eq!(error("KAFKA_NODE_ID", "one"), "KAFKA_NODE_ID");
    }
}
