//! One store, driven as a follower's Raft group would drive it, with a conflict every few entries.
//!
//! A cluster seldom has a conflict, a direct write and a power cut within one round. Here they meet all the time.

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;
use penstock::runtime::clock::{Moment, Now};
use penstock::runtime::disk::{BlockingDisk, DiskOp};
use penstock::runtime::mesh::ShardId;
use penstock::storage::{
    DataFolder, Due, EntryBody, EntryId, FileNumber, Identity, Limits, LogName, Recovered, RecoveredLog, Sharding,
    Span, Store, Ticket, Vote,
};
use penstock::wire::{
    BatchBuilder, DirectoryId, LeaderEpoch, NodeId, PartitionIndex, RaftIndex, ReplicaId, Term, TopicId, ValidBatch,
};

use crate::chance::Chance;
use crate::disk::{Disk, ROOT, check_no_overlap};
use crate::node::Settings;
use crate::seeds::for_each_seed;
use crate::tally::Tally;

const REPLICA: ReplicaId = ReplicaId(7);
const LIVES: usize = 25;

#[test]
fn durable_entries_survive_cuts_closes_and_crashes() {
    let expected = ["entries cut", "direct entries read back", "blocks torn", "orderly closes"];
    for_each_seed("durable_entries_survive", 30, &expected, |seed| {
        let (mut random, tally) = (Rng::with_seed(seed), Tally::default());
        let (mut disk, mut promises) = (Disk::new(NodeId(1), random.fork(), tally.clone()), Promises::default());
        let unit_bytes = random.pick(&[1, 1, 2048, 4096]);
        for _ in 0..LIVES {
            Follower::start(&mut disk, &mut promises, random.fork(), &tally).live(unit_bytes);
        }
        Follower::start(&mut disk, &mut promises, random.fork(), &tally).finish();
        tally.require(&["bytes written directly"]);
        tally
    });
}

/// What outlasts a life.
#[derive(Default)]
struct Promises {
    /// The batches of every entry that there has been, by index and term.
    bytes: BTreeMap<(u64, u64), Vec<u8>>,
    /// The term of each entry of the log.
    terms: Vec<u64>,
    durable_count: usize,
    committed_count: usize,
    term: u64,
}

struct Unapplied {
    id: EntryId,
    span: Span,
    file: FileNumber,
    due: Due,
}

struct Follower<'a> {
    store: Store,
    applied: EntryId,
    unapplied: Vec<Unapplied>,
    in_flight: Vec<(Ticket, DiskOp)>,
    now: Now,
    disk: &'a mut Disk,
    promises: &'a mut Promises,
    random: Rng,
    tally: &'a Tally,
}

impl<'a> Follower<'a> {
    fn start(disk: &'a mut Disk, promises: &'a mut Promises, mut random: Rng, tally: &'a Tally) -> Self {
        let (limits, reads_before) = (limits(&mut random), disk.segment_read_count);
        let identity = Identity { node_id: NodeId(1), directory: DirectoryId(1), founding: None };
        let folder = DataFolder::open(disk, ROOT.into(), identity).unwrap();
        let folder = folder.arrange(disk, Sharding { shard_count: 1 }, random.u64(..), &limits).unwrap();
        let (store, mut logs) = Store::recover(disk, &folder, ShardId::FIRST, limits, Moment::default()).unwrap();
        tally.add("direct entries read back", disk.segment_read_count - reads_before);
        let (now, (applied, unapplied, in_flight)) =
            (Now { moment: Moment::default(), wall_ms: 0 }, Default::default());
        let mut follower = Self { store, applied, unapplied, in_flight, now, disk, promises, random, tally };
        match logs.pop() {
            Some(log) => follower.restore(log),
            None => follower.create(),
        }
        follower.begin_term();
        follower
    }

    fn create(&mut self) {
        assert_eq!(self.promises.durable_count, 0, "the log is lost");
        self.promises.terms.clear();
        let name = LogName { topic: "t".into(), topic_id: TopicId(9), partition: PartitionIndex(0), is_witness: false };
        self.store.create(REPLICA, name, &[]);
    }

    fn restore(&mut self, log: RecoveredLog) {
        self.applied = log.applied;
        let mut terms = self.promises.terms[..log.applied.index.0 as usize].to_vec();
        for step in log.steps {
            let (Recovered::Entry(id, _), Some(span)) = (step.what, step.span) else {
                panic!("no such step was stored")
            };
            assert!(self.bytes_of(span) == self.promises.bytes[&(id.index.0, id.term.0)], "{id:?} has changed");
            self.unapplied.push(Unapplied { id, span, file: step.file, due: Due::Round(self.store.durable_round()) });
            terms.push(id.term.0);
        }
        assert!(terms.starts_with(&self.promises.terms[..self.promises.durable_count]), "a durable entry is lost");
        (self.promises.durable_count, self.promises.terms) = (terms.len(), terms);
    }

    fn live(mut self, unit_bytes: usize) {
        // A short life ends before its first checkpoint.
        let most_turns = self.random.pick(&[40, 250]);
        for _ in 0..self.random.usize(..most_turns) {
            match self.random.u8(..24) {
                0 => self.conflict(unit_bytes),
                1..4 => self.append(unit_bytes),
                4..6 => self.commit(),
                _ => {}
            }
            self.turn();
        }
        if self.random.bool() {
            let turns = self.random.pick(&[3, 8, 1000]);
            self.close(turns);
        }
        self.in_flight.iter().for_each(|(_, op)| self.disk.abandon(op));
        if !self.random.one_in(4) {
            self.disk.cut_power();
        }
        self.tally.add("bytes written directly", self.store.bytes_by_path().direct);
    }

