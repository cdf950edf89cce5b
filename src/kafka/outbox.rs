//! What a connection has yet to send, in order: bytes, ranges of log files, and waits between them.

use std::collections::VecDeque;
use std::io::{self, IoSlice};
use std::pin::Pin;

use arrayvec::ArrayVec;
use bytes::{Buf, Bytes};
use tokio::task::JoinHandle;

use super::reply::Reply;
use super::transport::Writer;
use crate::limits::{UNSENT_BYTES, UNSENT_RESPONSES};
use crate::log::FileRange;

const BUFFERS_PER_WRITE: usize = 64;
/// How much of a range is in memory at a time when it cannot be sent from its file.
const LOAD_BYTES: u64 = 1 << 20;
/// Up to this, copying a cached range costs less than handing it to another thread.
const INLINE_BYTES: usize = 256 << 10;

enum Chunk {
    Bytes(Bytes),
    /// A range that is in the page cache, for a transport that can send from there.
    File(FileRange),
    /// Any other range.
    Unloaded(FileRange),
    Loading(JoinHandle<io::Result<Vec<u8>>>),
    Wait(Pin<Box<dyn Future<Output = io::Result<()>> + Send>>),
}

pub struct Outbox {
    writer: Writer,
    chunks: VecDeque<Chunk>,
    unsent_bytes: usize,
}

impl Outbox {
    pub fn new(writer: Writer) -> Self {
        Self { writer, chunks: VecDeque::new(), unsent_bytes: 0 }
    }

    pub fn is_empty(&self) -> bool {
        self.chunks.is_empty() && self.writer.is_flushed()
    }

    pub fn has_room(&self) -> bool {
        self.unsent_bytes < UNSENT_BYTES && self.chunks.len() < UNSENT_RESPONSES
    }

    /// Nothing that is queued after this is sent before it is done.
    pub fn wait_for(&mut self, event: impl Future<Output = io::Result<()>> + Send + 'static) {
        self.chunks.push_back(Chunk::Wait(Box::pin(event)));
    }

    pub fn push(&mut self, Reply { mut frame, ranges, .. }: Reply) {
        self.unsent_bytes += frame.len();
        let mut queued = 0;
        for (at, range) in ranges {
            self.unsent_bytes += range.size();
            self.chunks.push_back(Chunk::Bytes(frame.split_to(at - queued)));
            self.chunks.push_back(self.chunk_for(range));
            queued = at;
        }
        if !frame.is_empty() {
            self.chunks.push_back(Chunk::Bytes(frame));
        }
    }

    fn chunk_for(&self, range: FileRange) -> Chunk {
        if self.writer.sends_files() {
            return if range.is_cached() { Chunk::File(range) } else { Chunk::Unloaded(range) };
        }
        let copy = if range.size() <= INLINE_BYTES { range.to_vec_if_cached() } else { None };
        copy.map_or(Chunk::Unloaded(range), |bytes| Chunk::Bytes(bytes.into()))
    }

    /// Sends everything. It can be dropped at any point and called again.
    pub async fn send(&mut self) -> io::Result<()> {
        while let Some(chunk) = self.chunks.front_mut() {
            match chunk {
                Chunk::Bytes(_) => self.send_bytes().await?,
                Chunk::File(range) | Chunk::Unloaded(range) if range.size() == 0 => drop(self.chunks.pop_front()),
                Chunk::File(range) => self.unsent_bytes -= self.writer.send_file(range).await?,
                Chunk::Unloaded(range) => {
                    let piece = FileRange { end: range.end.min(range.start + LOAD_BYTES), ..range.clone() };
                    range.start = piece.end;
                    self.chunks.push_front(Chunk::Loading(tokio::task::spawn_blocking(move || piece.to_vec())));
                }
                Chunk::Loading(loading) => *chunk = Chunk::Bytes(loading.await??.into()),
                Chunk::Wait(event) => {
                    self.writer.flush().await?;
                    let result = event.await;
                    self.chunks.pop_front();
                    // What was waiting must never go out now.
                    result.inspect_err(|_| self.chunks.clear())?;
                }
            }
        }
        self.writer.flush().await
    }

    /// Writes the buffers at the front with one system call.
    async fn send_bytes(&mut self) -> io::Result<()> {
        let buffers = self
            .chunks
            .iter()
            .map_while(|chunk| if let Chunk::Bytes(bytes) = chunk { Some(IoSlice::new(bytes)) } else { None });
        let buffers: ArrayVec<_, BUFFERS_PER_WRITE> = buffers.take(BUFFERS_PER_WRITE).collect();
        let mut written = self.writer.write(&buffers).await?;
        drop(buffers);
        self.unsent_bytes -= written;
        while let Some(Chunk::Bytes(bytes)) = self.chunks.front_mut() {
            if written < bytes.len() {
                bytes.advance(written);
                break;
            }
            written -= bytes.len();
            self.chunks.pop_front();
        }
        Ok(())
    }
}
