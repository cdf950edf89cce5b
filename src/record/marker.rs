//! The control batch that ends a transaction in a partition.
//!
//! Its one record has the key `version: i16, outcome: i16` and the value `version: i16, coordinator epoch: i32`.

use serde::{Deserialize, Serialize};

use super::{Batch, BatchBuilder, Header, Producer, Record, Records, Weighed};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Abort = 0,
    Commit = 1,
}

impl Outcome {
    pub fn commit_if(commit: bool) -> Self {
        if commit { Self::Commit } else { Self::Abort }
    }

    pub fn marker(self, producer: Producer, timestamp: i64) -> Weighed {
        let header = Header { producer, is_transactional: true, is_control: true, ..Header::plain(timestamp) };
        let mut builder = BatchBuilder::new(header);
        builder.push(&Record::new(0, timestamp, Some(&[0, 0, 0, self as u8]), Some(&[0; 6])));
        builder.finish()
    }
}

impl Batch {
    /// How the transaction ended, if this batch is a marker.
    pub fn outcome(&self) -> Option<Outcome> {
        if !self.header.is_control {
            return None;
        }
        let key = Records::new(&self.header, &self.bytes[Header::SIZE..]).next()?.ok()?.key?;
        Some(Outcome::commit_if(key.last() == Some(&(Outcome::Commit as u8))))
    }
}
