use kacrab_protocol::record::RecordBatch;
use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use super::*;
use crate::wire::crc32c;

fn field() -> impl Strategy<Value = Option<Vec<u8>>> {
    option::of(prop_oneof![vec(any::<u8>(), 0..2), vec(any::<u8>(), 0..200)])
}

fn damage(bytes: &mut [u8], edits: &[(Index, u8)]) {
    edits.iter().for_each(|(at, byte)| *at.get_mut(bytes) = *byte);
}

/// Whatever is accepted must be readable, and as its header describes it.
fn exercise(bytes: Bytes, rules: &BatchRules) {
    let codes = [read_records(bytes.clone()).err(), find_timestamp(&bytes, 0, Offset(0)).err()];
    assert!(codes.into_iter().flatten().all(|refusal| refusal.code == ErrorCode::CorruptMessage));
    let Ok(batch) = offer(bytes, rules) else { return };
    let (header, records) = (batch.header(), read_records(stored(&batch, 0)).unwrap());
    assert_eq!(BatchHeader::parse(batch.bytes()).as_ref(), Some(header));
    assert!(records.iter().map(|record| record.offset.0).eq(0..header.next_offset().0));
    assert_eq!(records.iter().map(|record| record.timestamp_ms).fold(-1, i64::max), header.max_timestamp_ms);
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn record_reads_back_as_written(
        timestamp_delta_ms in any::<i64>(),
        offset_delta in any::<i32>(),
        shift in 0..32,
        (key, value) in (field(), field()),
    ) {
        let record = RawRecord {
            timestamp_delta_ms: timestamp_delta_ms >> (2 * shift),
            offset_delta: offset_delta >> shift,
            key: key.as_deref(),
            value: value.as_deref(),
            headers: HEADERS,
        };
        let mut bytes = Vec::new();
        record.write(&mut bytes);
        let mut rest = &bytes[..];
        prop_assert_eq!(RawRecord::take(&mut rest), Some(record));
        prop_assert!(rest.is_empty());
    }

    #[test]
    fn built_batch_is_valid_and_another_decoder_agrees(pairs in vec((field(), field()), 1..5)) {
        let mut builder = BatchBuilder::new(NOW_MS);
        builder.producer(STAMP);
        pairs.iter().for_each(|(key, value)| builder.push(key.as_deref(), value.as_deref()));
        let built = builder.finish().unwrap();
        let checked = offer(built.bytes().clone(), &BatchRules::default()).unwrap();
        prop_assert_eq!((checked.header(), checked.bytes()), (built.header(), built.bytes()));

        let pairs: Vec<_> = pairs.into_iter().map(|(key, value)| (key.map(Bytes::from), value.map(Bytes::from))).collect();
        let ours = read_records(stored(&built, 8)).unwrap();
        prop_assert!(ours.into_iter().map(|record| (record.key, record.value)).eq(pairs.clone()));
        let theirs = RecordBatch::decode(&mut stored(&built, 8)).unwrap();
        prop_assert_eq!((theirs.base_offset, theirs.partition_leader_epoch, theirs.max_timestamp), (8, 5, NOW_MS));
        prop_assert_eq!((theirs.producer_id, theirs.producer_epoch, theirs.base_sequence), (7, 2, 40));
        prop_assert!(theirs.records.into_iter().map(|record| (record.key, record.value)).eq(pairs));
    }

    #[test]
    fn damage_under_a_good_checksum_is_refused_or_harmless(
        codec in select(&Codec::ALL[..]),
        target in option::of(select(&Codec::ALL[..])),
        inside in vec(any::<(Index, u8)>(), 0..3),
        outside in vec(any::<(Index, u8)>(), 0..3),
    ) {
        let draft = Draft::good().with(|draft| damage(&mut draft.payload, &inside)).packed(codec);
        let mut batch = draft.bytes().to_vec();
        damage(&mut batch, &outside);
        let checksum = crc32c(&batch[21..]);
        batch[17..21].copy_from_slice(&checksum.to_be_bytes());
        exercise(batch.into(), &BatchRules { codec: target, ..Default::default() });
    }

    #[test]
    fn noise_is_refused_or_harmless(noise in vec(any::<u8>(), 0..100), codec in 0..8u16) {
        exercise(noise.clone().into(), &BatchRules::default());
        let draft = Draft::good().with(|draft| (draft.payload, draft.header.attributes) = (noise, Attributes(codec)));
        exercise(draft.bytes(), &BatchRules::default());
    }
}
