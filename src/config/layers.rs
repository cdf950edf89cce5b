//! Where the value of a Kafka setting comes from.

use std::str::FromStr;
use std::time::Duration;

use super::{Key, Overrides, Scope};
use crate::clock::millis;

/// The first that has one wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// The topic or group itself.
    Own,
    Node,
    Cluster,
    Start,
    Default,
}

#[derive(Clone, Debug, Default)]
pub struct Layers {
    /// Set by a client for this broker.
    pub node: Overrides,
    /// Set by a client for all brokers.
    pub cluster: Overrides,
    /// Given with `--set`.
    pub start: Overrides,
}

impl Layers {
    /// Every value that `key` has, the effective one first, each with the name that it goes by there.
    /// `own` holds the overrides of the topic or group, and is `None` for a broker setting.
    pub fn values<'a>(
        &'a self,
        key: Key,
        own: Option<&'a Overrides>,
    ) -> impl Iterator<Item = (Source, &'static str, &'a str)> {
        let broker_name = if own.is_some() { key.inherits } else { Some(key.name) };
        let find = |source, layer: Option<&'a Overrides>, name: Option<&'static str>| {
            Some((source, name?, layer?.get(name?)?.as_str()))
        };
        [
            find(Source::Own, own, Some(key.name)),
            find(Source::Node, Some(&self.node), broker_name),
            find(Source::Cluster, Some(&self.cluster), broker_name),
            find(Source::Start, Some(&self.start), broker_name),
            Some((Source::Default, broker_name.unwrap_or(key.name), key.default)),
        ]
        .into_iter()
        .flatten()
    }

    pub(super) fn view<'a>(&'a self, scope: Scope, own: Option<&'a Overrides>) -> View<'a> {
        View { layers: self, scope, own }
    }
}

/// The effective values of one topic, group or broker.
pub(super) struct View<'a> {
    layers: &'a Layers,
    scope: Scope,
    own: Option<&'a Overrides>,
}

impl View<'_> {
    pub fn text(&self, name: &str) -> &str {
        let key = self.scope.key(name).expect("the code reads only known settings");
        self.layers.values(key, self.own).next().map_or(key.default, |(_, _, value)| value)
    }

    pub fn get<T: FromStr>(&self, name: &str) -> T {
        self.text(name).parse().ok().expect("values are checked when they are set")
    }

    pub fn duration(&self, name: &str) -> Duration {
        millis(self.get::<i64>(name))
    }

    /// A number that is switched off by making it negative.
    pub fn optional(&self, name: &str) -> Option<i64> {
        Some(self.get(name)).filter(|&number: &i64| number >= 0)
    }
}
