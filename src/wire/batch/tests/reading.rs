use super::*;

fn stored_good(codec: Codec, base_offset: i64) -> Bytes {
    stored(&offer(Draft::good().packed(codec).bytes(), &BatchRules::default()).unwrap(), base_offset)
}

#[test]
fn header_is_read_from_the_front_of_a_stamped_batch() {
    let batch = stored_good(Codec::None, 100);
    let header = BatchHeader::parse(&batch[..BATCH_HEADER_BYTES]).unwrap();
    assert_eq!((header.base_offset, header.next_offset()), (Offset(100), Offset(103)));
    assert_eq!((header.size_bytes, header.leader_epoch), (batch.len(), Some(LeaderEpoch(5))));
}

#[test]
fn bytes_that_cannot_be_a_header_give_none() {
    let good = Draft::good().bytes();
    assert_eq!(BatchHeader::parse(&good[..BATCH_HEADER_BYTES - 1]), None);
    assert_eq!(BatchHeader::parse(&[0; 4096]), None);
    let (negative_length, short_length, old_magic, negative_delta) = ((8, 0x80), (11, 48), (16, 1), (23, 0x80));
    let (negative_offset, vast_offset) = ((0, 0x80), (0, 0x40));
    for (at, byte) in [negative_length, short_length, old_magic, negative_delta, negative_offset, vast_offset] {
        let mut batch = good.to_vec();
        batch[at] = byte;
        assert_eq!(BatchHeader::parse(&batch), None, "byte {at}");
    }
}

#[test]
fn batches_of_every_codec_are_read_back_to_back() {
    let log = Codec::ALL.map(|codec| stored_good(codec, 3 * codec as i64)).concat();
    let expected = (0..15).map(|offset| Record {
        offset: Offset(offset),
        timestamp_ms: NOW_MS + [10, 30, 20][offset as usize % 3],
        key: Some("key".into()),
        value: Some("value".into()),
        headers: Headers(HEADERS.into()),
    });
    assert_eq!(read_records(log.into()), Ok(expected.collect()));
    let headers = [Header { name: "h".into(), value: Some("v".into()) }, Header { name: "n".into(), value: None }];
    assert!(Headers(HEADERS.into()).iter().eq(headers));
}

#[test]
fn damaged_or_cut_batch_is_reported_with_its_offset() {
    let batch = stored_good(Codec::None, 42);
    let mut flipped = batch.to_vec();
    flipped[70] ^= 1;
    for damaged in [flipped.into(), batch.slice(..batch.len() - 1)] {
        for refusal in [find_timestamp(&damaged, 0, Offset(0)).unwrap_err(), read_records(damaged).unwrap_err()] {
            assert_eq!(refusal.code, ErrorCode::CorruptMessage);
            assert!(refusal.message.contains("offset 42"), "{refusal}");
        }
    }
}

#[test]
fn stored_batch_whose_records_do_not_fit_its_offsets_is_damaged() {
    let numbered = |deltas: [i32; 2]| Draft::of(&deltas.map(record));
    let negative_count = Draft::of(&[]).with(|it| (it.header.last_offset_delta, it.header.record_count) = (0, -1));
    for draft in [numbered([0, 0]), numbered([1, 0]), numbered([-1, 0]), numbered([0, 2]), negative_count] {
        let batch = draft.bytes();
        let visited = IntactBatch::check(&batch).and_then(|batch| batch.visit(|_| {}));
        let refusals = [visited.err(), find_newest(&batch, Offset(0)).err(), read_records(batch).err()];
        assert_eq!(refusals.map(|refusal| refusal.map(|refusal| refusal.code)), [Some(ErrorCode::CorruptMessage); 3]);
    }
}

#[test]
fn lookup_by_time_gives_the_lowest_offset_at_or_after_it() {
    for codec in Codec::ALL {
        let find = |delta_ms| find_timestamp(&stored_good(codec, 100), NOW_MS + delta_ms, Offset(0)).unwrap();
        assert_eq!(find(10), Some((Offset(100), NOW_MS + 10)));
        assert_eq!(find(20), Some((Offset(101), NOW_MS + 30)));
        assert_eq!(find(31), None);
    }
}

#[test]
fn builder_without_records_gives_no_batch() {
    assert!(BatchBuilder::new(NOW_MS).finish().is_none());
}
