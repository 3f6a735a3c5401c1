//! What this node says of its data folders: which are online or full, and which replicas they have lost.

use std::collections::BTreeSet;
use std::time::Duration;

use bytes::Bytes;
use smallvec::SmallVec;

use super::Agent;
use crate::cluster::{Broker, DirectoryState};
use crate::controller::{Command, LostReplica, ReplaceLost};
use crate::runtime::clock::Moment;
use crate::runtime::mesh::ShardId;
use crate::runtime::reply::{Answer, Reply};
use crate::shard::Report;
use crate::storage::DataFolders;
use crate::wire::DirectoryId;

const LOST_PER_COMMAND: usize = 1000;
/// The look at replicas that cannot be replaced is not repeated more often.
const LOST_INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct Directories {
    /// Those that it started with.
    all: Vec<DirectoryId>,
    has_offline: bool,
    failed: BTreeSet<DirectoryId>,
    full: BTreeSet<(DirectoryId, ShardId)>,
    /// Until the metadata log no longer has them.
    lost: BTreeSet<LostReplica>,
    replacing: Option<Answer<Bytes>>,
    next_look: Moment,
}

impl Directories {
    pub fn new(folders: &DataFolders) -> Self {
        let (failed, full, lost, replacing, next_look) = Default::default();
        let all = folders.online().iter().map(|folder| folder.identity().directory).collect();
        Self { all, has_offline: !folders.offline().is_empty(), failed, full, lost, replacing, next_look }
    }

    pub fn states(&self) -> SmallVec<[DirectoryState; 1]> {
        let state = |&id| DirectoryState { id, is_full: self.full.iter().any(|(full, _)| *full == id) };
        self.all.iter().filter(|id| !self.failed.contains(id)).map(state).collect()
    }

    pub fn describe(&self, node: Broker) -> Broker {
        Broker { directories: self.all.clone(), has_offline_directory: self.has_offline, ..node }
    }
}

impl Agent {
    pub(super) fn handle_report(&mut self, report: Report) {
        let directories = &mut self.directories;
        match report {
            Report::Room { directory, shard, is_full: true } => _ = directories.full.insert((directory, shard)),
            Report::Room { directory, shard, is_full: false } => _ = directories.full.remove(&(directory, shard)),
            Report::Failed { directory, .. } => _ = directories.failed.insert(directory),
            Report::Barriers(found) => return self.reported.barriers.extend(found),
            Report::Lost(lost) => {
                directories.lost.extend(lost);
                directories.next_look = Moment::default();
            }
        }
        self.hurry_heartbeats();
    }

    pub(super) fn replace_lost(&mut self, now: Moment) {
        let (Directories { lost, replacing, next_look, .. }, image) = (&mut self.directories, &self.follower.image);
        replacing.take_if(|answer| !matches!(answer.try_recv(), Ok(None)));
        if lost.is_empty() || replacing.is_some() || now < *next_look {
            return;
        }
        let assignment = |(topic, partition, _): &LostReplica| image.assignment(*topic, *partition);
        lost.retain(|it| {
            assignment(it).is_some_and(|assignment| assignment.hosted().any(|(hosted, _)| hosted.id == it.2))
        });
        let spare = lost.iter().filter(|it| assignment(it).is_some_and(|assignment| assignment.can_spare(it.2)));
        let command = ReplaceLost(spare.take(LOST_PER_COMMAND).copied().collect());
        if command.0.is_empty() {
            *next_look = now + LOST_INTERVAL;
        } else {
            let (reply, answer) = Reply::pair();
            self.commands.push(command.encode().into(), Some(reply), now);
            *replacing = Some(answer);
        }
    }
}
