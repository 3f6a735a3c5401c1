//! One store, driven as a follower's Raft groups would drive it, and held to all that it has called durable.
//!
//! It may use `node`'s settings and `disk`. A cluster seldom has a conflict, a direct write and a power cut within one
//! round. Here they can meet all the time, or be set up one operation at a time.

mod log;
mod rounds;

use std::path::Path;
use std::time::Duration;

use fastrand::Rng;
use penstock::runtime::clock::Now;
use penstock::runtime::disk::{BlockingDisk, DiskOp};
use penstock::runtime::mesh::ShardId;
use penstock::storage::{DataFolder, Identity, Limits, RecoveredLog, Sharding, StorageError, Store, Ticket};
use penstock::wire::{BatchBuilder, DirectoryId, NodeId, ValidBatch};

use self::log::Log;
pub use self::log::Route;
use self::rounds::{count_records, is_empty_round};
use crate::chance::Chance;
use crate::disk::{Disk, ROOT, check_no_overlap};
use crate::node::Settings;
use crate::tally::Tally;

const MAX_TURNS: usize = 10_000;

#[derive(Clone, Copy)]
pub enum Size {
    Small,
    /// It has whole blocks of its own, wherever it starts.
    Large,
}

pub struct Follower {
    pub disk: Disk,
    pub store: Store,
    pub logs: Vec<Log>,
    pub in_flight: Vec<(Ticket, DiskOp)>,
    /// The operations for which it is true stay in flight, until the next crash at the latest.
    pub holds: fn(&Ticket, &DiskOp) -> bool,
    pub last_round: Option<DiskOp>,
    pub random: Rng,
    pub tally: Tally,
    /// Applied to the random limits of each start.
    tune: fn(&mut Limits),
    /// Every batch's size is a multiple of it, so that with a large unit entries often end exactly on a block.
    unit_bytes: usize,
    now: Now,
}

impl Follower {
    pub fn new(seed: u64, log_count: usize, tune: fn(&mut Limits)) -> Self {
        let (mut random, tally) = (Rng::with_seed(seed), Tally::default());
        let mut disk = Disk::new(NodeId(1), random.fork(), tally.clone());
        let (store, recovered) = recover(&mut disk, tune, &mut random);
        let mut follower = Self {
            disk,
            store,
            logs: (0..log_count).map(|number| Log::new(number, tally.clone())).collect(),
            in_flight: Vec::new(),
            holds: |_, _| false,
            last_round: None,
            unit_bytes: random.pick(&[1, 1, 2048, 4096]),
            random,
            tally,
            tune,
            now: Now::default(),
        };
        follower.restore(recovered);
        follower
    }

    /// Its logs have all taken the direct path, and nothing but a scenario makes them roll or checkpoint.
    pub fn on_the_direct_path(seed: u64, log_count: usize) -> Self {
        let mut follower = Self::new(seed, log_count, roomy);
        for log in 0..log_count {
            assert!((0..3).any(|_| follower.write(log, Size::Large) == Route::Direct), "no entry goes direct");
        }
        follower
    }

    /// After a crash. Returns how many direct entries were read back.
    pub fn start(&mut self) -> u64 {
        let reads_before = self.disk.segment_read_count;
        let (store, recovered) = recover(&mut self.disk, self.tune, &mut self.random);
        (self.store, self.now) = (store, Now::default());
        self.restore(recovered);
        let read_count = self.disk.segment_read_count - reads_before;
        self.tally.add("direct entries read back", read_count);
        read_count
    }

    fn restore(&mut self, mut recovered: Vec<RecoveredLog>) {
        for log in &mut self.logs {
            let own = recovered.iter().position(|it| it.replica == log.replica);
            log.restore(own.map(|own| recovered.swap_remove(own)), &mut self.store);
            log.begin_term(&mut self.store);
        }
    }

    /// As much of a start as lays the journals out.
    pub fn arrange(&mut self, shard_count: u16) -> Result<(), StorageError> {
        arrange(&mut self.disk, shard_count, self.store.limits(), &mut self.random).map(drop)
    }

