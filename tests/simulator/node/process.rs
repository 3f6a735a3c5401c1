//! A running broker. It does for its shards what `LocalShard` does, with a seeded delay before every step.

use std::sync::Arc;

use fastrand::Rng;
use penstock::cluster::{Founding, Image};
use penstock::peer::{Lane, PeerMessage};
use penstock::runtime::clock::{Moment, Now};
use penstock::runtime::disk::{Access, BlockingDisk, DiskError, DiskOp, DiskReply};
use penstock::runtime::mesh::ShardId;
use penstock::shard::{Message, Shard, ShardError};
use penstock::storage::{DataFolders, Task, Ticket};
use penstock::wire::{LeaderEpoch, NodeId, PartitionIndex, TopicId};

use super::Settings;
use super::core::{Core, Job};
use crate::agenda::Agenda;
use crate::chance::Chance;
use crate::clock::Clock;
use crate::disk::{self, Disk, UsedFiles};
use crate::tally::Tally;

const TURNS_PER_BOUNDS_CHECK: u32 = 128;

enum Event {
    /// The oldest job in the inbox runs.
    Job,
    /// An operation takes effect. Its shard hears of that later.
    Disk(Ticket, DiskOp),
    Completion(Ticket, DiskOp, Result<DiskReply, DiskError>),
    StoreFounding(Founding),
    Task(Task),
}

/// What can be seen of a process from outside.
pub enum Output {
    Started,
    /// It is silent if its peers are not told.
    Ended {
        is_silent: bool,
    },
    Sent(ShardId, NodeId, Lane, PeerMessage),
    Leads(TopicId, PartitionIndex, LeaderEpoch),
}

pub struct Process {
    pub cores: Vec<Core>,
    pub folders: DataFolders,
    pub published: Arc<Image>,
    pub outputs: Vec<Output>,
    settings: Settings,
    events: Agenda<(ShardId, Event)>,
    used_files: UsedFiles,
    random: Rng,
    tally: Tally,
}

impl Process {
    pub fn new(
        cores: Vec<Core>,
        folders: DataFolders,
        empty: Image,
        settings: Settings,
        random: Rng,
        tally: Tally,
    ) -> Self {
        Self {
            cores,
            folders,
            published: Arc::new(empty),
            outputs: Vec::new(),
            settings,
            events: Agenda::new(),
            used_files: UsedFiles::default(),
            random,
            tally,
        }
    }

    /// One shard's jobs run in the order given.
    pub fn tell(&mut self, shard: ShardId, job: Job, now: Now) {
        self.cores[shard.index()].inbox.push_back(job);
        let due = now.moment + self.random.delay(self.settings.core_delay);
        self.schedule(due, shard, Event::Job);
    }

    pub fn tell_all(&mut self, job: impl FnOnce(&mut Shard, Now) + Clone + 'static, now: Now) {
        ShardId::all(self.cores.len()).for_each(|shard| self.tell(shard, Box::new(job.clone()), now));
    }

    pub fn next_due(&self) -> Option<Moment> {
        self.cores.iter().filter_map(|core| core.turn_due).chain(self.events.next_due()).min()
    }

    /// Takes one step that is due.
    pub fn step(&mut self, disk: &mut Disk, clock: &Clock, now: Now) -> Result<(), ShardError> {
        if let Some(shard) = self.cores.iter().position(|core| core.turn_due.is_some_and(|due| due <= now.moment)) {
            return self.turn(ShardId(shard as u16), clock, now);
        }
        let (shard, event) = self.events.pop().expect("a step is due");
        let core = &mut self.cores[shard.index()];
        match event {
            Event::Job => core.inbox.pop_front().expect("each job has its event")(&mut core.shard, clock.read(now)),
            Event::Task(task) => core.shard.handle_worked(task.run()),
            Event::Disk(..) | Event::StoreFounding(_) if now.moment < disk.stalled_until => {
                self.schedule(disk.stalled_until, shard, event);
                return Ok(());
            }
            Event::StoreFounding(founding) => {
                self.folders.store_founding(disk, &founding)?;
                core.shard.handle_founding_stored(founding);
            }
            Event::Disk(ticket, op) => {
                let (result, due) = (disk.run(op.clone()), now.moment + self.settings.disk_delay(&mut self.random));
                self.schedule(due, shard, Event::Completion(ticket, op, result));
                return Ok(());
            }
            Event::Completion(ticket, op, result) => {
                let is_failure =
                    |error: &&DiskError| error.repeat.is_none() && !(disk.is_spoilt && error.is_not_found());
                let failure =
                    result.as_ref().err().filter(is_failure).filter(|_| is_vital(&op)).map(ToString::to_string);
                core.shard.handle_result(ticket, result, clock.read(now))?;
                assert!(failure.is_none() || core.offline_folders() > 0, "the shard carried on after {failure:?}");
            }
        }
        self.turn_soon(shard, now.moment);
        Ok(())
    }

