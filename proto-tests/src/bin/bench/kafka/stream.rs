//! What the workloads share: values, pipelined requests, and reading a partition back.

use std::iter;
use std::sync::LazyLock;

use bytes::Bytes;
use kafka_protocol::protocol::Request;
use proto_tests::wire::{Connection, Prepared, Topic, fetch_request, fetched};
use proto_tests::{Batch, batch};

/// As many as an idempotent producer may have.
pub const IN_FLIGHT: usize = 5;

/// The bytes of a batch up to the end of its length, and those that a broker may set.
const LENGTH_END: usize = 12;
const BROKERS_FIELDS: usize = 16;

/// JSON that compresses to about a quarter.
static TEXT: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let event = |number: u64| {
        let noise = number.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 20;
        let (customer, cents, state) = (noise % 9973, noise % 99_991, ["new", "paid", "sent"][noise as usize % 3]);
        format!(r#"{{"order":{number},"customer":"c-{customer}","cents":{cents},"state":"{state}","ref":"{noise:x}"}}"#)
    };
    (0..25_000).map(event).collect::<String>().into_bytes()
});

/// The `number`th batch of `count` values that have `size` bytes each, a megabyte at most.
pub fn numbered_batch(number: usize, count: usize, size: usize) -> Batch {
    Batch::of((number * count..).take(count).map(|at| &TEXT[at * size % (TEXT.len() - size)..][..size]))
}

/// Answers that are kept as they came, so that decoding them is not timed.
pub struct Answers<'a, R>(Vec<(&'a Prepared<R>, Bytes)>);

impl<R: Request> Answers<'_, R> {
    pub fn decoded(self) -> impl Iterator<Item = R::Response> {
        self.0.into_iter().map(|(request, answer)| request.answer(answer))
    }
}

/// Sends `count` requests, going round `requests`.
pub fn exchange<'a, R>(
    kafka: &mut Connection,
    requests: &'a [Prepared<R>],
    count: usize,
    in_flight: usize,
) -> Answers<'a, R> {
    let mut unsent = requests.iter().cycle().take(count);
    unsent.by_ref().take(in_flight - 1).for_each(|request| kafka.send_bytes(&request.frame));
    let answered = |request| {
        unsent.next().into_iter().for_each(|request| kafka.send_bytes(&request.frame));
        (request, kafka.receive_frame())
    };
    Answers(requests.iter().cycle().take(count).map(answered).collect())
}

/// Sends one request on each connection, and then reads the answers.
pub fn exchange_each<'a, R>(
    connections: &mut [Connection],
    requests: impl Iterator<Item = &'a Prepared<R>> + Clone,
) -> Answers<'a, R> {
    connections.iter_mut().zip(requests.clone()).for_each(|(kafka, request)| kafka.send_bytes(&request.frame));
    Answers(requests.zip(connections).map(|(request, kafka)| (request, kafka.receive_frame())).collect())
}

/// The whole batches of a fetch. Kafka may add the start of one more.
pub fn batches(fetched: Option<Bytes>) -> impl Iterator<Item = Bytes> {
    let mut rest = fetched.unwrap_or_default();
    iter::from_fn(move || {
        let size = LENGTH_END + u32::from_be_bytes(*rest.get(..LENGTH_END)?.last_chunk()?) as usize;
        (size <= rest.len()).then(|| rest.split_to(size))
    })
}

#[track_caller]
pub fn assert_same(read: &Bytes, written: &Bytes) {
    let values = |batch: &Bytes| batch::values(&Some(batch.clone()));
    let is_same = read[BROKERS_FIELDS..] == written[BROKERS_FIELDS..] || values(read) == values(written);
    assert!(is_same, "a batch came back changed");
}

/// Reads partition 0, which holds `written` over and over, each batch of `batch_records` records.
pub struct Reader<'a> {
    pub topic: &'a Topic,
    pub written: &'a [Bytes],
    pub batch_records: usize,
}

impl Reader<'_> {
    /// Checks the batches of a fetch that began with batch number `first`, and returns the number of the next.
    pub fn check(&self, first: usize, fetched: Option<Bytes>) -> usize {
        let check = |number: usize, read: Bytes| {
            assert_eq!(read[..8], self.offset(number).to_be_bytes(), "the offset of batch {number}");
            assert_same(&read, &self.written[number % self.written.len()]);
            number + 1
        };
        let next = batches(fetched).fold(first, check);
        assert!(next > first, "batch {first} is missing");
        next
    }

    pub fn offset(&self, batch_number: usize) -> i64 {
        (batch_number * self.batch_records) as i64
    }

    pub fn read_all(&self, kafka: &mut Connection, count: usize) {
        let mut next = 0;
        while next < count {
            let answer = kafka.call(&fetch_request(self.topic, 0, self.offset(next)));
            next = self.check(next, fetched(answer).expect("fetch").records);
        }
        assert_eq!(next, count, "the number of batches");
    }
}
