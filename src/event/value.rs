//! AMQP's encoding of values (part 1 of the specification), read in place and written in one pass.
//!
//! Stored events keep their properties in this encoding, so they are checked and copied, never decoded.
//! A value is a format code and then, by the code's high nibble: nothing (4), 1 to 16 bytes (5 to 9),
//! a size and bytes (a, b), a size, a count and values (c, d), or an array of one format (e, f).

use bytes::BufMut;

use crate::limits::AMQP_NESTING;

const DESCRIBED: u8 = 0x00;
const NULL: u8 = 0x40;
const SMALL_ULONG: u8 = 0x53;
const BINARY: u8 = 0xa0;
const STRING: u8 = 0xa1;
const SYMBOL: u8 = 0xa3;
const LIST: u8 = 0xc0;
const MAP: u8 = 0xc1;
const ARRAY: u8 = 0xe0;
/// Set in the codes whose size and count take four bytes instead of one.
const WIDE: u8 = 0x10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("The message is not valid AMQP, or nests more than {AMQP_NESTING} levels deep.")]
pub struct Malformed;

/// The bytes of one whole, valid value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Value<'a>(&'a [u8]);

impl<'a> Value<'a> {
    /// Takes the value at the start of `data`.
    pub fn take(data: &mut &'a [u8]) -> Result<Self, Malformed> {
        let start = *data;
        skip(data, AMQP_NESTING).ok_or(Malformed)?;
        Ok(Self(&start[..start.len() - data.len()]))
    }

    /// `bytes` as a value, if they are exactly one.
    pub fn whole(mut bytes: &'a [u8]) -> Option<Self> {
        Self::take(&mut bytes).ok().filter(|_| bytes.is_empty())
    }

    pub fn encoded(self) -> &'a [u8] {
        self.0
    }

    pub fn is_null(self) -> bool {
        self.0 == [NULL]
    }

    /// The descriptor, and the value that it describes.
    pub fn described(self) -> Option<(Self, Self)> {
        let mut rest = self.0.strip_prefix(&[DESCRIBED])?;
        Some((Self::take(&mut rest).ok()?, Self(rest)))
    }

    pub fn ulong(self) -> Option<u64> {
        match *self.0 {
            [0x44] => Some(0),
            [SMALL_ULONG, small] => Some(small.into()),
            [0x80, ref bytes @ ..] => bytes.try_into().ok().map(u64::from_be_bytes),
            _ => None,
        }
    }

    /// The content of a binary, a string or a symbol.
    pub fn bytes(self) -> Option<&'a [u8]> {
        let (&code, mut rest) = self.0.split_first()?;
        matches!(code & !WIDE, BINARY | STRING | SYMBOL).then(|| take_sized(code, &mut rest))?
    }

    pub fn text(self) -> Option<&'a str> {
        str::from_utf8(self.bytes()?).ok()
    }

    /// The items of a list; none for any other value.
    pub fn items(self) -> impl Iterator<Item = Self> {
        self.members(LIST)
    }

    /// The entries of a map; none for any other value.
    pub fn entries(self) -> impl Iterator<Item = (Self, Self)> {
        itertools::Itertools::tuples(self.members(MAP))
    }

    /// The value under a key that is a string or a symbol.
    pub fn get(self, key: &str) -> Option<Self> {
        self.entries().find(|(name, _)| name.bytes() == Some(key.as_bytes())).map(|(_, value)| value)
    }

    pub fn is_map(self) -> bool {
        self.0[0] & !WIDE == MAP
    }

    fn members(self, kind: u8) -> impl Iterator<Item = Self> {
        let code = self.0[0];
        let mut rest = if code & !WIDE == kind { &self.0[1 + 2 * width(code)..] } else { &[] };
        std::iter::from_fn(move || Self::take(&mut rest).ok())
    }
}

fn width(code: u8) -> usize {
    if code & WIDE == 0 { 1 } else { 4 }
}

fn take_number(code: u8, data: &mut &[u8]) -> Option<usize> {
    Some(data.split_off(..width(code))?.iter().fold(0, |number, &byte| number << 8 | usize::from(byte)))
}

fn take_sized<'a>(code: u8, data: &mut &'a [u8]) -> Option<&'a [u8]> {
    let size = take_number(code, data)?;
    data.split_off(..size)
}

fn skip(data: &mut &[u8], mut depth: usize) -> Option<()> {
    let code = take_format(data, &mut depth)?;
    skip_content(code, data, depth)
}

/// Takes a format code and any descriptors before it, each of which uses up a level.
fn take_format(data: &mut &[u8], depth: &mut usize) -> Option<u8> {
    loop {
        match *data.split_off_first()? {
            DESCRIBED => {
                *depth = depth.checked_sub(1)?;
                skip(data, *depth)?;
            }
            code => return Some(code),
        }
    }
}

