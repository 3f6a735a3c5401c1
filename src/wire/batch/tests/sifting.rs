use super::*;

fn sifted(batch: &[u8], keep: impl Fn(i64) -> bool) -> Option<Bytes> {
    let (batch, mut buffers) = (IntactBatch::check(batch).unwrap(), SiftBuffers::default());
    match batch.sift(&BatchRules::default(), &mut buffers, |record| keep(record.offset.0)).unwrap() {
        Sifted::Whole => Some(Bytes::copy_from_slice(batch.bytes())),
        Sifted::Part(part) => Some(Bytes::copy_from_slice(part.bytes())),
        Sifted::Nothing => None,
    }
}

#[test]
fn any_choice_of_records_stays_unchanged_in_its_codec_and_its_range_of_offsets() {
    for (codec, choice) in Codec::ALL.into_iter().flat_map(|codec| (0..16).map(move |choice| (codec, choice))) {
        let (whole, keep) = (Draft::timed(&[10, 40, -5, 20]).packed(codec).bytes(), |at: i64| choice >> at & 1 == 1);
        let mut expected = read_records(whole.clone()).unwrap();
        expected.retain(|record| keep(record.offset.0));
        let Some(part) = sifted(&whole, keep) else {
            assert_eq!(expected, []);
            continue;
        };
        let header = BatchHeader::parse(&part).unwrap();
        assert_eq!((header.base_offset, header.next_offset(), header.producer), (Offset(0), Offset(4), Some(STAMP)));
        assert_eq!(header.attributes.codec(), Some(codec));
        assert_eq!(Some(header.max_timestamp_ms), expected.iter().map(|record| record.timestamp_ms).max());
        assert_eq!(read_records(part).unwrap(), expected);
    }
}

#[test]
fn record_keeps_its_headers() {
    let part = sifted(&Draft::good().bytes(), |offset| offset == 1).unwrap();
    assert_eq!(RawRecord::take(&mut &part[BATCH_HEADER_BYTES..]).unwrap().headers, HEADERS);
}

#[test]
fn log_append_time_stays_the_time_of_every_record() {
    let stamped = Attributes::default().with(Codec::None, TimestampType::LogAppendTime);
    let whole = Draft::good().with(|draft| draft.header.attributes = stamped).bytes();
    assert_eq!(read_records(sifted(&whole, |offset| offset == 0).unwrap()).unwrap()[0].timestamp_ms, NOW_MS + 30);
}

#[test]
fn emptied_batch_keeps_its_offsets_and_belongs_to_no_transaction() {
    let draft = Draft::good().with(|draft| draft.header.attributes = Attributes(Attributes::TRANSACTIONAL));
    let (whole, mut buffers) = (draft.packed(Codec::Zstd).bytes(), SiftBuffers::default());
    let empty = IntactBatch::check(&whole).unwrap().emptied(&mut buffers);
    let header = *IntactBatch::check(empty.bytes()).unwrap().header();
    assert_eq!((header.next_offset(), header.producer, header.is_transactional()), (Offset(3), None, false));
    assert_eq!(read_records(Bytes::copy_from_slice(empty.bytes())).unwrap(), []);
}

#[test]
fn batch_with_other_records_than_it_declares_is_refused() {
    for record_count in [2, 4] {
        let bytes = Draft::good().with(|draft| draft.header.record_count = record_count).bytes();
        let refusal = IntactBatch::check(&bytes).and_then(|batch| batch.visit(|_| {})).unwrap_err();
        assert_eq!(refusal.code, ErrorCode::CorruptMessage);
    }
}
