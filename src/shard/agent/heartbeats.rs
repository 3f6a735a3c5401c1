//! Links and heartbeats: who may join, and what each peer has been told.

use std::collections::BTreeMap;

use super::Agent;
use crate::peer::{Greeting, Header, Heartbeat};
use crate::wire::{DirectoryId, LeaderEpoch, NodeId, Offset};

/// What was sent and has not been acknowledged after this many ticks is sent again.
const RESEND_TICKS: u32 = 3;

/// Our side of the conversation with one run of one node.
#[derive(Default)]
pub(super) struct Contact {
    /// It has had the heartbeat that is due.
    is_told: bool,
    /// Of our announcements: how many it has been sent, and for how many ticks it has not taken more.
    pub announcements_sent: u64,
    announcements_stuck_ticks: u32,
    /// Of its announcements: how many we have taken, and the metadata that we lacked for the next.
    pub announcements_taken: u64,
    pub announcements_await: Option<Offset>,
    /// Where the metadata that it was last sent began, and how many ticks ago.
    metadata_sent: Option<(Offset, u32)>,
}

impl Agent {
    /// Why a peer is turned away, if it is.
    pub(super) fn check_greeting(&self, theirs: &Greeting) -> Result<(), String> {
        let (own, node) = (&self.own, theirs.node);
        if let Some((ours, theirs)) =
            own.cluster_id.as_ref().zip(theirs.cluster_id.as_ref()).filter(|(ours, theirs)| ours != theirs)
        {
            return Err(format!(
                "node {node} belongs to cluster {theirs:?}, not {ours:?}; check its CLUSTER_ID, its quorum and its data folder"
            ));
        }
        if own.founding_id.zip(theirs.founding_id).is_some_and(|(ours, theirs)| ours != theirs) {
            return Err(format!(
                "node {node} belongs to another cluster with the same id; check its quorum and its data folder"
            ));
        }
        if !own.levels.overlap(theirs.levels) {
            return Err(format!(
                "node {node} reads format levels {}, and node {} reads {}; upgrade the older",
                theirs.levels, own.node, own.levels
            ));
        }
        if self.detector.is_taken(theirs) {
            return Err(format!("another process is alive as node {node}; give each its own \"node.id\""));
        }
        Ok(())
    }

    pub(super) fn handle_link_up(&mut self, theirs: Greeting) {
        let (node, directory) = (theirs.node, theirs.directory);
        if self.detector.handle_link_up(theirs) {
            if self.follower.image.broker(node).is_some_and(|registered| registered.directory_of(directory).is_none()) {
                tracing::warn!(
                    "node {node} has another data folder than it registered with; \
                     unless its disk was replaced, two nodes share a \"node.id\""
                );
            }
            self.contacts.insert(node, Contact::default());
            self.follower.edit().unseat(node);
        }
        self.hurry_heartbeat(node);
    }

    pub(super) fn handle_link_down(&mut self, theirs: &Greeting) {
        self.detector.handle_link_down(theirs);
        self.contacts.retain(|node, _| self.detector.linked().any(|linked| linked == *node));
        self.is_stirred = true;
    }

