//! What a topic may be called, and its settings as the code uses them.

use itertools::Itertools;

use super::value::items;
use super::{ConfigError, Layers, Overrides, Scope};
use crate::record::{Codec, WriteRules};

const MAX_NAME_BYTES: usize = 249;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("A topic name has 1 to {MAX_NAME_BYTES} ASCII letters, digits, '.', '_' or '-', and is not \".\" or \"..\".")]
pub struct InvalidTopicName;

pub fn check_topic_name(name: &str) -> Result<(), InvalidTopicName> {
    let legal = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
    if legal && name.len() <= MAX_NAME_BYTES && !matches!(name, "" | "." | "..") {
        Ok(())
    } else {
        Err(InvalidTopicName)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct TopicConfig {
    pub write: WriteRules,
    pub segment_ms: i64,
    /// Old segments are deleted.
    pub deletes: bool,
    pub retention_ms: Option<i64>,
    pub retention_bytes: Option<i64>,
    pub min_in_sync: usize,
    /// Only the latest record of each key has to stay.
    pub compacts: bool,
    pub min_dirty_ratio: f64,
    pub min_compaction_lag_ms: i64,
    pub max_compaction_lag_ms: i64,
    pub tombstone_retention_ms: i64,
}

impl TopicConfig {
    pub fn new(layers: &Layers, own: &Overrides) -> Self {
        let view = layers.view(Scope::Topic, Some(own));
        let has_policy = |policy: &str| items(view.text("cleanup.policy")).contains(&policy);
        let (compacts, codec) = (has_policy("compact"), view.text("compression.type"));
        let (segment_ms, max_compaction_lag_ms): (i64, i64) =
            (view.get("segment.ms"), view.get("max.compaction.lag.ms"));
        Self {
            write: WriteRules {
                max_batch_bytes: view.get("max.message.bytes"),
                segment_bytes: view.get("segment.bytes"),
                codec: Codec::ALL.into_iter().find(|known| known.name() == codec),
                uses_append_time: view.text("message.timestamp.type") == "LogAppendTime",
                max_ms_before: view.get("message.timestamp.before.max.ms"),
                max_ms_after: view.get("message.timestamp.after.max.ms"),
                needs_keys: compacts,
            },
            // Only closed segments are compacted.
            segment_ms: if compacts { segment_ms.min(max_compaction_lag_ms) } else { segment_ms },
            deletes: has_policy("delete"),
            retention_ms: view.optional("retention.ms"),
            retention_bytes: view.optional("retention.bytes"),
            min_in_sync: view.get("min.insync.replicas"),
            compacts,
            min_dirty_ratio: view.get("min.cleanable.dirty.ratio"),
            min_compaction_lag_ms: view.get("min.compaction.lag.ms"),
            max_compaction_lag_ms,
            tombstone_retention_ms: view.get("delete.retention.ms"),
        }
    }

    /// The rules that hold between settings.
    pub fn check(&self) -> Result<(), ConfigError> {
        if self.min_compaction_lag_ms > self.max_compaction_lag_ms {
            return Err(ConfigError::OutOfOrder { lower: "min.compaction.lag.ms", upper: "max.compaction.lag.ms" });
        }
        Ok(())
    }
}
