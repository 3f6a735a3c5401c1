use super::super::record_checks::MAX_RECORD_ERRORS;
use super::*;

fn code_under(rules: &BatchRules, records: impl Into<Bytes>) -> ErrorCode {
    offer(records, rules).map_or_else(|refused| refused.refusal.code, |_| ErrorCode::None)
}

fn code_of(records: impl Into<Bytes>) -> ErrorCode {
    code_under(&BatchRules::default(), records)
}

fn patched(at: usize, bytes: &[u8]) -> Vec<u8> {
    let mut batch = Draft::good().bytes().to_vec();
    batch[at..at + bytes.len()].copy_from_slice(bytes);
    batch
}

#[test]
fn wrong_checksum_length_or_magic_is_corrupt() {
    assert_eq!(code_of(patched(70, b"!")), ErrorCode::CorruptMessage);
    assert_eq!(code_of(patched(16, &[3])), ErrorCode::CorruptMessage);
    assert_eq!(code_of(patched(8, &(-1i32).to_be_bytes())), ErrorCode::CorruptMessage);
    assert_eq!(code_of(patched(8, &20i32.to_be_bytes())[..32].to_vec()), ErrorCode::CorruptMessage);
}

#[test]
fn anything_but_one_whole_batch_of_format_2_is_invalid() {
    let good = Draft::good().bytes();
    for length in 0..good.len() {
        assert_eq!(code_of(good.slice(..length)), ErrorCode::InvalidRecord, "the first {length} bytes");
    }
    assert_eq!(code_of(good.repeat(2)), ErrorCode::InvalidRecord);
    assert_eq!(code_of(patched(16, &[1])), ErrorCode::InvalidRecord);
}

#[test]
fn header_that_a_producer_may_not_send_is_invalid() {
    let changes: [fn(&mut BatchHeader); 10] = [
        |header| header.base_offset = Offset(1),
        |header| header.last_offset_delta = 9,
        |header| header.last_offset_delta = i32::MAX,
        |header| (header.record_count, header.last_offset_delta) = (4, 3),
        |header| (header.record_count, header.last_offset_delta) = (2, 1),
        |header| (header.record_count, header.last_offset_delta) = (0, -1),
        |header| header.attributes.0 |= Attributes::CONTROL,
        |header| header.attributes.0 |= 7,
        |header| header.producer = Some(ProducerStamp { first_sequence: -1, ..STAMP }),
        |header| header.producer = Some(ProducerStamp { epoch: -1, ..STAMP }),
    ];
    for codec in Codec::ALL {
        for (index, change) in changes.iter().enumerate() {
            let draft = Draft::good().packed(codec).with(|draft| change(&mut draft.header));
            assert_eq!(code_of(draft.bytes()), ErrorCode::InvalidRecord, "change {index}, {codec:?}");
        }
    }
}

#[test]
fn malformed_record_is_invalid() {
    let (negative_count, null_name, too_few, left_over) = (b"\x01", b"\x02\x01\x01", b"\x04\x00\x01", b"\x00\x00");
    for headers in [&b""[..], negative_count, null_name, too_few, left_over, b"\x80\x80\x80\x80\x80\x00"] {
        let draft = Draft::of(&[RawRecord { headers, ..record(0) }]);
        assert_eq!(code_of(draft.bytes()), ErrorCode::InvalidRecord, "{headers:?}");
    }
    let cut = Draft::good().with(|draft| draft.payload.truncate(draft.payload.len() - 2));
    assert_eq!(code_of(cut.bytes()), ErrorCode::InvalidRecord);
}

#[test]
fn codec_bits_on_plain_records_are_invalid() {
    for codec in 1..=4 {
        let draft = Draft::good().with(|draft| draft.header.attributes = Attributes(codec));
        assert_eq!(code_of(draft.bytes()), ErrorCode::InvalidRecord, "codec {codec}");
    }
}

#[test]
fn transactional_batch_needs_a_producer() {
    let draft = Draft::good().with(|draft| draft.header.attributes.0 |= Attributes::TRANSACTIONAL);
    assert_eq!(code_of(draft.bytes()), ErrorCode::None);
    assert_eq!(code_of(draft.with(|draft| draft.header.producer = None).bytes()), ErrorCode::InvalidRecord);
}

