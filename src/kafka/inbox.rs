//! What a connection has received and not yet handled. A request is a 32-bit size and that many bytes.

use bytes::{Buf, Bytes, BytesMut};

use super::connection::Close;
use super::transport::Reader;
use crate::limits::READ_AHEAD_BYTES;

const SIZE_BYTES: usize = 4;
const FIRST_CAPACITY: usize = 2 << 10;
const MAX_KEPT_BYTES: usize = 4 << 20;

pub struct Inbox {
    reader: Reader,
    buffer: BytesMut,
    /// The room to have for each read. It grows with what the client really sends, never with what it claims.
    read_size: usize,
    pub max_frame_bytes: usize,
    has_ended: bool,
}

impl Inbox {
    pub fn new(reader: Reader, max_frame_bytes: usize) -> Self {
        Self { reader, buffer: BytesMut::new(), read_size: FIRST_CAPACITY, max_frame_bytes, has_ended: false }
    }

    /// The next request, if all of it is here. Whatever outlives the request must be copied out of it.
    pub fn next_frame(&mut self) -> Result<Option<Bytes>, Close> {
        match self.claimed_size() {
            Some(claimed) if claimed < 0 || claimed as usize > self.max_frame_bytes => {
                Err(Close::FrameSize { claimed, limit: self.max_frame_bytes })
            }
            Some(size) if self.has_frame() => {
                self.buffer.advance(SIZE_BYTES);
                Ok(Some(self.buffer.split_to(size as usize).freeze()))
            }
            _ => Ok(None),
        }
    }

    /// The API key of the next request, which stays where it is.
    pub fn peek_key(&self) -> Option<i16> {
        self.buffer.get(SIZE_BYTES..)?.first_chunk().copied().map(i16::from_be_bytes)
    }

    pub fn has_room(&self) -> bool {
        !self.has_frame() || (!self.has_ended && self.buffer.len() < READ_AHEAD_BYTES)
    }

    /// Reads once. Requests that were sent before the client closed its side are still handled.
    pub async fn receive(&mut self) -> Result<(), Close> {
        if self.buffer.is_empty() && self.buffer.try_reclaim(MAX_KEPT_BYTES) {
            // One huge request should not cost its memory for as long as the connection lasts.
            self.buffer = BytesMut::new();
        }
        // A parked request still points into the buffer, which should not cost a new one each time.
        if !self.buffer.try_reclaim(self.read_size) && self.room() < self.read_size / 2 {
            self.buffer.reserve(self.read_size);
        }
        let room = self.room();
        let received = self.reader.read(&mut self.buffer).await?;
        if received == room {
            self.read_size = READ_AHEAD_BYTES.min(self.read_size * 4);
        }
        self.has_ended = received == 0;
        if self.has_ended && !self.has_frame() { Err(Close::Gone) } else { Ok(()) }
    }

    fn room(&self) -> usize {
        self.buffer.capacity() - self.buffer.len()
    }

    fn claimed_size(&self) -> Option<i32> {
        self.buffer.first_chunk().copied().map(i32::from_be_bytes)
    }

    /// A size that is out of bounds counts too: there is nothing more to wait for.
    fn has_frame(&self) -> bool {
        let is_complete = |size: usize| size > self.max_frame_bytes || self.buffer.len() - SIZE_BYTES >= size;
        self.claimed_size().is_some_and(|claimed| is_complete(claimed as usize))
    }
}
