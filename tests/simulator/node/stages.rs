//! A process's way from its start to serving clients, and from there to an orderly end.

use penstock::runtime::clock::Now;
use penstock::runtime::mesh::ShardId;
use penstock::runtime::reply::{Answer, Reply};
use penstock::shard::is_ready;

use super::process::Process;

pub enum Stage {
    Registering(Answer<Result<(), String>>),
    Refused(String),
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

    pub fn into_refusal(self) -> Option<String> {
        if let Self::Refused(cause) = self { Some(cause) } else { None }
    }

    /// Returns whether the process has come to its end.
    pub fn advance(&mut self, process: &mut Process, now: Now) -> bool {
        match self {
            Self::Registering(verdict) => {
                if let Some(verdict) = verdict.try_recv().expect("a registration is not given up") {
                    *self = verdict.map_or_else(Self::Refused, |()| Self::AwaitingLeaders);
                }
            }
            Self::Refused(_) => return true,
            Self::AwaitingLeaders if is_ready(&process.published, &process.folders) => *self = Self::Serving,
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