    fn finish(mut self) {
        self.unapplied.drain(..).for_each(|entry| {
            self.store.commit(REPLICA, entry.span);
            self.applied = entry.id;
        });
        self.close(10_000);
        assert!(self.store.is_closed(), "the close has stalled");
        let filed = self.disk.files(".log").iter().map(|path| self.disk.contents(path)).collect::<Vec<_>>().concat();
        let entries = (1..).zip(&self.promises.terms).map(|(index, term)| &self.promises.bytes[&(index, *term)][..]);
        assert!(filed == entries.collect::<Vec<_>>().concat(), "the segments differ from the entries");
    }

    fn close(&mut self, turns: usize) {
        assert!((0..10_000).any(|_| !self.store.has_waiting_entries() || !self.turn()), "entries wait for ever");
        self.store.close();
        self.tally.add("orderly closes", (0..turns).any(|_| !self.turn()).into());
    }

    fn begin_term(&mut self) {
        self.promises.term += 1;
        self.store.journal_vote(REPLICA, Vote { term: Term(self.promises.term), voted_for: None });
    }

    fn append(&mut self, unit_bytes: usize) {
        let batch = batch(unit_bytes, &mut self.random);
        let span = self.store.append(REPLICA, &batch, LeaderEpoch(0), u64::MAX, self.now);
        let term = self.promises.term;
        self.promises.terms.push(term);
        let id = EntryId { index: RaftIndex(self.promises.terms.len() as u64), term: Term(term) };
        self.promises.bytes.insert((id.index.0, term), self.bytes_of(span));
        let file = self.store.write_entry(REPLICA, id, span, self.now);
        self.unapplied.push(Unapplied { id, span, file, due: self.store.due(REPLICA) });
    }

    fn conflict(&mut self, unit_bytes: usize) {
        let count = self.random.usize(self.promises.committed_count..=self.promises.terms.len());
        self.tally.add("entries cut", (self.promises.terms.len() - count) as u64);
        self.begin_term();
        self.promises.terms.truncate(count);
        self.promises.durable_count = self.promises.durable_count.min(count);
        self.unapplied.truncate(count - self.applied.index.0 as usize);
        self.store.truncate(REPLICA, self.unapplied.last().map(|entry| entry.span));
        self.append(unit_bytes);
        assert!(self.store.due(REPLICA).round().is_some(), "the entry that cancels others waits for a direct write");
        (0..self.random.usize(..=2)).for_each(|_| self.append(unit_bytes));
    }

    fn commit(&mut self) {
        let count = self.random.usize(..=self.promises.durable_count - self.applied.index.0 as usize);
        for entry in self.unapplied.drain(..count) {
            self.store.commit(REPLICA, entry.span);
            self.applied = entry.id;
        }
        self.promises.committed_count = self.promises.committed_count.max(self.applied.index.0 as usize);
    }

    /// Completes one operation, and starts those that are due. Returns false once the store is closed.
    fn turn(&mut self) -> bool {
        self.now.moment = self.now.moment + Duration::from_millis(1);
        if !self.in_flight.is_empty() {
            let (ticket, op) = self.in_flight.swap_remove(self.random.usize(..self.in_flight.len()));
            self.store.handle_result(ticket, self.disk.run(op), self.now.moment).unwrap();
        }
        while let Some(released) = self.store.poll_released() {
            self.unapplied.iter_mut().for_each(|entry| released.settle(&mut entry.due));
        }
        let is_durable =
            |entry: &&Unapplied| entry.due.round().is_some_and(|round| round <= self.store.durable_round());
        self.promises.durable_count =
            self.applied.index.0 as usize + self.unapplied.iter().take_while(is_durable).count();
        while self.store.poll_checkpoint(self.now.moment).is_some() {
            self.checkpoint();
        }
        self.store.advance_journal(self.now.moment);
        while let Some((ticket, op)) = self.store.poll_op() {
            check_no_overlap(&op, self.in_flight.iter().map(|(_, op)| op));
            self.in_flight.push((ticket, op));
        }
        !self.store.is_closed()
    }

    fn checkpoint(&mut self) {
        let is_overdue = self.unapplied.first().is_some_and(|oldest| self.store.is_overdue(oldest.file));
        if self.store.frees_uncommitted_blocks(REPLICA) || is_overdue {
            for entry in &mut self.unapplied {
                entry.file = self.store.journal_entry(REPLICA, entry.id, 0, EntryBody::Batches(entry.span));
            }
        }
        self.store.checkpoint(REPLICA, self.applied, Vec::new(), self.unapplied.first().map(|oldest| oldest.file));
    }

    fn bytes_of(&self, span: Span) -> Vec<u8> {
        self.store.share(REPLICA, span).expect("what is not committed is in memory").collect::<Vec<_>>().concat()
    }
}

fn limits(random: &mut Rng) -> Limits {
    let mut settings = Settings::random(random);
    settings.suit_bulk();
    settings.limits
}

/// Its size is a multiple of `unit_bytes`, so that with a large unit entries often end exactly on a block.
fn batch(unit_bytes: usize, random: &mut Rng) -> ValidBatch {
    let value_bytes = if random.one_in(4) { random.usize(200..3000) } else { random.usize(8500..20_000) };
    let mut build = |value_bytes| {
        let mut builder = BatchBuilder::new(0);
        builder.push(None, Some(random.noise(value_bytes)));
        builder.finish().expect("it has a record")
    };
    let size_bytes = build(value_bytes).bytes().len();
    build(value_bytes + size_bytes.next_multiple_of(unit_bytes) - size_bytes)
}
