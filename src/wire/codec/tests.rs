use lz4_flex::frame::BlockMode;

use super::*;

const COMPRESSING: [Codec; 4] = [Codec::Gzip, Codec::Snappy, Codec::Lz4, Codec::Zstd];

/// Long enough to span several blocks of every codec.
fn text() -> Vec<u8> {
    let (words, mut random) = (["topic ", "partition ", "offset ", "leader ", "epoch "], fastrand::Rng::with_seed(1));
    (0..30_000).flat_map(|_| words[random.usize(..words.len())].bytes()).collect()
}

fn packed(codec: Codec, input: &[u8]) -> Vec<u8> {
    let mut output = Vec::new();
    compress(codec, input, &BatchRules::default(), &mut output).unwrap();
    output
}

fn unpacked(codec: Codec, input: &[u8]) -> Result<Vec<u8>, ExpandError> {
    with_expanded(codec, input, 1 << 20, <[u8]>::to_vec)
}

#[test]
fn every_codec_expands_to_its_limit_and_no_further() {
    let text = text();
    for codec in COMPRESSING {
        let input = Bytes::from(packed(codec, &text));
        assert!(input.len() < text.len(), "{codec:?}");
        assert!(matches!(expand(codec, input.clone(), text.len() - 1), Err(ExpandError::TooLarge)), "{codec:?}");
        assert_eq!(expand(codec, input, text.len()).unwrap(), text, "{codec:?}");
    }
}

#[test]
fn cut_stream_is_malformed_and_does_not_spoil_the_next() {
    for codec in COMPRESSING {
        let input = packed(codec, b"a short payload, a short payload");
        for missing in 1..=8 {
            let outcome = unpacked(codec, &input[..input.len() - missing]);
            assert!(matches!(outcome, Err(ExpandError::Malformed(_))), "{codec:?} without {missing}: {outcome:?}");
            assert_eq!(unpacked(codec, &input).unwrap(), b"a short payload, a short payload");
        }
    }
}

#[test]
fn bare_snappy_block_is_read() {
    let block = snap::raw::Encoder::new().compress_vec(&text()).unwrap();
    assert_eq!(unpacked(Codec::Snappy, &block).unwrap(), text());
}

#[test]
fn snappy_block_gets_no_memory_on_its_word_alone() {
    let mut output = Vec::new();
    let outcome = expand_into(Codec::Snappy, &[0xff, 0xff, 0xff, 0x07, 0], MAX_EXPANDED_BYTES, &mut output);
    assert!(matches!(outcome, Err(ExpandError::Malformed(_))));
    assert_eq!(output.capacity(), 0);
    assert_eq!(unpacked(Codec::Snappy, &packed(Codec::Snappy, &[0; 1 << 20])).unwrap().len(), 1 << 20);
}

#[test]
fn gzip_members_and_zstd_frames_are_joined() {
    for codec in [Codec::Gzip, Codec::Zstd] {
        let input = [packed(codec, b"one "), packed(codec, b"two")].concat();
        assert_eq!(unpacked(codec, &input).unwrap(), b"one two");
    }
}

#[test]
fn lz4_is_taken_only_as_java_clients_can_read_it() {
    let frame = |info: FrameInfo| {
        let mut encoder = FrameEncoder::with_frame_info(info, Vec::new());
        encoder.write_all(b"payload").unwrap();
        encoder.finish().unwrap()
    };
    let with_extras = frame(FrameInfo::new().content_size(Some(7)).block_checksums(true).content_checksum(true));
    assert_eq!(unpacked(Codec::Lz4, &with_extras).unwrap(), b"payload");
    for input in [frame(FrameInfo::new().block_mode(BlockMode::Linked)), with_extras.repeat(2)] {
        assert!(matches!(unpacked(Codec::Lz4, &input), Err(ExpandError::Malformed(_))));
    }
}

#[test]
fn lz4_frame_that_ends_in_an_empty_block_instead_of_its_end_mark_is_malformed() {
    let whole = packed(Codec::Lz4, b"payload");
    for empty_block in [&[1, 0, 0, 0, 0][..], &[0, 0, 0, 0x80]] {
        let input = [&whole[..whole.len() - LZ4_END_MARK.len()], empty_block].concat();
        assert!(matches!(unpacked(Codec::Lz4, &input), Err(ExpandError::Malformed(_))), "{empty_block:?}");
    }
}

#[test]
fn zstd_frame_in_an_early_format_is_malformed_and_a_skippable_one_is_skipped() {
    let (current, early) = (packed(Codec::Zstd, b"one"), b"\x27\xb5\x2f\xfd\0\0\x40\0\x03two\xc0\0\0");
    for input in [early.to_vec(), [&current[..], early].concat()] {
        assert!(matches!(unpacked(Codec::Zstd, &input), Err(ExpandError::Malformed(_))));
    }
    assert_eq!(unpacked(Codec::Zstd, &[b"\x50\x2a\x4d\x18\x01\0\0\0!", &current[..]].concat()).unwrap(), b"one");
}

#[test]
fn higher_level_compresses_further() {
    let size_at = |codec, level| {
        let (rules, mut output) = (BatchRules { gzip_level: level, zstd_level: level, ..Default::default() }, vec![]);
        compress(codec, &text(), &rules, &mut output).unwrap();
        output.len()
    };
    assert!(size_at(Codec::Gzip, 9) < size_at(Codec::Gzip, 1));
    assert!(size_at(Codec::Zstd, 3) < size_at(Codec::Zstd, -50));
}

#[test]
fn large_buffer_is_not_kept() {
    let input = packed(Codec::Zstd, &vec![0; 2 * KEPT_BUFFER_BYTES]);
    assert_eq!(with_expanded(Codec::Zstd, &input, MAX_EXPANDED_BYTES, <[u8]>::len).unwrap(), 2 * KEPT_BUFFER_BYTES);
    assert_eq!(BUFFER.take().capacity(), 0);
}