    /// Ends the process. What it had asked of the disk may yet happen.
    pub fn kill(self, disk: &mut Disk) {
        for (_, event) in self.events.iter() {
            if let Event::Disk(_, op) = event {
                disk.abandon(op);
            }
        }
        let damage_count = self.cores.iter().map(Core::damage_found).sum::<usize>();
        assert!(damage_count == 0 || disk.is_spoilt || disk.has_failed(), "damage was found on a sound disk");
        self.tally.add("damage found", damage_count as u64);
        self.tally.add("bytes scrubbed", self.cores.iter().map(Core::scrubbed_bytes).sum::<usize>() as u64);
        self.tally.add("folders offline", self.cores[0].offline_folders() as u64);
        self.tally.add("bytes written directly", self.cores.iter().map(Core::direct_bytes).sum::<usize>() as u64);
        self.tally.add("bytes journaled", self.cores.iter().map(Core::journaled_bytes).sum::<usize>() as u64);
        self.tally.add("bytes shipped", self.cores.iter().map(Core::check_peer_metrics).sum::<usize>() as u64);
    }

    fn turn(&mut self, shard: ShardId, clock: &Clock, now: Now) -> Result<(), ShardError> {
        let core = &mut self.cores[shard.index()];
        core.shard.advance(clock.read(now))?;
        if !core.has_been_checked() || self.random.one_in(TURNS_PER_BOUNDS_CHECK) {
            self.tally.add(
                "congested turns sampled",
                core.check_busy_bounds(&self.settings.limits, self.folders.online().len()).into(),
            );
        }
        core.turn_due = None;
        let timeout = || core.shard.poll_timeout().map(|due| clock.when(due));
        if let Some(due) = if core.shard.has_work() { Some(now.moment) } else { timeout() } {
            self.turn_soon(shard, due.max(now.moment));
        }
        while let Some((ticket, op)) = self.cores[shard.index()].shard.poll_op() {
            self.submit(shard, ticket, op, now);
        }
        if let Some(task) = self.cores[shard.index()].shard.poll_task() {
            let due = now.moment + self.settings.disk_delay(&mut self.random);
            self.schedule(due, shard, Event::Task(task));
        }
        while let Some((node, lane, message)) = self.cores[shard.index()].shard.poll_peer() {
            self.outputs.push(Output::Sent(shard, node, lane, message));
        }
        while let Some(message) = self.cores[shard.index()].shard.poll_message() {
            self.pass_on(message, now);
        }
        Ok(())
    }

    fn turn_soon(&mut self, shard: ShardId, earliest: Moment) {
        let (core, due) = (&mut self.cores[shard.index()], earliest + self.random.delay(self.settings.core_delay));
        core.turn_due = Some(core.turn_due.map_or(due, |set| set.min(due)));
    }

    fn submit(&mut self, shard: ShardId, ticket: Ticket, op: DiskOp, now: Now) {
        let in_flight = self.events.iter().filter_map(|(_, event)| match event {
            Event::Disk(_, op) | Event::Completion(_, op, _) => Some(op),
            Event::Job | Event::StoreFounding(_) | Event::Task(_) => None,
        });
        disk::check_no_overlap(&op, in_flight);
        self.used_files.check_retirement(&op);
        if ticket.is_round() {
            self.cores[shard.index()].note_round(&op);
        }
        self.tally.count("disk operations");
        self.tally.count(kind(&ticket, &op));
        let due = now.moment + self.settings.disk_delay(&mut self.random);
        self.schedule(due, shard, Event::Disk(ticket, op));
    }

