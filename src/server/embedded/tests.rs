use std::io::{Read, Write};
use std::net::TcpStream;

use super::Penstock;
use crate::event::{Address, Draft};

fn get(penstock: &Penstock, path: &str) {
    let (mut stream, mut answer) = (TcpStream::connect(penstock.http_address()).unwrap(), String::new());
    write!(stream, "GET /api/v1{path} HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\n\r\n").unwrap();
    stream.read_to_string(&mut answer).unwrap();
    assert!(answer.starts_with("HTTP/1.1 200"), "{answer}");
}

#[test]
fn with_fsync_no_control_shows_a_record_before_the_disk_has_it() {
    let penstock = Penstock::with_flags(&["--fsync", "--topic", "hub"]).unwrap();
    let (namespace, hub) = (penstock.host().namespaces.default.clone(), Address::parse("hub").unwrap());
    let readers: [fn(&Penstock); 4] = [
        |penstock| assert_eq!(penstock.records("hub").unwrap().len(), 1),
        |penstock| _ = penstock.wait_for_records("hub", 2).blocking().unwrap(),
        |penstock| get(penstock, "/topics/hub/records"),
        |penstock| get(penstock, "/namespaces/default/topics/hub/wait?records=4"),
    ];
    for (number, read) in readers.into_iter().enumerate() {
        let mut publication = namespace.publication(&hub).unwrap();
        publication.push(Draft::default().finish(None, b"unflushed")).unwrap();
        namespace.send(publication).unwrap();
        read(&penstock);
        assert!(namespace.durability().is_none(), "reader {number}");
    }
}