    /// The error says what is wrong with it.
    pub(super) fn handle_heartbeat(&mut self, node: NodeId, mut heartbeat: Heartbeat) -> Result<(), &'static str> {
        if !self.founder.accepts(heartbeat.founding.as_ref(), self.config.cluster_id.as_deref()) {
            return Err("a heartbeat of another cluster");
        }
        self.founder.discount(&mut heartbeat);
        let taken_before = self.detector.heard(node).map(|last| last.announcements_taken);
        let (taken, wants_announcements) = (heartbeat.announcements_taken, heartbeat.wants_announcements);
        let hears_us = heartbeat.hears == Some(self.own.incarnation);
        if self.detector.handle_heartbeat(node, heartbeat)
            && let Some(contact) = self.contacts.get_mut(&node)
        {
            // It cannot count us as up before it knows that we hear it.
            contact.is_told &= taken_before.is_some();
            if taken_before != Some(taken) {
                contact.announcements_stuck_ticks = 0;
            }
            if hears_us && wants_announcements {
                contact.announcements_sent = contact.announcements_sent.min(taken);
            }
        }
        self.is_stirred = true;
        Ok(())
    }

    pub(super) fn tick_contacts(&mut self) {
        self.detector.tick();
        for (node, contact) in &mut self.contacts {
            contact.metadata_sent =
                contact.metadata_sent.map(|(from, ticks)| (from, ticks + 1)).filter(|(_, ticks)| *ticks < RESEND_TICKS);
            let taken = self
                .detector
                .heard(*node)
                .filter(|last| last.hears == Some(self.own.incarnation))
                .map_or(0, |last| last.announcements_taken);
            contact.announcements_stuck_ticks =
                if taken < contact.announcements_sent { contact.announcements_stuck_ticks + 1 } else { 0 };
            if contact.announcements_stuck_ticks > RESEND_TICKS {
                (contact.announcements_sent, contact.announcements_stuck_ticks) = (taken, 0);
            }
        }
        self.hurry_heartbeats();
    }

    pub(super) fn hurry_heartbeats(&mut self) {
        self.contacts.values_mut().for_each(|contact| contact.is_told = false);
        self.is_stirred = true;
    }

    pub(super) fn hurry_heartbeat(&mut self, node: NodeId) {
        self.contacts.get_mut(&node).into_iter().for_each(|contact| contact.is_told = false);
        self.is_stirred = true;
    }

    pub(super) fn send_heartbeats(&mut self) {
        let mut due = Vec::new();
        for (node, contact) in &mut self.contacts {
            let wants_announcements =
                contact.announcements_await.take_if(|needed| *needed <= self.follower.next).is_some();
            if std::mem::replace(&mut contact.is_told, true) && !wants_announcements {
                continue;
            }
            self.heartbeats_sent += 1;
            let heartbeat = Heartbeat {
                incarnation: self.own.incarnation,
                number: self.heartbeats_sent,
                founding: self.founder.stored.clone(),
                hears: self.detector.heard(*node).map(|last| last.incarnation),
                is_serving: self.follower.is_serving,
                is_leaving: self.leaving.is_some(),
                directories: self.directories.states(),
                controller_epoch: self.controller_epoch,
                metadata_next: self.follower.cursor(),
                removed_below: self.follower.removed_below(),
                announcements_taken: contact.announcements_taken,
                wants_announcements,
            };
            due.push((*node, Header::Heartbeat(Box::new(heartbeat)).into()));
        }
        due.into_iter().for_each(|(node, message)| self.send(node, message));
    }

    /// The active controller: the node that claims the highest epoch.
    pub(super) fn controller(&self) -> Option<(LeaderEpoch, NodeId)> {
        self.detector.up().filter_map(|(greeting, heartbeat)| Some((heartbeat.controller_epoch?, greeting.node))).max()
    }

    /// How far each node of this cluster has read the metadata log.
    pub fn metadata_progress(&self) -> impl Iterator<Item = (NodeId, Offset)> {
        let founded = self.detector.up().filter(|(_, heartbeat)| heartbeat.founding.is_some());
        founded.map(|(greeting, heartbeat)| (greeting.node, heartbeat.metadata_next))
    }

    /// For each data folder of this cluster that is up, [`Heartbeat::removed_below`].
    pub fn removal_progress(&self) -> BTreeMap<DirectoryId, Offset> {
        let founded = self.detector.up().filter(|(_, heartbeat)| heartbeat.founding.is_some());
        founded.flat_map(|(_, it)| it.directories.iter().map(|state| (state.id.folder(), it.removed_below))).collect()
    }

    /// The nodes that must now be sent the metadata log, and from where.
    pub fn take_nodes_behind(&mut self, end: Offset) -> Vec<(NodeId, Offset)> {
        let mut behind: Vec<_> = self.metadata_progress().filter(|(_, next)| (Offset(0)..end).contains(next)).collect();
        behind.retain(|(node, next)| {
            let Some(contact) = self.contacts.get_mut(node) else { return false };
            let is_new = contact.metadata_sent.is_none_or(|(from, _)| from != *next);
            if is_new {
                contact.metadata_sent = Some((*next, 0));
            }
            is_new
        });
        behind
    }
}
