//! One store's direct path, set up step by step: which entries take it, and what may and may not wait for it.

use std::time::Duration;

use penstock::runtime::disk::DiskOp;
use penstock::storage::Command;

use crate::follower::Route::{Direct, Journal};
use crate::follower::Size::{Large, Small};
use crate::follower::{Follower, roomy};
use crate::seeds::for_each_seed;

const MOST_DIRECT_WRITES: usize = 4;

#[test]
fn entry_goes_direct_only_if_it_is_large_and_its_segment_is_ready() {
    for_each_seed("entry_goes_direct_only_if", 3, &[], |seed| {
        let mut follower = Follower::new(seed, 1, roomy);
        // The second finds something committed, and so asks for the checkpoint that lists the segment.
        let routes = [Large, Large, Large, Small, Large].map(|size| follower.write(0, size));
        assert_eq!(routes, [Journal, Journal, Direct, Journal, Direct]);

        let replica = follower.logs[0].replica;
        let second_segment = follower.store.log(replica).end_offset();
        assert_eq!(follower.append_within(0, Large, 1), Journal);
        follower.commit_all();
        assert_eq!(follower.write(0, Large), Direct);

        follower.holds = |_, op| matches!(op, DiskOp::RemoveFile(_));
        follower.store.apply(replica, Command::MoveStart(second_segment));
        follower.settle();
        assert_eq!(follower.write(0, Large), Journal);
        follower.holds = |_, _| false;
        follower.settle();
        assert_eq!(follower.write(0, Large), Direct);
        follower.tally
    });
}

#[test]
fn large_entries_go_direct_only_while_they_outrun_the_journals_share() {
    for_each_seed("large_entries_go_direct_only", 2, &[], |seed| {
        let mut follower = Follower::new(seed, 1, |limits| {
            roomy(limits);
            limits.journaled_bulk_bytes_per_ms = 200;
        });
        let trickle = |follower: &mut Follower| {
            for _ in 0..5 {
                follower.wait(Duration::from_millis(200));
                assert_eq!(follower.write(0, Large), Journal);
            }
        };
        trickle(&mut follower);
        assert!((0..20).any(|_| follower.write(0, Large) == Direct));
        trickle(&mut follower);
        follower.crash();
        follower.finish()
    });
}

#[test]
fn rounds_go_on_while_direct_writes_hang() {
    for_each_seed("rounds_go_on_while", 3, &["power cuts during a direct write"], |seed| {
        let bystander = MOST_DIRECT_WRITES + 2;
        let mut follower = Follower::on_the_direct_path(seed, bystander + 1);
        follower.holds = |ticket, _| ticket.is_direct();
        for log in 0..bystander {
            assert_eq!([Large, Small].map(|size| follower.append(log, size)), [Direct; 2]);
        }
        follower.append(bystander, Small);
        follower.settle();
        assert_eq!(follower.in_flight.len(), MOST_DIRECT_WRITES);
        for (number, log) in follower.logs.iter().enumerate() {
            assert_eq!(log.entry_count() - log.durable_count(), if number == bystander { 0 } else { 2 });
        }
        follower.cut_power();
        follower.finish()
    });
}

#[test]
fn record_that_cannot_wait_sends_waiting_entries_through_the_journal() {
    let records: [fn(&mut Follower); 4] = [
        |follower| follower.logs[0].begin_term(&mut follower.store),
        |follower| follower.logs[0].append_command(&mut follower.store),
        |follower| _ = follower.append_within(0, Large, 1),
        |follower| {
            follower.logs[0].cut(1, &mut follower.store);
            follower.append(0, Large);
        },
    ];
    for_each_seed("record_that_cannot_wait", 8, &["direct entries cut"], |seed| {
        let mut follower = Follower::on_the_direct_path(seed, 1);
        follower.holds = |ticket, _| ticket.is_direct();
        assert_eq!([Large; 2].map(|size| follower.append(0, size)), [Direct; 2]);
        follower.settle();
        records[seed as usize % records.len()](&mut follower);
        follower.settle();
        let count = follower.logs[0].entry_count();
        follower.cut_power();
        follower.start();
        assert_eq!(follower.logs[0].entry_count(), count, "entries were overtaken");
        follower.crash();
        follower.finish()
    });
}