#[test]
fn zstd_needs_version_7() {
    let at = |version| validate(Draft::good().packed(Codec::Zstd).bytes(), &BatchRules::default(), version, NOW_MS);
    assert_eq!(at(6).unwrap_err().refusal.code, ErrorCode::UnsupportedCompressionType);
    assert!(at(7).is_ok());
}

#[test]
fn size_limit_holds_as_sent_and_as_stored() {
    let draft = Draft::of(&[RawRecord { value: Some(&[0; 5000]), ..record(0) }]);
    let (plain, packed) = (draft.bytes(), draft.packed(Codec::Gzip).bytes());
    let rules = |max_bytes, codec| BatchRules { max_bytes, codec, ..Default::default() };
    assert_eq!(code_under(&rules(plain.len(), None), plain.clone()), ErrorCode::None);
    assert_eq!(code_under(&rules(plain.len() - 1, None), plain.clone()), ErrorCode::MessageTooLarge);
    assert_eq!(code_under(&rules(1000, Some(Codec::Gzip)), plain), ErrorCode::MessageTooLarge);
    assert_eq!(code_under(&rules(1000, None), packed.clone()), ErrorCode::None);
    assert_eq!(code_under(&rules(1000, Some(Codec::None)), packed), ErrorCode::MessageTooLarge);
}

#[test]
fn expansion_is_bounded_by_the_topics_size_limit() {
    let value = vec![0; 33 << 20];
    let large = Draft::of(&[RawRecord { value: Some(&value), ..record(0) }]).packed(Codec::Zstd);
    assert_eq!(code_of(large.bytes()), ErrorCode::MessageTooLarge);
    assert_eq!(code_under(&BatchRules { max_bytes: 2 << 20, ..Default::default() }, large.bytes()), ErrorCode::None);

    let sixteen_gigabytes = large.with(|draft| draft.payload = draft.payload.repeat(500)).bytes();
    assert!(sixteen_gigabytes.len() < BatchRules::default().max_bytes);
    assert_eq!(code_of(sixteen_gigabytes), ErrorCode::MessageTooLarge);
}

#[test]
fn keyless_records_on_a_compacted_topic_are_named_up_to_a_bound() {
    let rules = BatchRules { keys_required: true, ..Default::default() };
    let records = [record(0), RawRecord { key: None, ..record(1) }, RawRecord { key: Some(b""), ..record(2) }];
    let refused = offer(Draft::of(&records).bytes(), &rules).unwrap_err();
    assert_eq!(refused.refusal.code, ErrorCode::InvalidRecord);
    assert!(matches!(refused.record_errors[..], [(1, _)]));

    let many: Vec<_> = (0..1000).map(|index| RawRecord { key: None, ..record(index) }).collect();
    assert_eq!(offer(Draft::of(&many).bytes(), &rules).unwrap_err().record_errors.len(), MAX_RECORD_ERRORS);
}

#[test]
fn timestamps_must_be_absent_or_within_the_window() {
    let rules = BatchRules { timestamp_before_max_ms: 100, timestamp_after_max_ms: 50, ..Default::default() };
    assert_eq!(code_under(&rules, Draft::timed(&[-100, 50, -NOW_MS - 1]).bytes()), ErrorCode::None);
    let refused = offer(Draft::timed(&[-101, 0, 51]).bytes(), &rules).unwrap_err();
    assert_eq!(refused.refusal.code, ErrorCode::InvalidTimestamp);
    assert!(matches!(refused.record_errors[..], [(0, _), (2, _)]));
}

#[test]
fn bad_timestamp_outranks_a_missing_key() {
    let records = [RawRecord { key: None, ..record(0) }, RawRecord { timestamp_delta_ms: 1 << 40, ..record(1) }];
    let rules = BatchRules { keys_required: true, ..Default::default() };
    assert_eq!(code_under(&rules, Draft::of(&records).bytes()), ErrorCode::InvalidTimestamp);
}

#[test]
fn producer_may_not_claim_the_brokers_clock() {
    let attributes = Attributes::default().with(Codec::None, TimestampType::LogAppendTime);
    let claimed = Draft::good().with(|draft| draft.header.attributes = attributes).bytes();
    let rules = BatchRules { timestamp_type: TimestampType::LogAppendTime, ..Default::default() };
    assert_eq!(code_under(&rules, claimed.clone()), ErrorCode::InvalidTimestamp);
    assert_eq!(offer(claimed, &BatchRules::default()).unwrap().bytes(), &Draft::good().bytes());
}
