//! AMQP frames through the real connection, and messages on their way to a record and back.

use super::served::{connect, serve};
use super::{SEPARATOR, batch, parts};
use crate::event::value::Put::{self, Binary, Bool, Long, Null, String as Text, Symbol, Uint};
use crate::event::value::{Value, put_descriptor, put_list, put_map};
use crate::event::{Draft, Message};

const BATCH_FORMAT: u32 = 0x8001_3700;

/// Each part is a protocol header, or a frame without its size.
pub fn run_frames(input: &[u8]) {
    serve(input, async |namespaces, input| {
        let framed = |part: &[u8]| match part {
            [b'A', b'M', b'Q', b'P', ..] => part.to_vec(),
            _ => [&(part.len() as u32 + 4).to_be_bytes(), part].concat(),
        };
        let frames: Vec<_> = parts(input).flat_map(framed).collect();
        // In two halves, so that links get to deliver between them.
        let (early, late) = frames.split_at(frames.len() * 3 / 4);
        let mut client = connect(&namespaces.default, |stream| crate::amqp::serve(stream, namespaces.clone(), None));
        client.ask(early).await;
        client.tell(late).await;
    });
}

pub fn run_message(input: &[u8]) {
    let (Ok(message), mut draft) = (Message::parse(input), Draft::default()) else { return };
    if let Ok(event) = draft.of_message(&message, None) {
        batch::assert_is_delivered(&event.record);
    }
}

fn list(code: u8, fields: &[Put<'_>]) -> Vec<u8> {
    let mut out = Vec::new();
    put_descriptor(&mut out, code);
    put_list(&mut out, fields.iter().copied());
    out
}

fn map(entries: &[(Put<'_>, Put<'_>)]) -> Vec<u8> {
    let mut out = Vec::new();
    put_map(&mut out, entries.iter().copied());
    out
}

fn section(code: u8, value: Put<'_>) -> Vec<u8> {
    let mut out = Vec::new();
    put_descriptor(&mut out, code);
    value.write(&mut out);
    out
}

fn encoded(bytes: &[u8]) -> Put<'_> {
    Put::Encoded(Value::whole(bytes).unwrap())
}

pub fn messages() -> Vec<Vec<u8>> {
    let key = section(0x72, encoded(&map(&[(Symbol("x-opt-partition-key"), Text("k")), (Symbol("x"), Long(1))])));
    let properties = section(0x74, encoded(&map(&[(Text("a"), Put::Strings(&["b".into()])), (Text("c"), Null)])));
    let head = [list(0x70, &[Bool(true)]), key, list(0x73, &[Text("id")]), properties].concat();
    let bodies = [section(0x75, Binary(b"body")), list(0x76, &[Uint(1)]), section(0x77, Text("body"))];
    bodies.iter().flat_map(|body| [body.clone(), [&head[..], body].concat()]).collect()
}

pub fn conversations() -> Vec<Vec<u8>> {
    let frame = |code, fields: &[Put<'_>]| [vec![2, 0, 0, 0], list(code, fields)].concat();
    let attach = |handle, is_receiver, source: &[Put<'_>], target| {
        let (source, target) = (list(0x28, source), list(0x29, &[Text(target)]));
        let epoch = map(&[(Symbol("com.microsoft:epoch"), Long(1))]);
        let ends = [Text("link"), Uint(handle), Bool(is_receiver), Null, Null, encoded(&source), encoded(&target)];
        let wishes = [Null, Null, Uint(0), Null, Null, Symbol("com.microsoft:enable-receiver-runtime-metric")];
        frame(0x12, &[&ends[..], &wishes, &[encoded(&epoch)]].concat())
    };
    let transfer = |format, more, message: &[u8]| {
        [&frame(0x14, &[Uint(0), Uint(0), Binary(b"t"), Uint(format), Bool(false), Bool(more)]), message].concat()
    };
    let credit = frame(0x13, &[Uint(0), Uint(99), Uint(0), Uint(99), Uint(1), Uint(0), Uint(9), Null, Bool(false)]);
    let opening = vec![
        b"AMQP\x03\x01\0\0".to_vec(),
        frame(0x41, &[Symbol("ANONYMOUS"), Binary(b"\0name\0key")]),
        b"AMQP\0\x01\0\0".to_vec(),
        frame(0x10, &[Text("container"), Text("localhost"), Uint(512), Null, Uint(1000)]),
        frame(0x11, &[Null, Uint(0), Uint(99), Uint(99)]),
    ];
    let closing = vec![
        frame(0x15, &[Bool(true), Uint(0), Uint(1), Bool(true), encoded(&list(0x24, &[]))]),
        frame(0x16, &[Uint(1), Bool(true)]),
        frame(0x17, &[]),
        frame(0x18, &[]),
    ];
    let (messages, mut stories) = (messages(), Vec::new());
    for (address, selector) in [("hub/Partitions/0", "offset > '-1'"), ("hub", "enqueued-time >= 0")] {
        let selector = format!("amqp.annotation.x-opt-{selector}");
        let filter = map(&[(Symbol("apache.org:selector-filter:string"), Text(&selector))]);
        let source =
            [&[Text("hub/ConsumerGroups/$Default/Partitions/0")][..], &[Null; 6], &[encoded(&filter)]].concat();
        let (start, end) = messages[1].split_at(9);
        stories.push(vec![
            attach(0, false, &[], address),
            transfer(BATCH_FORMAT, false, &section(0x75, Binary(&messages[0]))),
            attach(1, true, &source, "here"),
            credit.clone(),
            transfer(0, true, start),
            transfer(0, false, end),
        ]);
    }
    for (node, operation) in [("$cbs", "put-token"), ("$management", "READ")] {
        let arguments =
            [("operation", operation), ("name", "hub"), ("type", "com.microsoft:partition"), ("partition", "0")];
        let request = [
            list(0x73, &[Text("id"), Null, Null, Null, Text("here")]),
            section(0x74, encoded(&map(&arguments.map(|(name, value)| (Text(name), Text(value)))))),
            section(0x77, Text("SharedAccessSignature sr=sb%3A%2F%2Fhost%2Fhub&sig=AA%3D%3D&se=9999999999&skn=a")),
        ];
        let links = [attach(0, false, &[], node), attach(1, true, &[Text(node)], "here"), credit.clone()];
        stories.push([&links[..], &[transfer(0, false, &request.concat())]].concat());
    }
    let whole = |story: Vec<_>| [opening.clone(), story, closing.clone()].concat().join(SEPARATOR);
    (0..).zip(stories).map(|(choice, story)| [vec![choice & 1], whole(story)].concat()).collect()
}
