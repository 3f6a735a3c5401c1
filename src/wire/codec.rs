//! The four compression formats, framed as Kafka's clients frame them.
//!
//! Expanding stops at a limit that the caller names. Besides that much output, it holds at most the window that a
//! zstd frame asks for, which the library caps at 128 MiB and fills only as it writes output.

use std::cell::Cell;
use std::io::{self, BufRead, Read, Write};

use bytes::{BufMut, Bytes};
use lz4_flex::frame::{BlockSize, FrameDecoder, FrameEncoder, FrameInfo};
use zstd::zstd_safe::{self, DCtx, InBuffer, OutBuffer, ResetDirective};

use super::{BatchRules, Codec};

/// No stored batch expands to more than this.
pub(super) const MAX_EXPANDED_BYTES: usize = 256 << 20;

/// A thread keeps its buffer and contexts for the next batch, unless an unusual one has grown them past these sizes.
const KEPT_BUFFER_BYTES: usize = 2 << 20;
const KEPT_CONTEXT_BYTES: usize = 16 << 20;

/// The Java client's snappy stream: a magic word, then two version numbers, then blocks behind their lengths.
const SNAPPY_STREAM_HEADER: &[u8; 16] = b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01";
const SNAPPY_MAGIC_BYTES: usize = 8;
const SNAPPY_BLOCK_BYTES: usize = 32 << 10;
/// Snappy's densest element writes 64 bytes for 3.
const SNAPPY_MAX_RATIO: usize = 22;

const ZSTD_BLOCK_BYTES: usize = 128 << 10;

const LZ4_INDEPENDENT_BLOCKS: u8 = 0x20;
const LZ4_END_MARK: [u8; 4] = [0; 4];

thread_local! {
    static BUFFER: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
    static ZSTD_EXPANDER: Cell<Option<DCtx<'static>>> = const { Cell::new(None) };
    static ZSTD_COMPRESSOR: Cell<Option<zstd::bulk::Compressor<'static>>> = const { Cell::new(None) };
}

#[derive(Debug, thiserror::Error)]
pub(super) enum ExpandError {
    #[error("it expands past the limit")]
    TooLarge,
    #[error(transparent)]
    Malformed(#[from] io::Error),
}

/// Lends `inspect` the uncompressed form of `input`, in a buffer that the next call uses again.
#[inline]
pub(super) fn with_expanded<T>(
    codec: Codec,
    input: &[u8],
    limit_bytes: usize,
    inspect: impl FnOnce(&[u8]) -> T,
) -> Result<T, ExpandError> {
    if codec == Codec::None {
        return Ok(inspect(input));
    }
    let mut buffer = BUFFER.take();
    let outcome = expand_into(codec, input, limit_bytes, &mut buffer).map(|()| inspect(&buffer));
    if buffer.capacity() <= KEPT_BUFFER_BYTES {
        buffer.clear();
        BUFFER.set(buffer);
    }
    outcome
}

/// The uncompressed form of `input`, to keep.
pub(super) fn expand(codec: Codec, input: Bytes, limit_bytes: usize) -> Result<Bytes, ExpandError> {
    if codec == Codec::None {
        return Ok(input);
    }
    let mut output = Vec::new();
    expand_into(codec, &input, limit_bytes, &mut output)?;
    Ok(output.into())
}

fn expand_into(codec: Codec, input: &[u8], limit_bytes: usize, output: &mut Vec<u8>) -> Result<(), ExpandError> {
    match codec {
        Codec::None => drain(input, limit_bytes, output),
        Codec::Gzip => drain(flate2::bufread::MultiGzDecoder::new(input), limit_bytes, output),
        Codec::Snappy => expand_snappy(input, limit_bytes, output),
        Codec::Lz4 => expand_lz4(input, limit_bytes, output),
        Codec::Zstd => expand_zstd(input, limit_bytes, output),
    }
}

fn drain(reader: impl Read, limit_bytes: usize, output: &mut Vec<u8>) -> Result<(), ExpandError> {
    let read_bytes = reader.take(limit_bytes as u64 + 1).read_to_end(output)?;
    if read_bytes > limit_bytes { Err(ExpandError::TooLarge) } else { Ok(()) }
}

/// Java clients send a stream of blocks and librdkafka one bare block, under the same codec number.
fn expand_snappy(input: &[u8], limit_bytes: usize, output: &mut Vec<u8>) -> Result<(), ExpandError> {
    if !input.starts_with(&SNAPPY_STREAM_HEADER[..SNAPPY_MAGIC_BYTES]) {
        return expand_snappy_block(input, limit_bytes, output);
    }
    let cut_short = || malformed("the stream is cut short");
    let mut blocks = input.get(SNAPPY_STREAM_HEADER.len()..).ok_or_else(cut_short)?;
    while !blocks.is_empty() {
        let (length, rest) = blocks.split_first_chunk().ok_or_else(cut_short)?;
        let (block, rest) = rest.split_at_checked(u32::from_be_bytes(*length) as usize).ok_or_else(cut_short)?;
        expand_snappy_block(block, limit_bytes, output)?;
        blocks = rest;
    }
    Ok(())
}

fn expand_snappy_block(block: &[u8], limit_bytes: usize, output: &mut Vec<u8>) -> Result<(), ExpandError> {
    let (start, claimed_bytes) = (output.len(), snap::raw::decompress_len(block).map_err(io::Error::from)?);
    if claimed_bytes > block.len().saturating_mul(SNAPPY_MAX_RATIO) {
        return Err(malformed("a block claims more bytes than it can hold"));
    }
    if claimed_bytes > limit_bytes - start {
        return Err(ExpandError::TooLarge);
    }
    output.resize(start + claimed_bytes, 0);
    snap::raw::Decoder::new().decompress(block, &mut output[start..]).map_err(io::Error::from)?;
    Ok(())
}

/// The library reads more than Java clients can, and a batch that they cannot read would stop each of them for good.
/// They read one finished frame of independent blocks.
fn expand_lz4(input: &[u8], limit_bytes: usize, output: &mut Vec<u8>) -> Result<(), ExpandError> {
    if !matches!(input, [0x04, 0x22, 0x4d, 0x18, flags, ..] if flags & LZ4_INDEPENDENT_BLOCKS != 0) {
        return Err(malformed("it is not a frame of independent blocks"));
    }
    let mut decoder = FrameDecoder::new(Read::chain(input, PastTheEnd));
    let mut last_block = input;
    while let block @ [_, ..] = decoder.fill_buf()? {
        let size_bytes = block.len();
        if size_bytes > limit_bytes - output.len() {
            return Err(ExpandError::TooLarge);
        }
        output.extend_from_slice(block);
        decoder.consume(size_bytes);
        last_block = *decoder.get_ref().get_ref().0;
    }
    // The library stops at a block without output as it does at the end mark.
    if !output.is_empty() && !last_block.starts_with(&LZ4_END_MARK) {
        return Err(malformed("a block is empty"));
    }
    if decoder.get_ref().get_ref().0.is_empty() { Ok(()) } else { Err(malformed("bytes follow the frame")) }
}

/// Fails a read past the input, which the lz4 library would take for the end of a frame.
struct PastTheEnd;

impl Read for PastTheEnd {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        Err(io::Error::other("the frame is cut short"))
    }
}

