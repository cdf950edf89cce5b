//! The two directions of a socket. Every call can be dropped unfinished without losing a byte.

use std::io::{self, IoSlice};

use bytes::BytesMut;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};

use crate::log::FileRange;

pub fn split(stream: TcpStream) -> (Reader, Writer) {
    let (reader, writer) = stream.into_split();
    (Reader(reader), Writer(writer))
}

pub struct Reader(OwnedReadHalf);

impl Reader {
    pub async fn read(&mut self, buffer: &mut BytesMut) -> io::Result<usize> {
        self.0.read_buf(buffer).await
    }
}

pub struct Writer(OwnedWriteHalf);

impl Writer {
    pub async fn write(&mut self, buffers: &[IoSlice<'_>]) -> io::Result<usize> {
        match buffers {
            [one] => self.0.write(one).await,
            many => self.0.write_vectored(many).await,
        }
    }

    /// Whether [`Writer::send_file`] may be called.
    pub fn sends_files(&self) -> bool {
        cfg!(target_os = "linux")
    }

    /// Sends the start of `range` straight from the page cache, moves the range on, and returns by how much.
    #[cfg(target_os = "linux")]
    pub async fn send_file(&mut self, range: &mut FileRange) -> io::Result<usize> {
        let (socket, size): (&TcpStream, _) = (self.0.as_ref(), range.size());
        let send = || Ok(rustix::fs::sendfile(socket, &range.file, Some(&mut range.start), size)?);
        match socket.async_io(tokio::io::Interest::WRITABLE, send).await? {
            0 => Err(io::Error::new(io::ErrorKind::UnexpectedEof, "a log file is shorter than its index says")),
            sent => Ok(sent),
        }
    }

    #[cfg(not(target_os = "linux"))]
    pub async fn send_file(&mut self, _: &mut FileRange) -> io::Result<usize> {
        Err(io::ErrorKind::Unsupported.into())
    }
}
