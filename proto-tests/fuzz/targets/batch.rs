//! A producer's batch: checked, perhaps rewritten, read back, and converted for an AMQP receiver.

use crate::config::{Layers, Overrides, TopicConfig};
use crate::event::{Message, Stamp, write_message};
use crate::record::{Batch, BatchBuilder, Codec, Header, Headers, Record, Records, WriteRules};

thread_local! {
    static RULES: WriteRules = TopicConfig::new(&Layers::default(), &Overrides::new()).write;
}

/// The first byte chooses the topic's settings.
pub fn run(input: &[u8]) {
    let Some((&choice, sent)) = input.split_first().filter(|(_, sent)| sent.len() >= Header::SIZE) else { return };
    let mut sent = sent.to_vec();
    let length = (sent.len() - Header::LENGTH_END) as u32;
    sent[8..Header::LENGTH_END].copy_from_slice(&length.to_be_bytes());
    mend_checksums(&mut sent);
    let rules = WriteRules {
        codec: Codec::ALL.get(usize::from(choice & 15)).copied(),
        uses_append_time: choice & 16 != 0,
        needs_keys: choice & 32 != 0,
        ..RULES.with(Clone::clone)
    };
    let Ok(stored) = rules.accept(sent.into(), 1 << 40) else { return };
    let read = Batch::parse(stored.batch.bytes).unwrap().weigh().unwrap();
    assert_eq!((read.batch.header, read.payload_bytes), (stored.batch.header, stored.payload_bytes));
    for record in Records::new(&read.batch.header, &read.batch.body().unwrap()) {
        assert_is_delivered(&record.unwrap());
    }
}

/// Whatever is stored reaches an AMQP receiver as a well-formed message.
pub fn assert_is_delivered(record: &Record<'_>) {
    let mut delivered = Vec::new();
    write_message(record, Stamp::default(), &mut delivered);
    Message::parse(&delivered).unwrap();
}

/// Gives whatever looks like a batch the right checksum, which mutation would never find.
pub fn mend_checksums(bytes: &mut [u8]) {
    for at in (0..bytes.len()).rev() {
        let size = Header::parse(&bytes[at..]).map(|header| header.size);
        if let Some(batch) = size.ok().and_then(|size| bytes[at..].get_mut(..size)) {
            let checksum = crc_fast::crc32_iscsi(&batch[21..]);
            batch[17..21].copy_from_slice(&checksum.to_be_bytes());
        }
    }
}

/// One in each codec.
pub fn samples() -> [Batch; 5] {
    Codec::ALL.map(|codec| {
        let (mut builder, mut headers) =
            (BatchBuilder::new(Header { codec, ..Header::plain(1 << 40) }), Headers::default());
        headers.push(b"name", b"\xa1\x04text");
        headers.push(b"x-opt-amqp-sections", b"\0\x53\x73\xc0\x04\x01\xa1\x01m");
        let mut event = Record::new(0, 1 << 40, Some(b"key"), Some(b"\0\x53\x77\x40")).with_headers(&mut headers);
        event.attributes = 3;
        builder.push(&event);
        builder.push(&Record::new(1, -1, None, Some(&[b'v'; 40])));
        builder.finish().batch
    })
}

pub fn seeds() -> Vec<Vec<u8>> {
    samples().iter().flat_map(|batch| [2, 15].map(|choice| [&[choice], &batch.bytes[..]].concat())).collect()
}
