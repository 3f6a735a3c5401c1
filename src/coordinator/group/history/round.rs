//! One rebalance, from its first cause until every member has its share.

use super::Shares;
use crate::cluster::Image;
use crate::coordinator::group::ids::{InstanceId, MemberId};
use crate::runtime::clock::Now;
use crate::wire::insight::{Cause, CauseKind, Ending, Rebalance};

const KEPT_CAUSES: usize = 8;
/// It leaves whole a member id that the coordinator made.
const TEXT_KEPT_BYTES: usize = 300;

/// The member behind a cause.
pub struct Who<'a> {
    pub id: &'a MemberId,
    pub instance_id: Option<&'a InstanceId>,
    pub client_id: &'a str,
    pub client_host: &'a str,
    pub reason: Option<&'a str>,
}

pub struct Round {
    began: Now,
    causes: Vec<Cause>,
    cause_count: usize,
    before: Shares,
    /// Once it has been written.
    pub(super) number: Option<u64>,
    pub(super) has_news: bool,
}

impl Round {
    pub fn new(before: Shares, began: Now) -> Box<Self> {
        Box::new(Self { began, causes: Vec::new(), cause_count: 0, before, number: None, has_news: false })
    }

    pub fn note(&mut self, kind: CauseKind, who: Option<Who<'_>>) {
        self.cause_count += 1;
        if self.causes.len() < KEPT_CAUSES {
            self.has_news = true;
            let who = who.as_ref();
            self.causes.push(Cause {
                kind,
                member_id: who.map(|who| clipped(who.id.as_str())),
                instance_id: who.and_then(|who| Some(clipped(who.instance_id?.as_str()))),
                client_id: who.map(|who| clipped(who.client_id)),
                client_host: who.map(|who| clipped(who.client_host)),
                stated_reason: who.and_then(|who| who.reason).filter(|reason| !reason.is_empty()).map(clipped),
            });
        }
    }

    pub(super) fn entry(&mut self, protocol: &str) -> Rebalance {
        self.has_news = false;
        Rebalance {
            began_ms: self.began.wall_ms,
            ending: Ending::Running,
            duration_ms: None,
            protocol: protocol.into(),
            generation: None,
            members: None,
            partitions: None,
            unassigned_count: None,
            causes: self.causes.clone(),
            cause_count: self.cause_count,
            moves: Vec::new(),
            moved_count: None,
        }
    }

    /// `last` is the rebalance before this one.
    pub(super) fn finish(
        &self,
        entry: &mut Rebalance,
        after: &Shares,
        last: Option<&Rebalance>,
        image: Option<&Image>,
        now: Now,
    ) {
        entry.ending = Ending::Finished;
        entry.duration_ms = Some(now.moment.since(self.began.moment).as_millis() as u64);
        let Some(compared) = image.and_then(|image| self.before.compare(after, image)) else { return };
        (entry.moves, entry.moved_count) = (compared.moves, Some(compared.moved_count));
        entry.partitions = Some(compared.partitions);
        entry.unassigned_count = Some(compared.partitions.saturating_sub(compared.assigned_count));
        // A classic member that has noticed new partitions just joins again.
        if last.and_then(|last| last.partitions).is_some_and(|before| before != compared.partitions)
            && entry.causes.iter().all(|cause| cause.kind != CauseKind::SubscriptionChanged)
            && let Some(first) = entry.causes.first_mut().filter(|first| first.kind == CauseKind::Rejoined)
        {
            first.kind = CauseKind::PartitionsChanged;
        }
    }
}

/// As much of a client's reason as is kept.
pub fn stated_reason(text: &str) -> String {
    clipped(text)
}

pub(super) fn clipped(text: &str) -> String {
    text[..text.floor_char_boundary(TEXT_KEPT_BYTES)].to_owned()
}
