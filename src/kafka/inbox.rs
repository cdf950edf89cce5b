//! What a connection has received and not yet handled. A request is a 32-bit size and that many bytes.
//!
//! A buffer above `OWN_BUFFER_BYTES` is borrowed from what all connections share. A large request borrows its whole
//! size at once, so whoever has begun one can finish it; but not before a part of it has really come.

use std::time::Duration;

use bytes::{Buf, Bytes, BytesMut};
use tokio::time::{Instant, Interval, MissedTickBehavior, interval_at, timeout_at};

use super::connection::Close;
use super::transport::Reader;
use crate::commons::{Arriving, Loan};
use crate::limits::{BUFFER_PATIENCE, OWN_BUFFER_BYTES, READ_AHEAD_BYTES};

const SIZE_BYTES: usize = 4;
const FIRST_CAPACITY: usize = 2 << 10;
/// With this much received, a connection has a claim to shared memory.
const EARNEST_BYTES: usize = OWN_BUFFER_BYTES / 2;
/// One huge request should not cost its memory for longer than it takes.
const MAX_KEPT_BYTES: usize = 4 << 20;
const REVIEW_INTERVAL: Duration = Duration::from_secs(1);

pub struct Inbox {
    reader: Reader,
    buffer: BytesMut,
    /// The room to have for each read. It grows with what the client really sends, never with what it claims.
    read_size: usize,
    pub max_frame_bytes: usize,
    has_ended: bool,
    shared: Arriving,
    borrowed: Option<Box<Borrowed>>,
    /// Since when it has waited for shared memory, or has kept others waiting, without finishing a request.
    stalled_since: Option<Instant>,
}

struct Borrowed {
    loan: Loan,
    stage: Stage,
    reviews: Interval,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    /// No request has come out of the buffer yet.
    Filling,
    /// The request that is being handled is large, and points into the buffer.
    InUse,
    /// Kept only to spare the next request an allocation.
    Kept,
}

impl Inbox {
    pub fn new(reader: Reader, max_frame_bytes: usize, shared: Arriving) -> Self {
        let (buffer, read_size) = (BytesMut::new(), FIRST_CAPACITY);
        Self {
            reader,
            buffer,
            read_size,
            max_frame_bytes,
            has_ended: false,
            shared,
            borrowed: None,
            stalled_since: None,
        }
    }

    /// The next request, if all of it is here. Whatever outlives the request must be copied out of it.
    pub fn next_frame(&mut self) -> Result<Option<Bytes>, Close> {
        let size = match self.claimed_size() {
            Some(claimed) if claimed < 0 || claimed as usize > self.max_frame_bytes => {
                return Err(Close::FrameSize { claimed, limit: self.max_frame_bytes });
            }
            claimed => claimed.filter(|_| self.has_frame()).map(|size| size as usize),
        };
        self.release_frame();
        if let Some((borrowed, size)) = self.borrowed.as_mut().zip(size) {
            borrowed.stage = if size > OWN_BUFFER_BYTES { Stage::InUse } else { Stage::Kept };
            self.stalled_since = None;
        }
        Ok(size.map(|size| {
            self.buffer.advance(SIZE_BYTES);
            self.buffer.split_to(size).freeze()
        }))
    }

    /// Says that the last request has been handled, for when the next is not wanted yet.
    pub fn release_frame(&mut self) {
        if let Some(borrowed) = self.borrowed.as_mut().filter(|borrowed| borrowed.stage == Stage::InUse) {
            borrowed.stage = Stage::Kept;
        }
    }

    /// The API key of the next request, which stays where it is.
    pub fn peek_key(&self) -> Option<i16> {
        self.buffer.get(SIZE_BYTES..)?.first_chunk().copied().map(i16::from_be_bytes)
    }

    /// Reads once, or waits for ever if enough is here. It can be dropped at any point and called again.
    /// Requests that were sent before the client closed its side are still handled.
    pub async fn receive(&mut self) -> Result<(), Close> {
        let is_huge = |borrowed: &Borrowed| borrowed.loan.num_permits() > MAX_KEPT_BYTES;
        if self.borrowed.as_ref().is_some_and(|borrowed| is_huge(borrowed) || self.shared.is_short()) {
            self.give_back_if_unused();
        }
        loop {
            let wants_more = self.wants_more();
            if wants_more && !self.is_in_use() && !self.make_room() {
                Box::pin(self.wait_for_room()).await?;
            }
            let (room, Self { reader, buffer, borrowed, .. }) =
                (self.buffer.capacity() - self.buffer.len(), &mut *self);
            tokio::select! {
                biased;
                _ = async { borrowed.as_mut().expect("checked below").reviews.tick().await }, if borrowed.is_some() => {}
                received = reader.read(buffer), if wants_more && room > 0 => return self.note(received?, room),
                else => std::future::pending().await,
            }
            self.review()?;
        }
    }

