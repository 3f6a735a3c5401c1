//! Whether the node should be sent clients.

use crate::shard::Shard;

/// A heartbeat may overtake the records that it tells of, and a busy controller is always a little ahead.
const TOLERATED_RECORDS: i64 = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unfit {
    #[error("the node is shutting down")]
    Leaving,
    #[error("the node hears no active controller, so its metadata may be out of date")]
    NoController,
    #[error("the node is {0} records behind the controller's metadata")]
    Behind(i64),
}

impl Shard {
    /// Only the first shard can tell.
    pub fn fitness(&self) -> Result<(), Unfit> {
        let Some(agent) = &self.agent else { return Ok(()) };
        if self.is_sealed || agent.leaving.is_some() {
            return Err(Unfit::Leaving);
        }
        let (_, controller) = agent.controller().ok_or(Unfit::NoController)?;
        let behind = agent.detector.heard(controller).map_or(0, |it| it.metadata_next.0 - agent.follower.next.0);
        if behind > TOLERATED_RECORDS { Err(Unfit::Behind(behind)) } else { Ok(()) }
    }

    pub(in crate::shard) fn is_active_controller(&self) -> bool {
        self.agent.as_ref().is_some_and(|agent| agent.controller_epoch.is_some())
    }
}
