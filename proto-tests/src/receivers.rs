//! A webhook receiver and a mail server on loopback, which keep what they are sent.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, Weak};
use std::thread;

use crate::wait::eventually;

pub struct Receiver {
    pub address: SocketAddr,
    received: Arc<Mutex<Vec<String>>>,
}

impl Receiver {
    /// Answers with these statuses in turn, and then with 200. It keeps each request whole.
    pub fn webhook(statuses: &[u16]) -> Self {
        let mut statuses = Vec::from(statuses).into_iter();
        Self::serve(move |peer, keep| {
            let mut request = read_through(peer, "\r\n\r\n")?;
            let length = request.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
            peer.take(length.unwrap_or(0)).read_to_string(&mut request)?;
            keep(request);
            write!(peer.get_mut(), "HTTP/1.1 {} Test\r\ncontent-length: 0\r\n\r\n", statuses.next().unwrap_or(200))
        })
    }

    /// Keeps all that the client says up to the end of each mail.
    pub fn smtp() -> Self {
        Self::serve(|peer, keep| {
            let (mut said, mut answer) = (String::new(), "220 test");
            loop {
                write!(peer.get_mut(), "{answer}\r\n")?;
                let is_data = answer.starts_with("354");
                let line = read_through(peer, if is_data { "\r\n.\r\n" } else { "\r\n" })?;
                said += &line;
                if is_data {
                    keep(std::mem::take(&mut said));
                }
                answer = match line.get(..4).filter(|_| !is_data) {
                    Some("EHLO") => "250-test\r\n250 AUTH PLAIN",
                    Some("AUTH") => "235 welcome",
                    Some("DATA") => "354 go on",
                    Some("QUIT") => "221 bye",
                    _ => "250 ok",
                };
            }
        })
    }

    pub fn received(&self) -> Vec<String> {
        self.received.lock().unwrap().clone()
    }

    #[track_caller]
    pub fn wait_for(&self, count: usize) -> Vec<String> {
        eventually("a notification", || Some(self.received()).filter(|received| received.len() >= count))
    }

    fn serve(
        mut talk: impl FnMut(&mut BufReader<TcpStream>, &dyn Fn(String)) -> io::Result<()> + Send + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("a free port");
        let receiver = Self { address: listener.local_addr().expect("an address"), received: Arc::default() };
        let received: Weak<_> = Arc::downgrade(&receiver.received);
        thread::spawn(move || {
            for (stream, received) in listener.incoming().map_while(|stream| stream.ok().zip(received.upgrade())) {
                // A talk ends when its client hangs up.
                let _ = talk(&mut BufReader::new(stream), &|text| received.lock().unwrap().push(text));
            }
        });
        receiver
    }
}

fn read_through(peer: &mut impl BufRead, end: &str) -> io::Result<String> {
    let mut text = String::new();
    while !text.ends_with(end) {
        if peer.read_line(&mut text)? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    Ok(text)
}