    fn note(&mut self, received: usize, room: usize) -> Result<(), Close> {
        if received == room {
            self.read_size = READ_AHEAD_BYTES.min(self.read_size * 4);
        }
        self.has_ended = received == 0;
        if self.has_ended && !self.has_frame() { Err(Close::Gone) } else { Ok(()) }
    }

    fn wants_more(&self) -> bool {
        !self.has_frame() || (!self.has_ended && self.buffer.len() < EARNEST_BYTES)
    }

    /// Returns false if that means waiting.
    fn make_room(&mut self) -> bool {
        let missing = self.missing_bytes();
        if self.buffer.try_reclaim(if missing > 0 { missing } else { self.read_size / 2 }) {
            return true;
        }
        let needed = self.buffer.len() + missing;
        let roomy = needed + self.read_size;
        self.borrowed = None;
        if roomy <= OWN_BUFFER_BYTES {
            self.move_to(roomy);
        } else if let Some(loan) = self.shared.spare(roomy) {
            self.move_to_borrowed(roomy, loan);
        } else {
            self.read_size = EARNEST_BYTES;
            self.move_to(OWN_BUFFER_BYTES);
            return needed <= OWN_BUFFER_BYTES;
        }
        true
    }

    async fn wait_for_room(&mut self) -> Result<(), Close> {
        let needed = self.buffer.len() + self.missing_bytes();
        // Long enough for those who hold the memory to have been closed.
        let deadline = *self.stalled_since.get_or_insert_with(Instant::now) + 2 * BUFFER_PATIENCE;
        let loan = timeout_at(deadline, self.shared.borrow(needed)).await.or(Err(Close::NoRoom(needed)))?;
        self.move_to_borrowed(needed, loan);
        Ok(())
    }

    fn review(&mut self) -> Result<(), Close> {
        self.give_back_if_unused();
        let is_in_the_way = self.borrowed.is_some() && self.shared.is_awaited();
        self.stalled_since = is_in_the_way.then(|| self.stalled_since.unwrap_or_else(Instant::now));
        if self.stalled_since.is_some_and(|since| since.elapsed() >= BUFFER_PATIENCE) {
            return Err(Close::SlowRequest);
        }
        Ok(())
    }

    fn give_back_if_unused(&mut self) {
        let is_unused = match self.borrowed.as_ref().map(|borrowed| borrowed.stage) {
            None | Some(Stage::InUse) => false,
            Some(Stage::Filling) => self.buffer.len() < EARNEST_BYTES,
            Some(Stage::Kept) => self.buffer.len() < EARNEST_BYTES || !self.has_frame(),
        };
        if is_unused {
            (self.borrowed, self.read_size) = (None, FIRST_CAPACITY);
            self.move_to(0);
        }
    }

    fn move_to_borrowed(&mut self, capacity: usize, loan: Loan) {
        let mut reviews = interval_at(Instant::now() + REVIEW_INTERVAL, REVIEW_INTERVAL);
        reviews.set_missed_tick_behavior(MissedTickBehavior::Delay);
        (self.borrowed, self.stalled_since) = (Some(Box::new(Borrowed { loan, stage: Stage::Filling, reviews })), None);
        self.move_to(capacity);
    }

    /// `BytesMut` itself would grow by doubling, past what was borrowed.
    fn move_to(&mut self, capacity: usize) {
        let mut moved = BytesMut::with_capacity(capacity.max(self.buffer.len()));
        moved.extend_from_slice(&self.buffer);
        self.buffer = moved;
    }

    fn is_in_use(&self) -> bool {
        self.borrowed.as_ref().is_some_and(|borrowed| borrowed.stage == Stage::InUse)
    }

    fn claimed_size(&self) -> Option<i32> {
        self.buffer.first_chunk().copied().map(i32::from_be_bytes)
    }

    /// What the buffer must hold for there to be a frame. With a size that is out of bounds, it already does.
    fn frame_bytes(&self) -> usize {
        let size = self.claimed_size().map(|claimed| claimed as usize);
        SIZE_BYTES + size.filter(|&size| size <= self.max_frame_bytes).unwrap_or(0)
    }

    pub fn has_frame(&self) -> bool {
        self.buffer.len() >= self.frame_bytes()
    }

    /// What the first request still lacks, once enough has come to believe its size.
    fn missing_bytes(&self) -> usize {
        if self.buffer.len() < EARNEST_BYTES { 0 } else { self.frame_bytes().saturating_sub(self.buffer.len()) }
    }
}
