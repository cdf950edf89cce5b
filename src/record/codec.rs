//! The compression formats of a batch's body.

use std::borrow::Cow;
use std::cell::Cell;
use std::io::{self, Read, Write};

use bytes::{Buf, BufMut};
use zstd::zstd_safe::DCtx;

use super::BatchError;
use crate::limits::DECOMPRESSED_BATCH_BYTES;

/// The Java client frames snappy blocks behind this magic and two version numbers; librdkafka sends one bare block.
const XERIAL_HEADER: &[u8; 16] = b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01";
const XERIAL_MAGIC_BYTES: usize = 8;
const XERIAL_BLOCK_BYTES: usize = 32 << 10;

/// Enough for the 2 MiB window of the Java client's frames. A zstd context that has grown larger is not kept.
const KEPT_CONTEXT_BYTES: usize = 4 << 20;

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
        let plain = match self {
            Self::None => return Ok(Cow::Borrowed(data)),
            Self::Gzip => read_bounded(flate2::bufread::MultiGzDecoder::new(data), data.len()),
            Self::Snappy => unsnap(data),
            Self::Lz4 => read_bounded(lz4_flex::frame::FrameDecoder::new(data), data.len()),
            Self::Zstd => unzstd(data),
        };
        plain.map(Cow::Owned).map_err(|error| match error.kind() {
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

fn within_limit(size: usize) -> io::Result<()> {
    if size > DECOMPRESSED_BATCH_BYTES { Err(io::ErrorKind::FileTooLarge.into()) } else { Ok(()) }
}

fn read_bounded(decoder: impl Read, packed_size: usize) -> io::Result<Vec<u8>> {
    let mut plain = Vec::with_capacity(DECOMPRESSED_BATCH_BYTES.min(packed_size * 4));
    decoder.take(DECOMPRESSED_BATCH_BYTES as u64 + 1).read_to_end(&mut plain)?;
    within_limit(plain.len())?;
    Ok(plain)
}

fn unzstd(data: &[u8]) -> io::Result<Vec<u8>> {
    thread_local! {
        /// Making one takes longer than decompressing a small batch.
        static SPARE: Cell<Option<DCtx<'static>>> = const { Cell::new(None) };
    }
    let mut context = SPARE.take().unwrap_or_default();
    let plain = read_bounded(zstd::Decoder::with_context(data, &mut context), data.len())?;
    SPARE.set((context.sizeof() <= KEPT_CONTEXT_BYTES).then_some(context));
    Ok(plain)
}

fn unsnap(data: &[u8]) -> io::Result<Vec<u8>> {
    let mut plain = Vec::new();
    let mut add_block = |block: &[u8]| -> io::Result<()> {
        let (start, size) = (plain.len(), snap::raw::decompress_len(block)?);
        within_limit(start + size)?;
        plain.resize(start + size, 0);
        snap::raw::Decoder::new().decompress(block, &mut plain[start..])?;
        Ok(())
    };
    if data.starts_with(&XERIAL_HEADER[..XERIAL_MAGIC_BYTES]) {
        let mut blocks = data.get(XERIAL_HEADER.len()..).ok_or(io::ErrorKind::UnexpectedEof)?;
        while !blocks.is_empty() {
            let size = blocks.try_get_u32()? as usize;
            add_block(blocks.split_off(..size).ok_or(io::ErrorKind::UnexpectedEof)?)?;
        }
    } else {
        add_block(data)?;
    }
    Ok(plain)
}
