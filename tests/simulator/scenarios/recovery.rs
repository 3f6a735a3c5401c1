//! One store's start: where its logs end, how much it reads, and a new number of shards.

use crate::chance::Chance;
use crate::follower::{Follower, Route, Size};
use crate::seeds::for_each_seed;

#[test]
fn flushed_batches_that_the_journal_does_not_name_are_dropped() {
    for_each_seed("flushed_batches_that", 3, &["entries dropped by a start"], |seed| {
        let mut follower = Follower::on_the_direct_path(seed, 1);
        let segment = follower.disk.files(".log").remove(0);
        let (count, size_bytes) = (follower.logs[0].entry_count(), follower.disk.contents(&segment).len());
        follower.holds = |ticket, _| ticket.is_round();
        assert_eq!([Size::Large; 3].map(|size| follower.append(0, size)), [Route::Direct; 3]);
        follower.settle();
        follower.in_flight.clear();
        follower.cut_power();
        assert!(follower.disk.contents(&segment).len() > size_bytes + 20_000, "the batches are not in the segment");
        follower.start();
        assert_eq!(follower.logs[0].entry_count(), count);
        follower.crash();
        follower.finish()
    });
}

#[test]
fn start_reads_no_more_as_a_log_grows() {
    for_each_seed("start_reads_no_more", 2, &["direct entries read back"], |seed| {
        let mut follower = Follower::new(seed, 1, |limits| {
            (limits.journal_file_bytes, limits.journal_files, limits.direct_backlog_bytes) = (64 << 10, 2, 32 << 10);
        });
        for entry_count in [10, 40, 100] {
            (0..entry_count).for_each(|_| _ = follower.write(0, Size::Large));
            follower.crash();
            let (entries, files) = (follower.start(), follower.store.journal_files());
            // Twice the backlog holds no more large entries than that.
            assert!(entries <= 8 && files <= 4, "the start read {entries} direct entries and {files} journal files");
        }
        follower.crash();
        follower.finish()
    });
}

/// Each life's change is cut short one operation later than the last, until one has come through.
#[test]
fn change_of_the_shard_count_keeps_votes_and_uncommitted_entries_wherever_it_stops() {
    let expected =
        ["changes cut short", "direct entries read back", "names forgotten", "uncommitted entries recovered"];
    for_each_seed("change_of_the_shard_count", 2, &expected, |seed| {
        let mut follower = Follower::new(seed, 3, |limits| limits.journal_file_bytes = 64 << 10);
        for operations in 0.. {
            follower.work(30);
            follower.crash();
            let shard_count = follower.random.pick(&[2, 3]);
            follower.disk.fail_after(operations);
            let result = follower.arrange(shard_count);
            assert!(follower.disk.accounts_for(&result), "the change ended with {result:?}");
            let has_failed = follower.disk.has_failed();
            follower.disk.mend();
            follower.crash();
            if !has_failed {
                break;
            }
            follower.tally.count("changes cut short");
            follower.start();
        }
        follower.finish()
    });
}
