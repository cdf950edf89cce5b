//! Kafka requests through the real connection and handlers. `../run` adds what `tests/versions` sends to the seeds.

use std::sync::Arc;

use uuid::Uuid;
use uuid::fmt::Hyphenated;

use super::served::{connect, serve};
use super::{SEPARATOR, batch, parts};
use crate::ListenerSpec;
use crate::kafka::{self, Listener};

/// Stands for the id of the topic `orders`, which the server draws at random.
const TOPIC_ID: &[u8] = b"<id of a topic >";

pub fn run(input: &[u8]) {
    serve(input, async |namespaces, input| {
        // Only what Metadata tells.
        let (spec, address) = ("PLAINTEXT://127.0.0.1:9092".parse::<ListenerSpec>(), ([127, 0, 0, 1], 9092).into());
        let mut listener = Listener::new(&spec.unwrap(), address, vec![9092], None, &Arc::default(), namespaces);
        listener.has_optional_login = true;
        let (namespace, listener) = (&namespaces.default, Arc::new(listener));
        let connect = || connect(namespace, |stream| kafka::serve(stream, namespace.clone(), listener.clone(), 0));
        let (mut client, mut parked, mut member) = (None, Vec::new(), None);
        for part in parts(input).take(32) {
            let mut request = [&(part.len() as u32).to_be_bytes(), part].concat();
            let topic_at = request.windows(TOPIC_ID.len()).position(|window| window == TOPIC_ID);
            if let Some((at, topic)) = topic_at.zip(namespace.topic("orders")) {
                request[at..][..TOPIC_ID.len()].copy_from_slice(topic.id.as_bytes());
            }
            // A member's id ends in a random UUID; any in a request stands for the last that the server gave.
            if let Some((given, at)) = member.as_deref().zip(find_uuid(&request)) {
                request[at..][..Hyphenated::LENGTH].copy_from_slice(given);
            }
            batch::mend_checksums(&mut request);
            let answer = client.get_or_insert_with(connect).ask(&request).await;
            member = find_uuid(&answer).map(|at| answer[at..][..Hyphenated::LENGTH].to_vec()).or(member);
            if answer.is_empty() {
                parked.push(client.take());
            }
        }
    });
}

fn find_uuid(bytes: &[u8]) -> Option<usize> {
    bytes.windows(Hyphenated::LENGTH).position(|window| window[8] == b'-' && Uuid::try_parse_ascii(window).is_ok())
}

pub fn seeds() -> Vec<Vec<u8>> {
    let request =
        |key: u8, version: u8, body: &[&[u8]]| [&[0, key, 0, version, 0, 0, 0, 1, 0, 0], &*body.concat()].concat();
    let sized = |bytes: &[u8]| [&(bytes.len() as u32).to_be_bytes(), bytes].concat();
    let (hub_0, timeout) = (b"\0\0\0\x01\0\x03hub\0\0\0\x01\0\0\0\0", b"\0\0\x01\0");
    let mut conversations = vec![[
        request(17, 1, &[b"\0\x05PLAIN"]),
        request(
            36,
            0,
            &[&sized(b"\0$ConnectionString\0Endpoint=sb://localhost;SharedAccessKeyName=a;SharedAccessKey=b")],
        ),
    ]];
    for batch in batch::samples() {
        let produce = request(0, 7, &[b"\xff\xff\0\x01", timeout, hub_0, &sized(&batch.bytes)]);
        let fetch =
            request(1, 4, &[b"\xff\xff\xff\xff", timeout, b"\0\0\0\x01\0\x01\0\0\x01", hub_0, &[0; 8], timeout]);
        conversations.push([produce, fetch]);
    }
    (0..).zip(conversations).map(|(choice, requests)| [vec![choice], requests.join(SEPARATOR)].concat()).collect()
}
