//! The `Config.json` of Microsoft's Event Hubs emulator, read as that .NET program reads it: keys in any
//! case, numbers as strings, comments, trailing commas, and whatever else is in the file ignored.

use std::path::Path;

use itertools::Itertools;
use serde::Deserialize;
use serde_json::Value;

use super::{ConsumerGroupSpec, HostPort, Settings, TopicSpec};
use crate::text::plain_json;

const AMQP_PORT: u16 = 5672;

#[derive(Deserialize)]
struct File {
    userconfig: UserConfig,
}

#[derive(Deserialize)]
struct UserConfig {
    namespaceconfig: Vec<NamespaceConfig>,
}

#[derive(Deserialize)]
struct NamespaceConfig {
    entities: Vec<Entity>,
}

#[derive(Deserialize)]
struct Entity {
    name: String,
    partitioncount: Value,
    consumergroups: Option<Vec<Group>>,
}

#[derive(Deserialize)]
struct Group {
    name: String,
}

/// A TOML file never starts with a brace.
pub fn is_json(path: &Path, text: &str) -> bool {
    path.extension().is_some_and(|it| it.eq_ignore_ascii_case("json")) || text.trim_start().starts_with('{')
}

/// Adds the file's hubs and groups to `settings`, and serves what the emulator does: AMQP, and Kafka with a login.
pub fn apply(mut settings: Settings, json: &str) -> Result<Settings, String> {
    let json = serde_json::from_str(&plain_json(json)).map_err(|error| format!("it is not JSON: {error}"))?;
    let File { userconfig } = serde_path_to_error::deserialize(lower_keys(json)).map_err(|error| error.to_string())?;
    let Ok([NamespaceConfig { entities }]) = <[_; 1]>::try_from(userconfig.namespaceconfig) else {
        return Err("NamespaceConfig must have exactly one entry; for several namespaces, use a TOML file".to_owned());
    };
    if let Some(name) = entities.iter().map(|entity| entity.name.to_ascii_lowercase()).duplicates().next() {
        return Err(format!("two entities are named {name:?}"));
    }
    for Entity { name: hub, partitioncount, consumergroups } in entities {
        let in_entity = |error| format!("entity {hub:?}: {error}");
        let count = partitioncount.as_f64().or_else(|| partitioncount.as_str()?.trim().parse().ok());
        let count = count.ok_or_else(|| in_entity(format!("PartitionCount must be a number, not {partitioncount}")))?;
        let topic: TopicSpec = format!("{hub}:{count}").parse().map_err(in_entity)?;
        settings.namespace.topic.get_or_insert_default().push(topic);
        for Group { name } in consumergroups.into_iter().flatten() {
            let group: ConsumerGroupSpec = format!("{hub}/{name}").parse().map_err(in_entity)?;
            settings.namespace.consumer_group.get_or_insert_default().push(group);
        }
    }
    let bound = settings.server.bind.map(|_| settings.server.default_address(AMQP_PORT));
    settings.server.amqp.get_or_insert(bound.unwrap_or(HostPort { host: "localhost".to_owned(), port: AMQP_PORT }));
    settings.server.optional_login.get_or_insert(true);
    Ok(settings)
}

fn lower_keys(value: Value) -> Value {
    match value {
        Value::Object(map) => map.into_iter().map(|(key, value)| (key.to_lowercase(), lower_keys(value))).collect(),
        Value::Array(items) => items.into_iter().map(lower_keys).collect(),
        other => other,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(entities: &str) -> Result<Settings, String> {
        apply(
            Settings::default(),
            &format!(r#"{{"UserConfig": {{"namespaceConfig": [{{"Entities": [{entities}]}}]}}}}"#),
        )
    }

    #[test]
    fn entities_become_topics_and_consumer_groups() {
        let entities = r#"{"Name": "a", "PartitionCount": "2", "ConsumerGroups": [{"Name": "g"}]}, // and
            {"name": "b", "partitionCount": 3, "ConsumerGroups": null,},"#;
        let Settings { server, namespace, .. } = read(entities).unwrap();
        assert_eq!(namespace.topic.unwrap().iter().join(" "), "a:2 b:3");
        assert_eq!(namespace.consumer_group.unwrap().iter().join(" "), "a/g");
        assert_eq!(server.amqp.unwrap().port, AMQP_PORT);
    }

    #[test]
    fn an_error_says_where_it_is() {
        let error = |entities| read(entities).unwrap_err();
        assert!(error("NaN").starts_with("it is not JSON: expected value at line 1"));
        assert!(error(r#"{"Name": "a"}"#).contains("entities[0]: missing field `partitioncount`"));
        assert!(error(r#"{"Name": "a", "PartitionCount": "n/a"}"#).contains("PartitionCount must be a number"));
        assert!(error(r#"{"Name": "a", "PartitionCount": 0}"#).starts_with("entity \"a\": the number of partitions"));
        assert!(error(r#"{"Name": "a", "PartitionCount": 1}, {"Name": "A", "PartitionCount": 2}"#).starts_with("two"));
    }
}
