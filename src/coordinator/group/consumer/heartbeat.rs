//! ConsumerGroupHeartbeat: who is let in, who is fenced, and what each is told.

use std::time::Duration;

use kacrab_protocol::KafkaUuid;

use super::group::{ConsumerGroup, Step, Timer};
use super::messages::{Beat, Heartbeat, Intent};
use super::record::{ConsumerRecord, Epoch};
use crate::coordinator::group::ids::MemberId;
use crate::wire::insight::CauseKind;
use crate::wire::{ErrorCode, Refusal};

/// A member that does not have its share yet comes back this soon at the latest. Only a heartbeat can tell it that
/// its partitions are free, and nobody reads them until then.
const UNSETTLED_INTERVAL: Duration = Duration::from_secs(1);

impl ConsumerGroup {
    /// A refusal changes nothing.
    pub fn heartbeat(&mut self, request: &Heartbeat, step: &mut Step) -> Result<Beat, Refusal> {
        if request.intent == Intent::Join {
            return self.join(request, step);
        }
        let id = self.members.identify(request.member_id.as_ref(), request.instance_id.as_ref()).map_err(disown)?;
        match request.intent {
            Intent::Stay(epoch) => return self.stay(id, epoch, request, step),
            Intent::Pause => {
                self.write(ConsumerRecord::Progress(id.clone(), Some(self.members.progress(&id).paused())), step);
                self.timers.cancel(&Timer::Rebalance(id.clone()));
            }
            Intent::Leave | Intent::Join => self.remove(&id, (CauseKind::Left, None), step),
        }
        Ok(Beat { member_id: id, epoch: None, interval: Duration::ZERO, assignment: None })
    }

    fn join(&mut self, request: &Heartbeat, step: &mut Step) -> Result<Beat, Refusal> {
        let generate = || KafkaUuid::from_parts(step.random.u64(..), step.random.u64(..)).to_string().as_str().into();
        let id = request.member_id.clone().unwrap_or_else(generate);
        let holder = request.instance_id.as_ref().and_then(|name| self.members.holder_of(name));
        if let Some(holder) = holder.filter(|holder| **holder != id && !self.can_be_replaced(holder)) {
            let message = format!(
                "member {:.255} has this group.instance.id; stop that process, or give each its own id",
                holder.as_str()
            );
            return Err(Refusal::new(ErrorCode::UnreleasedInstanceId, message));
        }
        let seat = holder.or(self.members.profile(&id).map(|_| &id)).cloned();
        let is_resubscribed = self.enrol((&id, None), request.laid_over(Default::default()), seat.as_ref(), step)?;
        self.members.note_viewer(&id, &request.requester);
        self.keep_up(step);
        self.reconcile(&id, Some(&Default::default()), is_resubscribed, step);
        Ok(self.beat(id, true, step))
    }

    fn stay(&mut self, id: MemberId, epoch: Epoch, request: &Heartbeat, step: &mut Step) -> Result<Beat, Refusal> {
        let has_missed_reply = self.check_epoch(&id, epoch, request)?;
        let profile = request.laid_over(self.members.profile(&id).cloned().unwrap_or_default());
        let is_resubscribed = self.enrol((&id, None), profile, Some(&id), step)?;
        self.members.note_viewer(&id, &request.requester);
        self.keep_up(step);
        // What it owned before the reply that it missed says nothing about what it has let go of since.
        let is_reassigned = !has_missed_reply && self.reconcile(&id, request.owned.as_ref(), is_resubscribed, step);
        Ok(self.beat(id, has_missed_reply || is_reassigned || request.is_full(), step))
    }

    /// A classic member never says that it will be back.
    fn can_be_replaced(&self, id: &MemberId) -> bool {
        self.members.progress(id).epoch.is_none() || self.is_classic(id)
    }

    /// Whether the member has missed the reply that raised its epoch.
    fn check_epoch(&self, id: &MemberId, epoch: Epoch, request: &Heartbeat) -> Result<bool, Refusal> {
        let progress = self.members.progress(id);
        if progress.epoch == Some(epoch) {
            return Ok(false);
        }
        let owns_only_its_own =
            request.owned.as_ref().is_some_and(|owned| owned.iter().all(|own| progress.assigned.contains_key(own)));
        if progress.epoch.is_some() && progress.previous_epoch == epoch && owns_only_its_own {
            return Ok(true);
        }
        let message = format!(
            "the member claims epoch {}, and the group has it in epoch {}; give up all partitions and join again",
            epoch.0,
            progress.epoch.map_or(Epoch::AWAY, |epoch| epoch.0)
        );
        Err(Refusal::new(ErrorCode::FencedMemberEpoch, message))
    }

    fn beat(&mut self, id: MemberId, tells_assignment: bool, step: &Step) -> Beat {
        self.extend_session(&id, step);
        let (progress, usual) = (self.members.progress(&id), self.timing(step).heartbeat_interval);
        Beat {
            epoch: progress.epoch,
            interval: if progress.has_reached(self.current.epoch) { usual } else { usual.min(UNSETTLED_INTERVAL) },
            assignment: tells_assignment.then(|| progress.assigned.keys().copied().collect()),
            member_id: id,
        }
    }
}

fn disown(code: ErrorCode) -> Refusal {
    let message = match code {
        ErrorCode::FencedInstanceId => "another process has taken this group.instance.id; give each its own id",
        _ => "the group has no such member, perhaps since it timed out; give up all partitions and join again",
    };
    Refusal::new(code, message)
}