    fn pass_on(&mut self, message: Message, now: Now) {
        match message {
            Message::Publish(image) => {
                check_no_epoch_falls(&self.published, &image);
                self.published = Arc::clone(&image);
                self.tell_all(|shard, now| shard.handle_published(image, now), now);
            }
            Message::Calls(to, headers) => self.tell(to, Box::new(|shard, now| shard.handle_calls(headers, now)), now),
            Message::Announce(leaders) => {
                self.outputs.extend(leaders.iter().map(|(topic, index, it)| Output::Leads(*topic, *index, it.epoch)));
                self.tell(ShardId::FIRST, Box::new(|shard, _| shard.handle_announcements(leaders)), now);
            }
            Message::Report(report) => {
                self.tell(ShardId::FIRST, Box::new(|shard, now| shard.handle_report(report, now)), now)
            }
            Message::Place(image, changes) => self.tell_all(move |shard, now| shard.place(&image, &changes, now), now),
            Message::Liveness(liveness) => self.tell_all(|shard, now| shard.handle_liveness(liveness, now), now),
            Message::StoreFounding(founding) => {
                let due = now.moment + self.settings.disk_delay(&mut self.random);
                self.schedule(due, ShardId::FIRST, Event::StoreFounding(founding));
            }
            Message::Then(answer) => answer(),
        }
    }

    fn schedule(&mut self, due: Moment, shard: ShardId, event: Event) {
        self.events.add(due, (shard, event));
    }
}

/// Java clients ignore a leader whose epoch is lower than one that they have seen.
fn check_no_epoch_falls(before: &Image, after: &Image) {
    for topic in after.all_topics() {
        for (index, _) in topic.partitions() {
            let [was, is] = [before, after].map(|image| image.leadership(topic.id, index).map(|it| it.epoch));
            assert!(was <= is, "the epoch of {}-{index} fell from {was:?} to {is:?}", topic.name);
        }
    }
}

/// Whether its failure must take the data folder offline. An index is only a cache, a draft can be made again, and a removed log's
/// files are of no use.
fn is_vital(op: &DiskOp) -> bool {
    match op {
        DiskOp::Create(file) | DiskOp::Write { file, .. } | DiskOp::SetLength { file, .. } | DiskOp::Sync(file) => {
            file.access() != Access::Buffered && !file.is_retired() && !disk::is_draft(file.path())
        }
        DiskOp::Rename { from, .. } => !disk::is_draft(from),
        DiskOp::RemoveFolder(_) => true,
        // From here, a removed log's flush of the data folder looks like any other's.
        DiskOp::SyncFolder(folder) => folder.components().any(|name| name.as_os_str() == "journals"),
        // It may be gone already, or its log may be.
        DiskOp::RemoveFile(_) => false,
        DiskOp::Read { .. } | DiskOp::List(_) | DiskOp::Measure(_) | DiskOp::Allocate { .. } => false,
    }
}

fn kind(ticket: &Ticket, op: &DiskOp) -> &'static str {
    match op {
        _ if ticket.is_round() => "journal rounds",
        DiskOp::Sync(_) if ticket.is_direct() => "direct flushes",
        DiskOp::Rename { to, .. } if to.extension().is_some_and(|end| end == "journal") => "journal files recycled",
        DiskOp::Create(file) if file.access() == Access::Segment => "segments created",
        DiskOp::Write { file, .. } if file.access() == Access::Segment => "segment writes",
        DiskOp::Read { file, .. } if file.access() == Access::Segment => "segment reads",
        DiskOp::Read { file, .. } if file.path().extension().is_some_and(|end| end == "aborted") => {
            "reads of aborted ranges"
        }
        DiskOp::Write { file, .. } if file.access() == Access::Buffered => "index writes",
        DiskOp::Read { .. } => "index reads",
        DiskOp::SetLength { file, .. } if file.access() == Access::Buffered => "reserves cut",
        DiskOp::SetLength { .. } => "segments cut",
        DiskOp::RemoveFolder(_) => "folders removed",
        DiskOp::RemoveFile(_) => "files removed",
        _ => "other disk operations",
    }
}
