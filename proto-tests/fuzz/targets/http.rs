//! HTTP requests through the real routes. Each part is a request line, headers, an empty line and a body.

use std::cell::RefCell;

use serde_json::{Map, Value};

use super::client::{Client, block_on};
use super::served::{CHOICES, age, settings};
use super::{parts, read, seeds_in};
use crate::{Server, ServerSettings, Settings};

/// A new namespace would resolve and listen on the address under the first; the second names files.
const FORBIDDEN_KEYS: [&str; 2] = ["kafka", "autoscale"];

thread_local! {
    /// By the choice of settings, a server that no input has changed.
    static UNCHANGED: RefCell<[Option<Server>; CHOICES]> = RefCell::default();
}

/// The routes belong to a whole server. The next input gets the same one if this has only read or been refused.
pub fn run(input: &[u8]) {
    let Some((&choice, requests)) = input.split_first() else { return };
    let choice = usize::from(choice) % CHOICES;
    block_on(async {
        let server = UNCHANGED.with_borrow_mut(|servers| servers[choice].take()).unwrap_or_else(|| start(choice));
        let mut is_unchanged = true;
        for request in parts(requests).take(8).filter_map(framed) {
            let answer = Client::connect(server.http_address()).ask_until_closed(&request).await;
            is_unchanged &= answer.starts_with(if request.starts_with(b"GET ") { b"HTTP/1.1 " } else { b"HTTP/1.1 4" });
        }
        if is_unchanged {
            return UNCHANGED.with_borrow_mut(|servers| servers[choice] = Some(server));
        }
        age(server.default_namespace(), input).await;
        server.stop().await.unwrap();
    });
}

/// On loopback, with notifications off.
fn start(choice: usize) -> Server {
    let any_port = "127.0.0.1:0".parse().ok();
    let server =
        ServerSettings { kafka: any_port.clone(), http: any_port, ephemeral: Some(true), ..Default::default() };
    Server::start(&Settings { server, namespace: settings(choice), ..Default::default() }).unwrap()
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