fn skip_content(code: u8, data: &mut &[u8], depth: usize) -> Option<()> {
    match (code, code & !WIDE) {
        (0x40..=0x45, _) => Some(()),
        (0x50..=0x56 | 0x60 | 0x61 | 0x70..=0x74 | 0x80..=0x84 | 0x94 | 0x98, _) => {
            data.split_off(..1 << ((code >> 4) - 5)).map(drop)
        }
        (_, BINARY) => take_sized(code, data).map(drop),
        (_, STRING | SYMBOL) => str::from_utf8(take_sized(code, data)?).ok().map(drop),
        (_, kind @ (LIST | MAP | ARRAY)) => {
            let (mut content, mut depth) = (take_sized(code, data)?, depth.checked_sub(1)?);
            let size = content.len();
            // Some formats take no bytes, so a tiny array could otherwise claim billions of elements.
            let count = take_number(code, &mut content).filter(|&count| count <= size)?;
            if kind != ARRAY {
                (0..count).try_for_each(|_| skip(&mut content, depth))?;
            } else if count > 0 || !content.is_empty() {
                let format = take_format(&mut content, &mut depth)?;
                (0..count).try_for_each(|_| skip_content(format, &mut content, depth))?;
            }
            (content.is_empty() && (kind != MAP || count % 2 == 0)).then_some(())
        }
        _ => None,
    }
}

/// A value to write.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Put<'a> {
    Null,
    Bool(bool),
    #[cfg(any(test, fuzzing))]
    Uint(u32),
    Int(i32),
    Long(i64),
    Double(f64),
    Timestamp(i64),
    Binary(&'a [u8]),
    String(&'a str),
    Symbol(&'a str),
    /// An array, which is what the .NET and Java SDKs cast `partition_ids` to.
    Strings(&'a [String]),
    Encoded(Value<'a>),
}

impl Put<'_> {
    /// Inlined, so that a caller that knows the kind gets only its code.
    #[inline(always)]
    pub fn write(self, out: &mut Vec<u8>) {
        match self {
            Self::Null => out.push(NULL),
            Self::Bool(truth) => out.push(if truth { 0x41 } else { 0x42 }),
            #[cfg(any(test, fuzzing))]
            Self::Uint(number) => put_fixed(out, 0x70, &number.to_be_bytes()),
            Self::Int(number) => put_fixed(out, 0x71, &number.to_be_bytes()),
            Self::Long(number) => put_fixed(out, 0x81, &number.to_be_bytes()),
            Self::Double(number) => put_fixed(out, 0x82, &number.to_be_bytes()),
            Self::Timestamp(unix_ms) => put_fixed(out, 0x83, &unix_ms.to_be_bytes()),
            Self::Binary(bytes) => put_sized(out, BINARY, bytes),
            Self::String(text) => put_sized(out, STRING, text.as_bytes()),
            Self::Symbol(text) => put_sized(out, SYMBOL, text.as_bytes()),
            Self::Strings(texts) => put_compound(out, ARRAY, |out| {
                out.push(STRING | WIDE);
                for text in texts {
                    out.put_u32(text.len() as u32);
                    out.put_slice(text.as_bytes());
                }
                texts.len()
            }),
            Self::Encoded(value) => out.put_slice(value.0),
        }
    }
}

/// Says what the next value is. The Python SDK reads only this short form.
pub fn put_descriptor(out: &mut Vec<u8>, code: u8) {
    out.extend_from_slice(&[DESCRIBED, SMALL_ULONG, code]);
}

pub fn put_list<'a>(out: &mut Vec<u8>, items: impl IntoIterator<Item = Put<'a>>) {
    put_compound(out, LIST, |out| items.into_iter().fold(0, |count, item| (item.write(out), count + 1).1));
}

pub fn put_map<'a>(out: &mut Vec<u8>, entries: impl IntoIterator<Item = (Put<'a>, Put<'a>)>) {
    put_entries(out, |map| entries.into_iter().for_each(|(key, value)| map.put(key, value)));
}

/// A map of the entries that `fill` puts.
pub fn put_entries(out: &mut Vec<u8>, fill: impl FnOnce(&mut Entries<'_>)) {
    put_compound(out, MAP, |out| {
        let mut entries = Entries { out, count: 0 };
        fill(&mut entries);
        entries.count
    });
}

pub struct Entries<'a> {
    out: &'a mut Vec<u8>,
    count: usize,
}

impl Entries<'_> {
    #[inline(always)]
    pub fn put(&mut self, key: Put<'_>, value: Put<'_>) {
        key.write(self.out);
        value.write(self.out);
        self.count += 2;
    }
}

#[inline(always)]
fn put_fixed(out: &mut Vec<u8>, code: u8, bytes: &[u8]) {
    out.push(code);
    out.extend_from_slice(bytes);
}

#[inline(always)]
fn put_sized(out: &mut Vec<u8>, code: u8, bytes: &[u8]) {
    match u8::try_from(bytes.len()) {
        Ok(size) => out.extend_from_slice(&[code, size]),
        Err(_) => put_fixed(out, code | WIDE, &(bytes.len() as u32).to_be_bytes()),
    }
    out.extend_from_slice(bytes);
}

/// `fill` returns how many values it wrote.
fn put_compound(out: &mut Vec<u8>, code: u8, fill: impl FnOnce(&mut Vec<u8>) -> usize) {
    out.extend_from_slice(&[code | WIDE, 0, 0, 0, 0, 0, 0, 0, 0]);
    let content = out.len();
    let count = fill(out);
    let size = size_of::<u32>() + out.len() - content;
    out[content - 8..content].copy_from_slice(&((size as u64) << 32 | count as u64).to_be_bytes());
}
