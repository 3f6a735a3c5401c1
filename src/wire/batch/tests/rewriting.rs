use super::*;

#[test]
fn good_batch_is_passed_on_without_a_copy() {
    for codec in Codec::ALL {
        for target in [None, Some(codec)] {
            let sent = Draft::good().packed(codec).bytes();
            let batch = offer(sent.clone(), &BatchRules { codec: target, ..Default::default() }).unwrap();
            assert!(std::ptr::eq(&batch.bytes()[..], &sent[..]), "{codec:?}");
            assert_eq!(batch.header().producer, Some(STAMP));
            assert_eq!(batch.log_append_time_ms(), None);
        }
    }
}

#[test]
fn fragment_behind_the_batch_is_dropped() {
    let good = Draft::good().bytes();
    assert_eq!(offer([&good[..], &good[..30]].concat(), &BatchRules::default()).unwrap().bytes(), &good);
}

#[test]
fn topic_codec_replaces_the_producers() {
    for (sent, target) in Codec::ALL.into_iter().flat_map(|sent| Codec::ALL.map(|target| (sent, target))) {
        let rules = BatchRules { codec: Some(target), ..Default::default() };
        let batch = offer(Draft::good().packed(sent).bytes(), &rules).unwrap();
        assert_eq!(batch.bytes(), &Draft::good().packed(target).bytes(), "{sent:?} to {target:?}");
        assert_eq!(Some(*batch.header()), BatchHeader::parse(batch.bytes()));
    }
}

#[test]
fn wrong_greatest_timestamp_is_corrected() {
    for codec in Codec::ALL {
        for claimed_ms in [-1, NOW_MS + 20, i64::MAX] {
            let good = Draft::good().packed(codec);
            let sent = good.clone().with(|draft| draft.header.max_timestamp_ms = claimed_ms);
            let batch = offer(sent.bytes(), &BatchRules::default()).unwrap();
            assert_eq!(batch.header().max_timestamp_ms, NOW_MS + 30);
            assert_eq!(batch.bytes(), &good.bytes());
        }
    }
}

#[test]
fn wrong_offset_deltas_are_renumbered() {
    for codec in Codec::ALL {
        let sent = Draft::of(&[record(0), record(7000), record(-2)]).packed(codec);
        let batch = offer(sent.bytes(), &BatchRules::default()).unwrap();
        assert_eq!(batch.bytes(), &Draft::timed(&[0, 0, 0]).packed(codec).bytes());
    }
}

#[test]
fn log_append_time_replaces_every_timestamp() {
    let rules = BatchRules { timestamp_type: TimestampType::LogAppendTime, ..Default::default() };
    for codec in Codec::ALL {
        let batch = offer(Draft::timed(&[-5, 1 << 40]).packed(codec).bytes(), &rules).unwrap();
        assert_eq!(batch.log_append_time_ms(), Some(NOW_MS));
        let records = read_records(stored(&batch, 0)).unwrap();
        assert_eq!(records.iter().map(|record| record.timestamp_ms).collect::<Vec<_>>(), [NOW_MS; 2]);
        assert_eq!(find_timestamp(&stored(&batch, 9), NOW_MS - 1, Offset(0)), Ok(Some((Offset(9), NOW_MS))));
    }
}
