//! One store's journal and checkpoints: what is durable stays so, and when rounds are written.

use std::time::Duration;

use penstock::runtime::chunk::BLOCK_BYTES;
use penstock::runtime::disk::{BlockingDisk, DiskOp};
use penstock::storage::Limits;

use crate::chance::Chance;
use crate::follower::{Follower, Size, roomy};
use crate::seeds::for_each_seed;
use crate::tally::Tally;

const LIVES: usize = 25;

#[test]
fn durable_entries_survive_cuts_closes_and_crashes() {
    let expected = [
        "blocks torn",
        "bytes written directly",
        "crashes as blocks are reused",
        "direct entries cut",
        "direct entries read back",
        "entries dropped by a start",
        "last blocks journaled",
        "orderly closes",
        "power cuts during a direct write",
        "power cuts during a round",
        "references that carry shared blocks",
        "references to whole blocks",
        "segments closed on uncommitted direct entries",
    ];
    for_each_seed("durable_entries_survive_cuts", 30, &expected, |seed| live(Follower::new(seed, 1, |_| {})));
}

#[test]
fn entries_and_votes_outlive_their_journal_files() {
    let expected = [
        "checkpoints of an idle log",
        "journal files recycled",
        "last blocks journaled",
        "names forgotten",
        "uncommitted entries carried forward",
    ];
    let short_journal = |limits: &mut Limits| (limits.journal_file_bytes, limits.journal_files) = (32 << 10, 2);
    for_each_seed("entries_and_votes_outlive", 8, &expected, |seed| live(Follower::new(seed, 3, short_journal)));
}

fn live(mut follower: Follower) -> Tally {
    for life in 0..LIVES {
        if life > 0 {
            follower.start();
        }
        // A short life ends before its first checkpoint.
        let most_turns = follower.random.pick(&[40, 250]);
        let (turns, closing_turns) = (follower.random.usize(..most_turns), follower.random.pick(&[3, 8, 1000]));
        follower.work(turns);
        if follower.random.one_in(3) {
            follower.close(closing_turns);
        }
        follower.crash();
    }
    follower.finish()
}

#[test]
fn round_starts_as_soon_as_there_is_work_and_the_last_has_completed() {
    for_each_seed("round_starts_as_soon", 2, &[], |seed| {
        let mut follower = Follower::new(seed, 2, roomy);
        let rounds = |follower: &Follower| follower.in_flight.iter().filter(|(ticket, _)| ticket.is_round()).count();
        let durable = |follower: &Follower| follower.logs.iter().map(|log| log.durable_count()).collect::<Vec<_>>();
        follower.settle();
        for log in [0, 0, 1] {
            follower.append(log, Size::Small);
            follower.advance();
            assert_eq!(rounds(&follower), 1);
        }
        follower.holds = |ticket, _| !ticket.is_round();
        follower.turn();
        assert_eq!((durable(&follower), rounds(&follower)), (vec![1, 0], 1));
        follower.turn();
        assert_eq!((durable(&follower), rounds(&follower)), (vec![2, 1], 0), "one round serves every log");
        follower.crash();
        follower.finish()
    });
}

#[test]
fn empty_round_follows_the_last_on_going_idle_and_at_a_close() {
    for_each_seed("empty_round_follows", 2, &["orderly closes"], |seed| {
        let mut follower = Follower::new(seed, 1, roomy);
        follower.write(0, Size::Small);
        assert!(!follower.ends_in_an_empty_round());
        follower.wait(Duration::from_millis(200));
        assert!(follower.ends_in_an_empty_round());
        follower.write(0, Size::Small);
        follower.close(1000);
        assert!(follower.ends_in_an_empty_round());
        follower.crash();
        follower.finish()
    });
}

/// A recycled file is full of old payloads, and a client can send one that looks like a round in all but the salt.
#[test]
fn round_with_another_salt_is_neither_replayed_nor_taken_for_damage() {
    for_each_seed("round_with_another_salt", 2, &[], |seed| {
        let [(mut own, file, end, _), (_, other_file, _, forgery)] = [seed, !seed].map(|seed| {
            let mut follower = Follower::new(seed, 1, roomy);
            follower.write(0, Size::Small);
            let Some(DiskOp::Write { file, position, parts }) = follower.last_round.take() else { unreachable!() };
            (follower, file, position + parts.concat().len() as u64, parts)
        });
        assert_eq!(file.path(), other_file.path());
        own.crash();
        for position in [end, end + 2 * BLOCK_BYTES as u64] {
            own.disk.run(DiskOp::Write { file: file.clone(), position, parts: forgery.clone() }).unwrap();
        }
        own.finish()
    });
}