    pub fn kill(&mut self) {
        self.in_flight.drain(..).for_each(|(_, op)| self.disk.abandon(&op));
        self.holds = |_, _| false;
        self.tally.add("bytes written directly", self.store.bytes_by_path().direct);
    }

    pub fn cut_power(&mut self) {
        let has_any = |is_it: fn(&Ticket) -> bool| u64::from(self.in_flight.iter().any(|(ticket, _)| is_it(ticket)));
        self.tally.add("power cuts during a round", has_any(Ticket::is_round));
        self.tally.add("power cuts during a direct write", has_any(Ticket::is_direct));
        self.kill();
        self.disk.cut_power();
    }

    pub fn crash(&mut self) {
        if self.random.one_in(4) { self.kill() } else { self.cut_power() }
    }

    /// Appends, commands, conflicts and commits at random. The last of several logs stays idle. It may stop early, just
    /// as flushed blocks of a segment are changed.
    pub fn work(&mut self, turns: usize) {
        for _ in 0..turns {
            let log = self.random.usize(..(self.logs.len() - 1).max(1));
            match self.random.u8(..48) {
                0..2 => self.conflict(log),
                2..8 => self.append_any(log),
                8..12 => {
                    let count = self.random.usize(..=self.logs[log].committable_count());
                    self.logs[log].commit(count, &mut self.store);
                }
                12 => self.logs[log].append_command(&mut self.store),
                _ => {}
            }
            self.turn();
            if std::mem::take(&mut self.disk.has_reused_blocks) && self.random.one_in(3) {
                return self.tally.count("crashes as blocks are reused");
            }
        }
    }

    pub fn append(&mut self, log: usize, size: Size) -> Route {
        self.append_within(log, size, u64::MAX)
    }

    /// It begins a new segment if the last would grow past `segment_bytes`.
    pub fn append_within(&mut self, log: usize, size: Size, segment_bytes: u64) -> Route {
        let batch = batch(size, self.unit_bytes, &mut self.random);
        self.logs[log].append(&batch, segment_bytes, &mut self.store, self.now)
    }

    fn append_any(&mut self, log: usize) {
        let size = if self.random.one_in(4) { Size::Small } else { Size::Large };
        self.append(log, size);
    }

    /// Appends an entry, and commits it once it is durable.
    pub fn write(&mut self, log: usize, size: Size) -> Route {
        let route = self.append(log, size);
        self.commit_all();
        route
    }

    pub fn commit_all(&mut self) {
        self.settle();
        self.logs.iter_mut().for_each(|log| log.commit(log.committable_count(), &mut self.store));
        self.settle();
    }

    fn conflict(&mut self, log: usize) {
        let count = self.random.usize(..=self.logs[log].uncommitted_count());
        self.logs[log].cut(count, &mut self.store);
        self.append_any(log);
        (0..self.random.usize(..=2)).for_each(|_| self.append_any(log));
    }

    /// Until nothing is in flight but what is held.
    pub fn settle(&mut self) {
        assert!((0..MAX_TURNS).any(|_| !self.turn()), "the store's work goes on for ever");
    }

    pub fn wait(&mut self, duration: Duration) {
        self.now.moment = self.now.moment + duration;
        self.settle();
    }

    /// Gives it this many turns for that.
    pub fn close(&mut self, turns: usize) {
        let has_released = (0..MAX_TURNS).any(|_| {
            self.turn();
            !self.store.has_waiting_entries()
        });
        assert!(has_released, "entries wait for ever");
        self.store.close();
        let is_closed = (0..turns).any(|_| !self.turn() && self.store.is_closed());
        self.tally.add("orderly closes", is_closed.into());
    }

    /// After a crash. Once all is committed and the store is closed, each log's segments must be just its entries.
    pub fn finish(mut self) -> Tally {
        self.start();
        self.commit_all();
        self.close(MAX_TURNS);
        assert!(self.store.is_closed(), "the close has stalled");
        self.cut_power();
        for log in &self.logs {
            let (mut paths, folder) = (self.disk.files(".log"), Path::new(ROOT).join(log.name().folder()));
            paths.retain(|path| path.starts_with(&folder));
            let filed = paths.iter().map(|path| self.disk.contents(path)).collect::<Vec<_>>().concat();
            assert!(filed == log.all_batches(), "the segments in {folder:?} differ from the entries");
        }
        self.tally
    }

