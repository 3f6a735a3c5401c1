//! A batch, as a producer sends it and as a disk or a leader gives it back.
//!
//! The options choose the topic's rules, the records that compaction keeps, and whether the records are compressed
//! after their mutation. Otherwise the mutation is of the compressed bytes.

use std::io::Write;

use bytes::Bytes;
use flate2::write::GzEncoder;
use lz4_flex::frame::FrameEncoder;
use penstock::wire::{
    BATCH_HEADER_BYTES, BatchBuilder, BatchHeader, BatchRules, Codec, ErrorCode, IntactBatch, LeaderEpoch, Marker,
    Offset, ProducerId, ProducerStamp, Record, SiftBuffers, Sifted, StoredBatches, TimestampType, ValidBatch,
    find_newest, find_timestamp, read_records, validate,
};

use super::rig::{NOW_MS, reseal_batches};
use super::{Verdict, memory, parts};

const VERSION: i16 = 13;
const CODEC_AT: usize = 22;
/// The oldest timestamp that the default rules take at `NOW_MS`.
const OLDEST_MS: i64 = NOW_MS - i64::MAX;

const PACKS: u8 = 1;
const USES_OUR_CLOCK: u8 = 2;
const REQUIRES_KEYS: u8 = 4;
const KEEPS_LENGTH: u8 = 8;
const ANY_CODEC: u8 = 5;

pub fn seeds() -> Vec<Vec<u8>> {
    let mut builder = BatchBuilder::new(NOW_MS);
    builder.transactional(ProducerId(7), 2);
    builder.producer(ProducerStamp { id: ProducerId(7), epoch: 2, first_sequence: 40 });
    builder.push(Some(b"first"), Some(&b"value ".repeat(12)));
    builder.push(Some(b"second"), None);
    builder.push(Some(b""), Some(b""));
    let mut plain = builder.finish().unwrap().bytes().to_vec();
    // The builder writes no headers. The last record is its length and six bytes, and gets one.
    let last = plain.len() - 7;
    plain.splice(last + 6.., *b"\x02\x02h\x02v");
    plain[last] += 8;
    let plain = framed(plain, 0);

    let mut oldest = BatchBuilder::new(OLDEST_MS);
    oldest.push(None, None);
    let mut seeds = vec![parts::join(&[vec![0, ANY_CODEC, 0b1], oldest.finish().unwrap().bytes().to_vec()])];
    for codec in Codec::ALL {
        let rules = BatchRules { codec: Some(codec), ..BatchRules::default() };
        let ours = validate(plain.clone(), &rules, VERSION, NOW_MS).unwrap().bytes().to_vec();
        let mut unpacked = plain.to_vec();
        unpacked[CODEC_AT] |= codec as u8;
        seeds.extend([
            parts::join(&[vec![0, ANY_CODEC, 0b101], ours]),
            parts::join(&[vec![USES_OUR_CLOCK, (codec as u8 + 1) % 5, 0b010], packed(unpacked.clone())]),
            parts::join(&[vec![PACKS | REQUIRES_KEYS, ANY_CODEC, 0b110], unpacked]),
        ]);
    }
    seeds
}

pub fn check(input: &[u8]) -> Verdict {
    let ([flags, codec, kept], parts) = parts::with_options(input);
    let batch = framed(parts.concat(), flags);
    let rules = BatchRules {
        codec: Codec::ALL.get(usize::from(codec)).copied(),
        timestamp_type: match flags & USES_OUR_CLOCK {
            0 => TimestampType::CreateTime,
            _ => TimestampType::LogAppendTime,
        },
        keys_required: flags & REQUIRES_KEYS != 0,
        ..BatchRules::default()
    };
    // Expansion stops at 32 MiB, in a buffer that doubles, and may be followed by a copy and a compression.
    let is_plain =
        rules.codec.is_none_or(|codec| codec == Codec::None) && batch.get(CODEC_AT).is_none_or(|bits| bits & 7 == 0);
    let limit_bytes = if is_plain { (256 << 10) + 8 * batch.len() } else { 200 << 20 };
    let verdict = memory::within(limit_bytes, || validate(batch.clone(), &rules, VERSION, NOW_MS));
    if !verdict.as_ref().is_err_and(|refused| refused.refusal.code == ErrorCode::MessageTooLarge) {
        check_stored(&batch, &rules, kept);
    }
    check_accepted(&batch, &verdict.map_err(|refused| refused.refusal.message)?, &rules, kept);
    Ok(())
}

fn framed(mut batch: Vec<u8>, flags: u8) -> Bytes {
    if batch.len() >= BATCH_HEADER_BYTES {
        if flags & PACKS != 0 {
            batch = packed(batch);
        }
        if flags & KEEPS_LENGTH == 0 {
            let length = batch.len() as u32 - 12;
            batch[8..12].copy_from_slice(&length.to_be_bytes());
        }
    }
    reseal_batches(&mut batch);
    batch.into()
}

