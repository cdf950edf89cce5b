//! Writing. Batches that arrive together share one system call.

use std::io;
use std::sync::Arc;

use super::Log;
use crate::config::TopicConfig;
use crate::producer::{Draft, Placed, ProducerError};
use crate::record::{Header, Weighed};

#[derive(Clone, Debug, thiserror::Error)]
pub enum AppendError {
    #[error(transparent)]
    Producer(#[from] ProducerError),
    #[error(transparent)]
    Storage(Arc<io::Error>),
}

type Appended = Result<Placed, AppendError>;

impl Log {
    /// Stores the batches in order and tells where each is. One that fails leaves no trace, and a
    /// retry of a stored one is given the place of the original.
    pub fn append(&mut self, batches: &[&Weighed], config: &TopicConfig, now_ms: i64) -> Vec<Appended> {
        let mut results = Vec::with_capacity(batches.len());
        while results.len() < batches.len() {
            let (done, rest) = (results.len(), &batches[results.len()..]);
            if let Err(error) =
                self.make_room(rest, config, now_ms).and_then(|fit| self.write(fit, now_ms, &mut results))
            {
                results.truncate(done);
                results.resize(batches.len(), Err(AppendError::Storage(Arc::new(error))));
            }
        }
        results
    }

    /// Starts a new segment if the first batch needs one, and returns the batches that fit in the last segment.
    fn make_room<'a>(
        &mut self,
        batches: &'a [&Weighed],
        config: &TopicConfig,
        now_ms: i64,
    ) -> io::Result<&'a [&'a Weighed]> {
        let time = |header: &Header| if header.max_timestamp >= 0 { header.max_timestamp } else { now_ms };
        let fitting = |mut size: u64, started_ms: i64| {
            let fits = |weighed: &&&Weighed| {
                let header = &weighed.batch.header;
                size += header.size as u64;
                size <= config.write.segment_bytes as u64
                    && time(header).saturating_sub(started_ms) <= config.segment_ms
            };
            batches.iter().take_while(fits).count()
        };
        let count = match self.segments.last().map(|last| last.first.map(|first| fitting(last.size(), first.time()))) {
            Some(Some(count @ 1..)) => count,
            empty_or_full => {
                if empty_or_full != Some(None) {
                    self.roll()?;
                }
                fitting(0, time(&batches[0].batch.header)).max(1)
            }
        };
        Ok(&batches[..count])
    }

    fn write(&mut self, batches: &[&Weighed], now_ms: i64, results: &mut Vec<Appended>) -> io::Result<()> {
        let segment = self.segments.last_mut().expect("room was made");
        let mut bytes = Vec::with_capacity(batches.iter().map(|weighed| weighed.batch.header.size).sum());
        let (mut entries, mut by_producers) = (Vec::with_capacity(batches.len()), Vec::new());
        let (mut draft, mut end) = (Draft::default(), *segment.index.last());
        for Weighed { batch, payload_bytes } in batches {
            let header = Header { base_offset: end.next_offset, ..batch.header };
            let admitted = self.producers.admit(&mut draft, &header);
            if admitted == Ok(None) {
                let start = bytes.len();
                bytes.extend_from_slice(&batch.bytes);
                Header::stamp(&mut bytes[start..], header.base_offset, self.leader_epoch);
                end = end.followed_by(&header, *payload_bytes, now_ms);
                entries.push(end);
                by_producers.extend(header.producer.is_some().then_some((batch, header.base_offset)));
            }
            let here = Placed { base_offset: header.base_offset, max_timestamp: header.max_timestamp };
            results.push(admitted.map(|original| original.unwrap_or(here)).map_err(AppendError::from));
        }
        segment.append(&bytes, &entries)?;
        for (batch, base_offset) in by_producers {
            self.producers.apply(batch, base_offset, now_ms);
        }
        Ok(())
    }
}