    pub fn ends_in_an_empty_round(&self) -> bool {
        self.last_round.as_ref().is_some_and(is_empty_round)
    }

    /// Completes one operation, and starts those that are due. Returns whether another can be completed.
    pub fn turn(&mut self) -> bool {
        self.now.moment = self.now.moment + Duration::from_millis(1);
        let free = self.free_places();
        if let Some(place) = self.random.choice(free) {
            let (ticket, op) = self.in_flight.swap_remove(place);
            let result = self.store.handle_result(ticket, self.disk.run(op), self.now.moment);
            result.unwrap_or_else(|error| panic!("the store stops on a sound disk: {error}"));
        }
        self.advance();
        !self.free_places().is_empty()
    }

    /// Starts the operations that are due, and lets no time pass.
    pub fn advance(&mut self) {
        while let Some(released) = self.store.poll_released() {
            self.logs.iter_mut().filter(|log| log.replica == released.replica).for_each(|log| log.settle(released));
        }
        self.logs.iter_mut().for_each(|log| log.note_durable(self.store.durable_round()));
        while let Some(replica) = self.store.poll_checkpoint(self.now.moment) {
            self.logs.iter_mut().filter(|log| log.replica == replica).for_each(|log| log.checkpoint(&mut self.store));
        }
        self.store.advance_journal(self.now.moment);
        while let Some((ticket, op)) = self.store.poll_op() {
            check_no_overlap(&op, self.in_flight.iter().map(|(_, op)| op));
            if ticket.is_round() {
                count_records(&op, &self.tally);
                self.last_round = Some(op.clone());
            }
            let is_recycling = matches!(&op, DiskOp::Rename { to, .. } if to.extension() == Some("journal".as_ref()));
            self.tally.add("journal files recycled", is_recycling.into());
            self.in_flight.push((ticket, op));
        }
    }

    fn free_places(&self) -> Vec<usize> {
        let free = self.in_flight.iter().enumerate().filter(|(_, (ticket, op))| !(self.holds)(ticket, op));
        free.map(|(place, _)| place).collect()
    }
}

/// Limits that a short scenario never reaches.
pub fn roomy(limits: &mut Limits) {
    (limits.journal_file_bytes, limits.journal_files) = (256 << 10, 16);
    (limits.segment_max_bytes, limits.tail_cache_bytes, limits.direct_backlog_bytes) = (4 << 20, 16 << 20, 4 << 20);
    (limits.tail_age, limits.removal_delay) = (Duration::from_secs(60), Duration::ZERO);
}

fn recover(disk: &mut Disk, tune: fn(&mut Limits), random: &mut Rng) -> (Store, Vec<RecoveredLog>) {
    let mut settings = Settings::random(random);
    settings.suit_bulk();
    tune(&mut settings.limits);
    arrange(disk, 1, &settings.limits, random)
        .and_then(|folder| Store::recover(disk, &folder, ShardId::FIRST, settings.limits, Default::default()))
        .unwrap_or_else(|error| panic!("the store does not start: {error}"))
}

fn arrange(disk: &mut Disk, shard_count: u16, limits: &Limits, random: &mut Rng) -> Result<DataFolder, StorageError> {
    let identity = Identity { node_id: NodeId(1), directory: DirectoryId(1), founding: None };
    DataFolder::open(disk, ROOT.into(), identity)?.arrange(disk, Sharding { shard_count }, random.u64(..), limits)
}

fn batch(size: Size, unit_bytes: usize, random: &mut Rng) -> ValidBatch {
    let (value_bytes, unit_bytes) = match size {
        Size::Small => (random.usize(200..1900), unit_bytes.min(2048)),
        Size::Large => (random.usize(8500..20_000), unit_bytes),
    };
    let mut build = |value_bytes| {
        let mut builder = BatchBuilder::new(0);
        builder.push(None, Some(random.noise(value_bytes)));
        builder.finish().expect("it has a record")
    };
    let size_bytes = build(value_bytes).bytes().len();
    build(value_bytes + size_bytes.next_multiple_of(unit_bytes) - size_bytes)
}
