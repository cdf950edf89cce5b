//! The TOML file, which supplies whatever flags and variables leave unset.

use std::path::{Path, PathBuf};
use std::{fs, io};

use clap::{Args, Command};
use itertools::Itertools;
use serde::Serialize;
use serde::de::DeserializeOwned;
use toml::Table;

use super::{NamespaceSettings, ServerSettings, Settings};

#[derive(Debug, thiserror::Error)]
#[error("cannot use the settings in {}: {cause}", .path.display())]
pub struct FileError {
    path: PathBuf,
    cause: Box<Cause>,
}

#[derive(Debug, thiserror::Error)]
enum Cause {
    #[error(transparent)]
    Read(#[from] io::Error),
    /// The parser's own text quotes the line, which may hold a password.
    #[error("line {line}: {message}")]
    Syntax { line: usize, message: String },
    #[error(transparent)]
    Flag(#[from] toml::ser::Error),
    #[error("unknown key {key:?}; the keys are {known}")]
    UnknownKey { key: String, known: String },
    #[error("{0:?} is set twice")]
    Repeated(String),
    #[error("{}: {}", .0.path(), .0.inner().message())]
    Value(#[from] serde_path_to_error::Error<toml::de::Error>),
}

impl Settings {
    /// These settings, with the file's in place of those that are unset.
    pub fn over_file(self, path: &Path) -> Result<Self, FileError> {
        let read = || self.over_text(&fs::read_to_string(path)?);
        read().map_err(|cause| FileError { path: path.to_owned(), cause: Box::new(cause) })
    }

    fn over_text(mut self, text: &str) -> Result<Self, Cause> {
        let (server_keys, namespace_keys) = (keys_of::<ServerSettings>(), keys_of::<NamespaceSettings>());
        let (mut server, mut namespace) = (Table::new(), Table::new());
        let syntax = |error: toml::de::Error| {
            let before = text.bytes().take(error.span().map_or(0, |span| span.start));
            Cause::Syntax {
                line: 1 + before.filter(|&byte| byte == b'\n').count(),
                message: error.message().to_owned(),
            }
        };
        for (spelling, value) in text.parse::<Table>().map_err(syntax)? {
            let key = spelling.to_ascii_lowercase().replace('_', "-");
            let table = if server_keys.contains(&key) {
                &mut server
            } else if namespace_keys.contains(&key) {
                &mut namespace
            } else {
                return Err(Cause::UnknownKey {
                    key: spelling,
                    known: server_keys.iter().chain(&namespace_keys).join(", "),
                });
            };
            if table.insert(key, value).is_some() {
                return Err(Cause::Repeated(spelling));
            }
        }
        // The two are one choice, so a flag for either overrides the file's word on both.
        if self.server.data_dir.is_some() {
            self.server.ephemeral.get_or_insert(false);
        } else if self.server.ephemeral == Some(true) {
            server.remove("data-dir");
        }
        Ok(Self { server: overlay(server, &self.server)?, namespace: overlay(namespace, &self.namespace)? })
    }
}

fn keys_of<T: Args>() -> Vec<String> {
    T::augment_args(Command::default()).get_arguments().filter_map(|flag| flag.get_long().map(str::to_owned)).collect()
}

fn overlay<T: Serialize + DeserializeOwned>(mut file: Table, given: &T) -> Result<T, Cause> {
    file.extend(Table::try_from(given)?);
    Ok(serde_path_to_error::deserialize(file)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_file_fills_only_what_is_unset() {
        let mut given = Settings::default();
        given.namespace.units = Some(3);
        given.server.ephemeral = Some(true);
        let merged = given.over_text("units = 2\nPartitions = 4\ndata_dir = 'kept'\ntopic = ['a:2']").unwrap();
        assert_eq!((merged.namespace.units, merged.namespace.partitions.unwrap().get()), (Some(3), 4));
        assert_eq!(merged.namespace.topic.unwrap()[0].partitions, Some(2));
        assert_eq!(merged.server.data_dir, None);
    }

    #[test]
    fn an_error_names_the_key() {
        let error = |text| Settings::default().over_text(text).unwrap_err().to_string();
        assert!(error("topic = ['a', 'b:none']").starts_with("topic[1]: the number of partitions"));
        assert!(error("unit = 2").starts_with("unknown key \"unit\"; the keys are kafka, "));
    }
}