/// Straight into the spare room, which a reader would have to zero first.
fn expand_zstd(input: &[u8], limit_bytes: usize, output: &mut Vec<u8>) -> Result<(), ExpandError> {
    let mut context = ZSTD_EXPANDER.take().unwrap_or_default();
    let (mut unread, mut is_frame_whole) = (InBuffer::around(input), true);
    loop {
        if is_frame_whole && !is_zstd_frame(&input[unread.pos()..]) {
            return Err(malformed("it is not a frame of zstd 0.8 or later"));
        }
        output.reserve(ZSTD_BLOCK_BYTES);
        let start = output.len();
        let step = context.decompress_stream(&mut OutBuffer::around_pos(output, start), &mut unread);
        is_frame_whole = step.map_err(|code| malformed(zstd_safe::get_error_name(code)))? == 0;
        match unread.pos() == input.len() {
            _ if output.len() > limit_bytes => return Err(ExpandError::TooLarge),
            true if is_frame_whole => break,
            true if output.len() < output.capacity() => return Err(malformed("the frame is cut short")),
            _ => {}
        }
    }
    if context.sizeof() <= KEPT_CONTEXT_BYTES && context.reset(ResetDirective::SessionOnly).is_ok() {
        ZSTD_EXPANDER.set(Some(context));
    }
    Ok(())
}

/// A frame of data, or one to be skipped. The library also reads zstd's early formats, each with a decoder of its own,
/// which not every client has.
fn is_zstd_frame(bytes: &[u8]) -> bool {
    matches!(bytes, [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..])
}

fn malformed(cause: &'static str) -> ExpandError {
    io::Error::other(cause).into()
}

/// Appends the compressed form of `input` to `output`, at the level that `rules` set.
pub(super) fn compress(codec: Codec, input: &[u8], rules: &BatchRules, output: &mut Vec<u8>) -> io::Result<()> {
    match codec {
        Codec::None => output.write_all(input),
        Codec::Gzip => {
            let level = u32::try_from(rules.gzip_level).map(flate2::Compression::new).unwrap_or_default();
            let mut encoder = flate2::write::GzEncoder::new(output, level);
            encoder.write_all(input)?;
            encoder.try_finish()
        }
        Codec::Snappy => compress_snappy(input, output),
        Codec::Lz4 => {
            let mut encoder = FrameEncoder::with_frame_info(FrameInfo::new().block_size(BlockSize::Max64KB), output);
            encoder.write_all(input)?;
            Ok(encoder.try_finish()?)
        }
        Codec::Zstd => compress_zstd(input, rules.zstd_level, output),
    }
}

fn compress_snappy(input: &[u8], output: &mut Vec<u8>) -> io::Result<()> {
    let mut encoder = snap::raw::Encoder::new();
    let mut block = vec![0; snap::raw::max_compress_len(input.len().min(SNAPPY_BLOCK_BYTES))];
    output.put_slice(SNAPPY_STREAM_HEADER);
    for chunk in input.chunks(SNAPPY_BLOCK_BYTES) {
        let length = encoder.compress(chunk, &mut block)?;
        output.put_u32(length as u32);
        output.put_slice(&block[..length]);
    }
    Ok(())
}

fn compress_zstd(input: &[u8], level: i32, output: &mut Vec<u8>) -> io::Result<()> {
    let mut compressor = ZSTD_COMPRESSOR.take().unwrap_or_default();
    compressor.set_compression_level(level)?;
    output.put_slice(&compressor.compress(input)?);
    if compressor.context_mut().sizeof() <= KEPT_CONTEXT_BYTES {
        ZSTD_COMPRESSOR.set(Some(compressor));
    }
    Ok(())
}

#[cfg(test)]
mod tests;
