//! The files that users bring. Settings are read and checked, but no server is started with them.

use std::fs;
use std::path::Path;

use tempfile::NamedTempFile;

use super::{parts, read, seeds_in};
use crate::autoscale::{Document, Engine, Given, Pace, Source, advise, timestamp};
use crate::capacity::Plan;
use crate::config::{BrokerConfig, Layers, Overrides, TopicConfig};
use crate::planner::load::{LoadFile, Reading};
use crate::{NamespaceSettings, Settings, Tier};

thread_local! {
    static FILE: NamedTempFile = NamedTempFile::new().unwrap();
}

fn as_file<T>(content: &[u8], read: impl FnOnce(&Path) -> T) -> T {
    FILE.with(|file| fs::write(file, content).map(|()| read(file.path())).unwrap())
}

/// A template and its parameters, followed for a simulated while.
pub fn run_template(input: &[u8]) {
    const START_MS: i64 = 1_800_000_000_000;
    let mut documents =
        parts(input).map(|text| Document { origin: String::new(), text: String::from_utf8_lossy(text).into_owned() });
    let given = Given { document: documents.next().unwrap(), parameters: documents.next() };
    let settings = NamespaceSettings { tier: Some(Tier::Standard), ..NamespaceSettings::default() };
    let plan = Plan::new(&settings).unwrap();
    let Ok(setting) = given.setting_for(&plan).map_err(|error| error.to_string()) else { return };
    let reading = |value| move |_: &Source| Some(value);
    advise(&setting, &plan.allowed_units(), timestamp(START_MS), reading(0.0));
    let mut engine = Engine::new(setting, plan.allowed_units(), Pace::of(&settings), START_MS, reading(0.0));
    for (minute, units, value) in [(0, 1, 0.0), (12, 1, 1e9), (24, 20, 0.0)] {
        engine.run(START_MS + minute * 60_000, units, reading(value));
    }
}

pub fn templates() -> Vec<Vec<u8>> {
    [seeds_in("template"), vec![read("docs/autoscale/template.json"), read("docs/autoscale/profiles.json")]].concat()
}

pub fn run_load(input: &[u8]) {
    as_file(input, |path| {
        let Ok(mut load) = LoadFile::open(path, &Reading::default()) else { return };
        let mut end_ms = load.start_ms;
        while let Ok(Some(span)) = load.next_span() {
            assert!(span.start_ms == end_ms && span.end_ms >= end_ms, "{span:?}");
            assert!(span.rates.0.iter().flatten().all(|rate| rate.is_finite() && *rate >= 0.0), "{span:?}");
            end_ms = span.end_ms;
        }
    });
}

/// A TOML file, the emulator's JSON, or lines of `KAFKA_*` variables.
pub fn run_config(input: &[u8]) {
    let settings = if input.starts_with(b"KAFKA_") {
        let text = String::from_utf8_lossy(input);
        let variables = text.lines().filter_map(|line| line.split_once('='));
        Settings::default().over_kafka_variables(variables.map(|(name, value)| (name.into(), value.into()))).ok()
    } else {
        as_file(input, |path| Settings::default().over_file(path).map_err(|error| error.to_string()).ok())
    };
    let Some(Settings { namespace, namespaces, .. }) = settings else { return };
    for settings in namespaces.into_values().map(|spec| spec.settings).chain([namespace]) {
        let _ = Plan::new(&settings).map(|plan| plan.allowed_units());
        let config = BrokerConfig::new(Layers { start: settings.broker_overrides(), ..Layers::default() });
        TopicConfig::new(&config.layers, &Overrides::new());
    }
}
