//! A request's bytes, for `kafka-protocol` to decode no more than `REQUEST_ITEMS` from.
//!
//! An entry of a list can be one byte as it travels and a hundred once decoded, and the library sets memory aside
//! for as many as a list claims, up to one for each byte that is left. It asks what is left only then, just after
//! reading the count, so that is where the count is charged.

use std::cell::Cell;
use std::ops::Range;

use bytes::{Buf, Bytes, TryGetError};
use kafka_protocol::protocol::Decodable;
use kafka_protocol::protocol::buf::{ByteBuf, NotEnoughBytesError};

use crate::limits::REQUEST_ITEMS;

/// Takes a value off the front of `bytes`.
pub fn decode<T: Decodable>(bytes: &mut Bytes, version: i16) -> Result<T, String> {
    let mut metered = Metered { bytes, count: 0, varint_bits: 0, items: Cell::new(0) };
    T::decode(&mut metered, version).map_err(|error| {
        if metered.is_spent() {
            format!("it has more than {REQUEST_ITEMS} entries and strings")
        } else {
            error.to_string()
        }
    })
}

struct Metered<'a> {
    bytes: &'a mut Bytes,
    /// The latest 32-bit number or varint.
    count: usize,
    /// How many bits of an unfinished varint are in `count`.
    varint_bits: u32,
    items: Cell<usize>,
}

impl Metered<'_> {
    fn charge(&self, items: usize) {
        self.items.set(self.items.get().saturating_add(items));
    }

    fn is_spent(&self) -> bool {
        self.items.get() > REQUEST_ITEMS
    }
}

/// The provided methods would ask what is left.
macro_rules! unmetered {
    ($($method:ident: $number:ty),*) => {$(
        fn $method(&mut self) -> Result<$number, TryGetError> {
            self.bytes.$method()
        }
    )*};
}

impl Buf for Metered<'_> {
    fn remaining(&self) -> usize {
        self.charge(self.count);
        if self.is_spent() { 0 } else { self.bytes.remaining() }
    }

    fn chunk(&self) -> &[u8] {
        self.bytes.chunk()
    }

    fn advance(&mut self, count: usize) {
        self.bytes.advance(count);
    }

    fn try_get_u8(&mut self) -> Result<u8, TryGetError> {
        let byte = self.bytes.try_get_u8()?;
        let before = if self.varint_bits == 0 { 0 } else { self.count };
        self.count = before | usize::from(byte & 0x7f).checked_shl(self.varint_bits).unwrap_or(usize::MAX);
        self.varint_bits = if byte < 0x80 { 0 } else { self.varint_bits.saturating_add(7) };
        Ok(byte)
    }

    fn try_get_i32(&mut self) -> Result<i32, TryGetError> {
        self.bytes.try_get_i32().inspect(|&number| (self.count, self.varint_bits) = (number as usize, 0))
    }

    fn try_copy_to_slice(&mut self, into: &mut [u8]) -> Result<(), TryGetError> {
        self.bytes.try_copy_to_slice(into)
    }

    unmetered!(try_get_i8: i8, try_get_i16: i16, try_get_u16: u16, try_get_u32: u32, try_get_i64: i64, try_get_f64: f64);
}

impl ByteBuf for Metered<'_> {
    fn peek_bytes(&mut self, range: Range<usize>) -> Bytes {
        self.bytes.peek_bytes(range)
    }

    fn get_bytes(&mut self, size: usize) -> Bytes {
        self.bytes.get_bytes(size)
    }

    /// Unknown tagged fields come through here too, and no list counts them.
    fn try_get_bytes(&mut self, size: usize) -> Result<Bytes, NotEnoughBytesError> {
        self.charge(1);
        if self.is_spent() { Err(NotEnoughBytesError) } else { self.bytes.try_get_bytes(size) }
    }
}
