//! What a connection has yet to send, in order: bytes, ranges of log files, and waits between them.

use std::collections::VecDeque;
use std::io::{self, IoSlice};
use std::pin::{Pin, pin};
use std::task::Poll;
use std::time::Duration;

use arrayvec::ArrayVec;
use bytes::{Buf, Bytes};
use tokio::task::JoinHandle;
use tokio::time::{Instant, timeout};

use super::connection::Close;
use super::reply::Reply;
use super::transport::Writer;
use crate::commons::{Share, Tally};
use crate::limits::{BUFFER_PATIENCE, OWN_BUFFER_BYTES, UNSENT_BYTES, UNSENT_RESPONSES};
use crate::log::FileRange;

const BUFFERS_PER_WRITE: usize = 64;
/// How much of a range is in memory at a time when it cannot be sent from its file.
const LOAD_BYTES: usize = 1 << 20;
/// Up to this, copying a cached range costs less than handing it to another thread.
const INLINE_BYTES: usize = 256 << 10;
/// About what a place in the queue costs, whatever is in it.
const CHUNK_BYTES: usize = 128;
const REVIEW_INTERVAL: Duration = Duration::from_secs(1);

enum Chunk {
    Bytes(Bytes),
    /// A range that is in the page cache, for a transport that can send from there.
    File(FileRange),
    /// Any other range.
    Unloaded(FileRange),
    Loading(usize, JoinHandle<io::Result<Vec<u8>>>),
    /// It may end with bytes that take the place of the next answer.
    Wait(Pin<Box<dyn Future<Output = Option<Bytes>> + Send>>),
}

pub struct Outbox {
    writer: Writer,
    chunks: VecDeque<Chunk>,
    unsent_bytes: usize,
    unread: Share,
    /// Since when the client has read nothing while memory was short, and what was unsent then.
    stalled: Option<(Instant, usize)>,
}

impl Outbox {
    pub fn new(writer: Writer, unread: &Tally) -> Self {
        Self { writer, chunks: VecDeque::new(), unsent_bytes: 0, unread: unread.share(), stalled: None }
    }

    pub fn is_empty(&self) -> bool {
        self.chunks.is_empty() && self.writer.is_flushed()
    }

    pub fn has_room(&self) -> bool {
        self.unsent_bytes < UNSENT_BYTES && self.chunks.len() < UNSENT_RESPONSES
    }

    /// Nothing that is queued after this is sent before it is done.
    pub fn wait_for(&mut self, event: impl Future<Output = ()> + Send + 'static) {
        self.chunks.push_back(Chunk::Wait(Box::pin(async move {
            event.await;
            None
        })));
    }

    /// The same for the flush that a reply depends on, which must be the next one pushed.
    pub fn wait_for_flush(&mut self, flush: impl Future<Output = io::Result<()>> + Send + 'static, reply: &mut Reply) {
        let withdrawal = reply.withdrawal.take();
        self.chunks.push_back(Chunk::Wait(Box::pin(async move { flush.await.err().and(withdrawal) })));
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
        let copy =
            if range.size() <= INLINE_BYTES.min(self.unread.of.room()) { range.to_vec_if_cached() } else { None };
        copy.map_or(Chunk::Unloaded(range), |bytes| Chunk::Bytes(bytes.into()))
    }

    /// Sends everything. It can be dropped at any point and called again.
    pub async fn send(&mut self) -> Result<(), Close> {
        if self.unsent_bytes <= OWN_BUFFER_BYTES && self.unread.amount() == 0 {
            return Ok(self.send_chunks().await?);
        }
        // An answer that is half sent still takes all its memory.
        let mut kept = self.bytes_in_memory().max(self.unread.amount());
        while !self.send_without_waiting().await? {
            kept = kept.max(self.bytes_in_memory());
            if kept > OWN_BUFFER_BYTES && !self.unread.resize(kept) {
                return Err(Close::Unread);
            }
            if let Ok(sent) = Box::pin(timeout(REVIEW_INTERVAL, self.send_chunks())).await {
                sent?;
                break;
            }
            self.review()?;
        }
        self.unread.resize(0);
        self.stalled = None;
        Ok(())
    }

    /// Returns whether that was everything.
    async fn send_without_waiting(&mut self) -> io::Result<bool> {
        let mut sending = pin!(self.send_chunks());
        let sent = std::future::poll_fn(|cx| Poll::Ready(sending.as_mut().poll(cx))).await;
        Ok(sent?.is_ready())
    }

    fn bytes_in_memory(&self) -> usize {
        let size = |chunk: &Chunk| match chunk {
            Chunk::Bytes(bytes) => bytes.len(),
            Chunk::Loading(size, _) => *size,
            Chunk::File(_) | Chunk::Unloaded(_) | Chunk::Wait(_) => 0,
        };
        self.chunks.iter().map(|chunk| CHUNK_BYTES + size(chunk)).sum()
    }

    /// Closes a client that keeps scarce memory by not reading. An answer that is held back is not its fault.
    fn review(&mut self) -> Result<(), Close> {
        let is_held = matches!(self.chunks.front(), Some(Chunk::Wait(_)));
        let is_in_the_way = !is_held && self.unread.amount() > 0 && self.unread.of.is_short();
        let unmoved = self.stalled.filter(|&(_, unsent)| unsent <= self.unsent_bytes);
        self.stalled =
            is_in_the_way.then(|| (unmoved.map_or_else(Instant::now, |(since, _)| since), self.unsent_bytes));
        if self.stalled.is_some_and(|(since, _)| since.elapsed() >= BUFFER_PATIENCE) {
            return Err(Close::Unread);
        }
        Ok(())
    }

    async fn send_chunks(&mut self) -> io::Result<()> {
        while let Some(chunk) = self.chunks.front_mut() {
            match chunk {
                Chunk::Bytes(_) => self.send_bytes().await?,
                Chunk::File(range) | Chunk::Unloaded(range) if range.size() == 0 => drop(self.chunks.pop_front()),
                Chunk::File(range) => self.unsent_bytes -= self.writer.send_file(range).await?,
                Chunk::Unloaded(range) => {
                    let size = range.size().min(LOAD_BYTES).min(self.unread.of.room());
                    let piece = FileRange { end: range.start + size as u64, ..range.clone() };
                    range.start = piece.end;
                    self.chunks.push_front(Chunk::Loading(size, tokio::task::spawn_blocking(move || piece.to_vec())));
                }
                Chunk::Loading(_, loading) => *chunk = Chunk::Bytes(loading.await??.into()),
                Chunk::Wait(event) => {
                    self.writer.flush().await?;
                    let substitute = event.await;
                    self.chunks.pop_front();
                    if let Some(substitute) = substitute {
                        self.replace_next(substitute);
                    }
                }
            }
        }
        self.writer.flush().await
    }

    fn replace_next(&mut self, substitute: Bytes) {
        if let Some(Chunk::Bytes(next)) = self.chunks.iter_mut().find(|chunk| matches!(chunk, Chunk::Bytes(_))) {
            self.unsent_bytes = self.unsent_bytes - next.len() + substitute.len();
            *next = substitute;
        }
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
