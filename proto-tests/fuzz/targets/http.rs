//! HTTP requests through the real routes. Each part is a request line, headers, an empty line and a body.

use serde_json::{Map, Value};

use super::served::{Client, serve};
use super::{parts, read, seeds_in};

/// A new namespace would resolve and listen on the address under the first; the second names files.
const FORBIDDEN_KEYS: [&str; 2] = ["kafka", "autoscale"];

pub fn run(input: &[u8]) {
    serve(input, async |server, input| {
        for request in parts(input).take(8).filter_map(framed) {
            Client::connect(server.http_address()).await.ask_until_closed(&request).await;
        }
    });
}

/// The framing is the target's own, so that the server sees no body but the one that was checked here.
fn framed(part: &[u8]) -> Option<Vec<u8>> {
    let text = String::from_utf8_lossy(part);
    let (head, body) = text.split_once("\n\n").unwrap_or((&text, ""));
    let letters = |text: &str| text.to_lowercase().replace(|c: char| !c.is_ascii_alphabetic(), "");
    let fields: Map<String, Value> =
        serde_json::Deserializer::from_str(body).into_iter().next().and_then(Result::ok).unwrap_or_default();
    let is_framing = |line: &&str| ["contentlength", "transferencoding"].iter().any(|it| letters(line).contains(it));
    if head.contains('\r') || fields.keys().any(|key| FORBIDDEN_KEYS.iter().any(|it| letters(key).starts_with(it))) {
        return None;
    }
    let mut lines = head.lines().filter(|line| !line.is_empty() && !is_framing(line));
    let (first, length) = (lines.next()?, body.len());
    let headers: String = lines.map(|line| format!("{line}\r\n")).collect();
    let defaults = "host: localhost\r\ncontent-type: application/json";
    let request = format!(
        "{first} HTTP/1.1\r\nconnection: close\r\ncontent-length: {length}\r\n{headers}{defaults}\r\n\r\n{body}"
    );
    Some(request.into_bytes())
}

pub fn seeds() -> Vec<Vec<u8>> {
    let autoscale = [b"1PUT /api/v1/autoscale\n\n".to_vec(), read("docs/autoscale/profiles.json")].concat();
    [seeds_in("http"), vec![autoscale]].concat()
}
