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

    pub fn marker(self, producer: Producer, coordinator_epoch: i32, timestamp: i64) -> Weighed {
        let header = Header { producer, is_transactional: true, is_control: true, ..Header::plain(timestamp) };
        let mut builder = BatchBuilder::new(header);
        let value = [&[0, 0], &coordinator_epoch.to_be_bytes()[..]].concat();
        builder.push(&Record::new(0, timestamp, Some(&[0, 0, 0, self as u8]), Some(&value)));
        builder.finish()
    }
}

impl Batch {
    /// How the transaction ended, if this batch is a marker.
    pub fn outcome(&self) -> Option<Outcome> {
        Some(Outcome::commit_if(self.marker()?.key?.last() == Some(&(Outcome::Commit as u8))))
    }

    pub fn coordinator_epoch(&self) -> Option<i32> {
        self.marker()?.value?.last_chunk().copied().map(i32::from_be_bytes)
    }

    fn marker(&self) -> Option<Record<'_>> {
        self.header.is_control.then(|| Records::new(&self.header, &self.bytes[Header::SIZE..]).next()?.ok())?
    }
}