/// In the codec that the header names, as other clients frame it.
fn packed(mut batch: Vec<u8>) -> Vec<u8> {
    let records = batch.split_off(BATCH_HEADER_BYTES);
    let payload = match Codec::ALL.get(usize::from(batch[CODEC_AT] & 7)) {
        Some(Codec::Gzip) => {
            let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::none());
            encoder.write_all(&records).and_then(|()| encoder.finish()).unwrap()
        }
        Some(Codec::Snappy) => snap::raw::Encoder::new().compress_vec(&records).unwrap(),
        Some(Codec::Lz4) => {
            let mut encoder = FrameEncoder::new(Vec::new());
            encoder.write_all(&records).unwrap();
            encoder.finish().unwrap()
        }
        Some(Codec::Zstd) => zstd::bulk::compress(&records, 1).unwrap(),
        Some(Codec::None) | None => records,
    };
    [batch, payload].concat()
}

fn check_accepted(sent: &Bytes, valid: &ValidBatch, rules: &BatchRules, kept: u8) {
    let header = valid.header();
    assert_eq!(BatchHeader::parse(valid.bytes()).as_ref(), Some(header));
    assert!(header.size_bytes == valid.bytes().len() && header.size_bytes <= rules.max_bytes);

    let stored = Bytes::from([&valid.stamp(Offset(100), LeaderEpoch(5))[..], &valid.bytes()[16..]].concat());
    let records = check_stored(&stored, rules, kept).expect("an accepted batch can be read");
    assert!(records.iter().map(|record| record.offset.0).eq(100..100 + header.next_offset().0));
    assert_eq!(records.iter().map(|record| record.timestamp_ms).fold(-1, i64::max), header.max_timestamp_ms);
    assert!(!rules.keys_required || records.iter().all(|record| record.key.is_some()));
    // One that had to be renumbered cannot be read as it was sent.
    if let Ok(before) = read_records(sent.clone()) {
        let contents = |record: &Record| (record.key.clone(), record.value.clone());
        assert!(before.iter().map(contents).eq(records.iter().map(contents)));
    }

    // A later clock changes nothing, except that it leaves the oldest timestamp behind.
    let later_ms = NOW_MS + i64::from(records.iter().all(|record| record.timestamp_ms != OLDEST_MS));
    let again = validate(valid.bytes().clone(), &BatchRules::default(), VERSION, later_ms);
    if rules.timestamp_type == TimestampType::CreateTime {
        assert_eq!(again.unwrap().bytes(), valid.bytes());
    }
}

/// Every reader of stored batches must find the same records, in order and within the batch's offsets, or refuse.
fn check_stored(bytes: &Bytes, rules: &BatchRules, kept: u8) -> Option<Vec<Record>> {
    if let Some(batches) = StoredBatches::parse(bytes) {
        assert!(Offset(0) <= batches.base_offset() && batches.base_offset() < batches.next_offset());
        assert_eq!(batches.headers().map(|(header, _)| header.size_bytes).sum::<usize>(), bytes.len());
    }
    let batch = IntactBatch::check(bytes).ok()?;
    let (header, bytes) = (batch.header(), bytes.slice_ref(batch.bytes()));
    assert!(Marker::read(header, &bytes).is_none() || header.is_control());
    let (first, newest) = (find_timestamp(&bytes, i64::MIN, Offset(0)), find_newest(&bytes, Offset(0)));
    let mut visited = Vec::new();
    let visit = batch.visit(|record| visited.push(record.offset));
    let Ok(records) = read_records(bytes) else {
        assert_eq!(visit.unwrap_err().code, ErrorCode::CorruptMessage);
        return None;
    };
    assert!(visit.is_ok() && records.iter().map(|record| &record.offset).eq(&visited));
    assert_eq!(records.len() as i64, i64::from(header.record_count));
    assert!(visited.is_sorted_by(|one, next| one < next));
    assert!(visited.iter().all(|offset| (header.base_offset..header.next_offset()).contains(offset)));
    let found = |record: &Record| (record.offset, record.timestamp_ms);
    assert_eq!(first.unwrap(), records.first().map(found));
    assert_eq!(newest.unwrap(), records.iter().rev().max_by_key(|record| record.timestamp_ms).map(found));
    check_sifting(batch, &records, rules, kept);
    Some(records)
}

fn check_sifting(batch: IntactBatch<'_>, records: &[Record], rules: &BatchRules, kept: u8) {
    let stays = |offset: Offset| kept >> ((offset - batch.header().base_offset) % 8) & 1 == 1;
    let mut buffers = SiftBuffers::default();
    let left = match batch.sift(rules, &mut buffers, |record| stays(record.offset)).unwrap() {
        Sifted::Whole => batch.bytes().to_vec(),
        Sifted::Part(part) => part.bytes().to_vec(),
        Sifted::Nothing => batch.emptied(&mut SiftBuffers::default()).bytes().to_vec(),
    };
    let offsets = |header: &BatchHeader| header.base_offset..header.next_offset();
    assert_eq!(offsets(&BatchHeader::parse(&left).unwrap()), offsets(batch.header()));
    assert!(read_records(left.into()).unwrap().iter().eq(records.iter().filter(|record| stays(record.offset))));
}
