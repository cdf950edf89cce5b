//! The compression formats of a batch's body.

use std::borrow::Cow;
use std::cell::Cell;
use std::io::{self, Read, Write};

use bytes::{Buf, BufMut};
use zstd::zstd_safe::DCtx;

use super::BatchError;
use crate::limits::{DECOMPRESSED_BATCH_BYTES, DECOMPRESSED_REQUEST_BYTES};

/// The Java client frames snappy blocks behind this magic and two version numbers; librdkafka sends one bare block.
const XERIAL_HEADER: &[u8; 16] = b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01";
const XERIAL_MAGIC_BYTES: usize = 8;
const XERIAL_BLOCK_BYTES: usize = 32 << 10;
/// Three bytes of snappy make at most 64, so a block that claims more gets no memory.
const SNAPPY_MAX_RATIO: usize = 22;
/// What setting up a decoder counts as, however little comes out of it.
const DECODER_BYTES: usize = 4 << 10;

/// Enough for the 2 MiB window of the Java client's frames. A zstd context that has grown larger is not kept.
const KEPT_CONTEXT_BYTES: usize = 4 << 20;

/// What the batches of one request have grown to.
#[derive(Default)]
pub struct Expansion {
    pub spent: usize,
}

impl Expansion {
    pub(super) fn left(&self) -> usize {
        DECOMPRESSED_REQUEST_BYTES.saturating_sub(self.spent)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Codec {
    None = 0,
    Gzip = 1,
    Snappy = 2,
    Lz4 = 3,
    Zstd = 4,
}

impl Codec {
    pub const ALL: [Self; 5] = [Self::None, Self::Gzip, Self::Snappy, Self::Lz4, Self::Zstd];

    pub(super) fn from_id(id: i16) -> Result<Self, BatchError> {
        Self::ALL.get(id as usize).copied().ok_or(BatchError::UnknownCodec(id))
    }

    /// As the topic setting `compression.type` spells it.
    pub fn name(self) -> &'static str {
        ["uncompressed", "gzip", "snappy", "lz4", "zstd"][self as usize]
    }

    pub fn decompress(self, data: &[u8]) -> Result<Cow<'_, [u8]>, BatchError> {
        self.decompress_within(data, &mut Expansion::default())
    }

    /// The work is charged whether or not it succeeds.
    pub(super) fn decompress_within<'a>(
        self,
        data: &'a [u8],
        expansion: &mut Expansion,
    ) -> Result<Cow<'a, [u8]>, BatchError> {
        let mut plain = Plain { bytes: Vec::new(), limit: expansion.left().min(DECOMPRESSED_BATCH_BYTES) };
        let done = match self {
            Self::None => return Ok(Cow::Borrowed(data)),
            _ if plain.limit == 0 => return Err(BatchError::ExpandsTooFar),
            Self::Gzip => plain.read(flate2::bufread::MultiGzDecoder::new(data), data.len()),
            Self::Snappy => plain.unsnap(data),
            Self::Lz4 => plain.read(lz4_flex::frame::FrameDecoder::new(data), data.len()),
            Self::Zstd => plain.unzstd(data),
        };
        expansion.spent += plain.bytes.len().max(DECODER_BYTES);
        done.map(|()| Cow::Owned(plain.bytes)).map_err(|error| match error.kind() {
            io::ErrorKind::FileTooLarge => BatchError::ExpandsTooFar,
            _ => BatchError::Undecodable(self),
        })
    }

    pub(super) fn compress(self, plain: &[u8], out: &mut Vec<u8>) {
        self.try_compress(plain, out).expect("compressing into memory cannot fail");
    }

    fn try_compress(self, plain: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
        match self {
            Self::None => out.put_slice(plain),
            Self::Gzip => {
                let mut encoder = flate2::write::GzEncoder::new(out, flate2::Compression::default());
                encoder.write_all(plain)?;
                encoder.finish()?;
            }
            Self::Snappy => {
                out.put_slice(XERIAL_HEADER);
                for block in plain.chunks(XERIAL_BLOCK_BYTES) {
                    let packed = snap::raw::Encoder::new().compress_vec(block)?;
                    out.put_u32(packed.len() as u32);
                    out.put_slice(&packed);
                }
            }
            Self::Lz4 => {
                let frame = lz4_flex::frame::FrameInfo::new().block_size(lz4_flex::frame::BlockSize::Max64KB);
                let mut encoder = lz4_flex::frame::FrameEncoder::with_frame_info(frame, out);
                encoder.write_all(plain)?;
                encoder.finish()?;
            }
            Self::Zstd => out.put_slice(&zstd::bulk::compress(plain, zstd::DEFAULT_COMPRESSION_LEVEL)?),
        }
        Ok(())
    }
}

/// A batch's body as it is decompressed.
struct Plain {
    bytes: Vec<u8>,
    limit: usize,
}

impl Plain {
    fn check(&self, size: usize) -> io::Result<()> {
        if size > self.limit { Err(io::ErrorKind::FileTooLarge.into()) } else { Ok(()) }
    }

    /// In steps, since `read_to_end` alone would set aside up to twice the limit.
    fn read(&mut self, mut decoder: impl Read, packed_size: usize) -> io::Result<()> {
        loop {
            let size = self.bytes.len();
            let room = size.max(packed_size * 4).max(DECODER_BYTES).min(self.limit + 1 - size);
            self.bytes.reserve_exact(room);
            if decoder.by_ref().take(room as u64).read_to_end(&mut self.bytes)? < room {
                return Ok(());
            }
            self.check(self.bytes.len())?;
        }
    }

    fn unzstd(&mut self, data: &[u8]) -> io::Result<()> {
        thread_local! {
            /// Making one takes longer than decompressing a small batch.
            static SPARE: Cell<Option<DCtx<'static>>> = const { Cell::new(None) };
        }
        let mut context = SPARE.take().unwrap_or_default();
        self.read(zstd::Decoder::with_context(data, &mut context), data.len())?;
        SPARE.set((context.sizeof() <= KEPT_CONTEXT_BYTES).then_some(context));
        Ok(())
    }

    fn unsnap(&mut self, data: &[u8]) -> io::Result<()> {
        if !data.starts_with(&XERIAL_HEADER[..XERIAL_MAGIC_BYTES]) {
            return self.unsnap_block(data);
        }
        let mut blocks = data.get(XERIAL_HEADER.len()..).ok_or(io::ErrorKind::UnexpectedEof)?;
        while !blocks.is_empty() {
            let size = blocks.try_get_u32()? as usize;
            self.unsnap_block(blocks.split_off(..size).ok_or(io::ErrorKind::UnexpectedEof)?)?;
        }
        Ok(())
    }

    fn unsnap_block(&mut self, block: &[u8]) -> io::Result<()> {
        let (start, size) = (self.bytes.len(), snap::raw::decompress_len(block)?);
        self.check(start + size)?;
        if size > block.len() * SNAPPY_MAX_RATIO {
            return Err(io::ErrorKind::InvalidData.into());
        }
        self.bytes.resize(start + size, 0);
        snap::raw::Decoder::new().decompress(block, &mut self.bytes[start..])?;
        Ok(())
    }
}
