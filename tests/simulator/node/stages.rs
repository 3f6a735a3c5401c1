//! A process's way from its start to serving clients, and from there to an orderly end.

use penstock::cluster::Assignment;
use penstock::runtime::clock::Now;
use penstock::runtime::mesh::ShardId;
use penstock::runtime::reply::{Answer, Reply};

use super::process::Process;

pub enum Stage {
    Registering(Answer<Result<(), String>>),
    AwaitingLeaders,
    Serving,
    HandingOver { done: Answer<()>, is_serving: bool },
    Closing,
}

impl Stage {
    pub fn first(process: &mut Process, now: Now) -> Self {
        let (reply, verdict) = Reply::pair();
        process.tell(ShardId::FIRST, Box::new(|shard, _| shard.await_registration(reply)), now);
        Self::Registering(verdict)
    }

    pub fn leave(&mut self, process: &mut Process, now: Now) {
        if !self.is_stopping() {
            let (reply, done) = Reply::pair();
            process.tell(ShardId::FIRST, Box::new(|shard, now| shard.hand_over(reply, now)), now);
            *self = Self::HandingOver { done, is_serving: self.is_serving() };
        }
    }

    pub fn is_serving(&self) -> bool {
        matches!(self, Self::Serving | Self::HandingOver { is_serving: true, .. })
    }

    pub fn is_stopping(&self) -> bool {
        matches!(self, Self::HandingOver { .. } | Self::Closing)
    }

    /// Returns whether the process has come to its end.
    pub fn advance(&mut self, process: &mut Process, now: Now) -> bool {
        match self {
            Self::Registering(verdict) => {
                if let Some(verdict) = verdict.try_recv().expect("a registration is not given up") {
                    verdict.expect("the controller takes the node");
                    *self = Self::AwaitingLeaders;
                }
            }
            Self::AwaitingLeaders if leads_what_is_its_alone(process) => *self = Self::Serving,
            Self::HandingOver { done, .. } => {
                if done.try_recv().expect("a hand-over is answered").is_some() {
                    process.tell_all(|shard, _| shard.close(), now);
                    *self = Self::Closing;
                }
            }
            Self::Closing => return process.cores.iter().all(|core| core.shard.is_closed()),
            Self::AwaitingLeaders | Self::Serving => {}
        }
        false
    }
}

fn leads_what_is_its_alone(process: &Process) -> bool {
    let (image, identity) = (&process.published, process.folder.identity());
    let is_its_alone = |assignment: &Assignment| {
        assignment.epoch() == 0 && matches!(assignment.replicas(), [only] if only.directory == identity.directory)
    };
    image.is_live(identity.node_id)
        && image.topics().all(|topic| {
            let mut alone = topic.partitions().filter(|(_, assignment)| is_its_alone(assignment));
            alone.all(|(index, _)| image.live_leader(topic.id, index).is_some())
        })
}
