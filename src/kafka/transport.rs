//! The two directions of a socket. Every call can be dropped unfinished without losing a byte.

use std::io::{self, IoSlice};

use bytes::BytesMut;
use tokio::io::{AsyncReadExt, AsyncWriteExt, ReadHalf, WriteHalf};
use tokio::net::TcpStream;
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};

use crate::log::FileRange;
use crate::tls::TlsStream;

pub fn split(stream: TcpStream) -> (Reader, Writer) {
    let (reader, writer) = stream.into_split();
    (Reader::Plain(reader), Writer::Plain(writer))
}

pub fn split_tls(stream: TlsStream) -> (Reader, Writer) {
    let (reader, half) = tokio::io::split(stream);
    (Reader::Tls(reader), Writer::Tls { half, is_flushed: true })
}

pub enum Reader {
    Plain(OwnedReadHalf),
    Tls(ReadHalf<TlsStream>),
}

impl Reader {
    pub async fn read(&mut self, buffer: &mut BytesMut) -> io::Result<usize> {
        match self {
            Self::Plain(half) => half.read_buf(buffer).await,
            Self::Tls(half) => match half.read_buf(buffer).await {
                // Many clients leave without TLS's goodbye. Requests carry their size, so none can be cut unnoticed.
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(0),
                read => read,
            },
        }
    }
}

pub enum Writer {
    Plain(OwnedWriteHalf),
    /// TLS takes bytes that the socket has no room for, and sends them only when it is written to or flushed.
    Tls {
        half: WriteHalf<TlsStream>,
        is_flushed: bool,
    },
}

impl Writer {
    pub async fn write(&mut self, buffers: &[IoSlice<'_>]) -> io::Result<usize> {
        match (self, buffers) {
            (Self::Plain(half), [one]) => half.write(one).await,
            (Self::Plain(half), many) => half.write_vectored(many).await,
            (Self::Tls { half, is_flushed }, any) => {
                *is_flushed = false;
                half.write_vectored(any).await
            }
        }
    }

    pub fn is_flushed(&self) -> bool {
        !matches!(self, Self::Tls { is_flushed: false, .. })
    }

    pub async fn flush(&mut self) -> io::Result<()> {
        if let Self::Tls { half, is_flushed: is_flushed @ false } = self {
            half.flush().await?;
            *is_flushed = true;
        }
        Ok(())
    }

    /// Whether [`Writer::send_file`] may be called.
    pub fn sends_files(&self) -> bool {
        cfg!(target_os = "linux") && matches!(self, Self::Plain(_))
    }

    /// Sends the start of `range` straight from the page cache, moves the range on, and returns by how much.
    #[cfg(target_os = "linux")]
    pub async fn send_file(&mut self, range: &mut FileRange) -> io::Result<usize> {
        let Self::Plain(half) = self else { return Err(io::ErrorKind::Unsupported.into()) };
        let socket: &TcpStream = half.as_ref();
        let send = || range.send_to(socket);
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
