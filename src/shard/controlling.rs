//! The active controller's side of the cluster: it carries out commands, snapshots the metadata log, and sends it to every node.

use std::sync::Arc;

use bytes::Bytes;
use smallvec::smallvec;

use super::coordinators::CONTROLLER;
use super::reads::{Reader, log_read};
use super::{Shard, ShardError};
use crate::cluster::MetadataRecord;
use crate::controller::{CatchUp, Command, Controller, QuorumProgress};
use crate::coordinator::{Handler, Outcome};
use crate::peer::{CommandId, Header, PeerMessage};
use crate::runtime::clock::Now;
use crate::runtime::reply::Reply;
use crate::storage::{self, Read, Records, StorageError};
use crate::wire::{LeaderEpoch, NodeId, Offset, ReplicaId};

/// The metadata log's segments, as a part of what it may grow by between snapshots. One may lie mostly below its start.
const SEGMENTS_BETWEEN_SNAPSHOTS: u64 = 4;
const LEAST_SEGMENT_BYTES: u64 = 16 << 10;

impl Shard {
    pub(super) fn metadata_segment_bytes(&self) -> u64 {
        (self.config.snapshots.max_bytes_between / SEGMENTS_BETWEEN_SNAPSHOTS).max(LEAST_SEGMENT_BYTES)
    }

    pub(super) fn new_controller(&mut self, log_start: Offset, now: Now) -> Controller {
        let mut controller = Controller::new(Arc::clone(&self.config), self.new_seed());
        controller.start_snapshot_interval(now.moment);
        if log_start > Offset(0) {
            controller.expect_snapshot();
        }
        controller
    }

    fn control(&mut self, handler: Handler<Controller>, now: Now) -> Option<()> {
        self.with_coordinator(CONTROLLER, self.metadata_replica?, |controller, backing| {
            controller.run(handler, backing, now)
        })
    }

    fn decide(&mut self, decide: impl FnOnce(&mut Controller) -> Vec<MetadataRecord> + 'static, now: Now) {
        self.control(Box::new(|controller, _| Outcome { records: decide(controller), ..Outcome::default() }), now);
    }

    pub(super) fn handle_controller_epoch(&mut self, epoch: Option<LeaderEpoch>, now: Now) {
        let Some(agent) = &mut self.agent else { return };
        agent.set_controller_epoch(epoch);
        if let Some(founding) = agent.founding().cloned() {
            self.decide(move |controller| controller.found(&founding), now);
        }
    }

    pub(super) fn handle_command(&mut self, node: NodeId, id: CommandId, command: Bytes, now: Now) {
        let high_watermark = self.metadata_replica.map(|replica| self.stores.log(replica).high_watermark());
        let Some(agent) = &mut self.agent else { return };
        let (Some(epoch), Some(high_watermark)) = (agent.controller_epoch(), high_watermark) else {
            return agent.send(node, Header::NotController { id }.into());
        };
        let quorum = QuorumProgress {
            leader: self.config.node_id,
            epoch,
            high_watermark,
            read_up_to: agent.metadata_progress().collect(),
        };
        let (view, (reply, answer)) = (agent.view(), Reply::pair());
        agent.executing.push_back((node, id, answer));
        let is_catch_up = command == CatchUp.encode();
        let execute = move |controller: &mut Controller, _| {
            let decision = controller.execute(&command, &view, &quorum);
            Outcome { records: decision.records, ..Outcome::answer(reply, decision.reply) }
        };
        if is_catch_up {
            // It writes nothing, so a controller that has been deposed would not find that out.
            return self
                .when_confirmed(self.metadata_replica, now, |shard, now| _ = shard.control(Box::new(execute), now));
        }
        self.control(Box::new(execute), now);
    }

    pub(super) fn advance_controller(&mut self, now: Now) -> Result<(), ShardError> {
        let Some(agent) = self.agent.as_mut().filter(|agent| agent.controller_epoch().is_some()) else { return Ok(()) };
        let Some((replica, controller)) = &self.coordinators.controller else { return Ok(()) };
        let (replica, is_loaded) = (*replica, controller.loading_at().is_none());
        let end = self.stores.log(replica).high_watermark();
        // Replies are released in order.
        while let Some(answered) = agent.executing.front_mut().and_then(|(.., answer)| answer.try_recv().transpose()) {
            if let (Some((node, id, _)), Ok(answer)) = (agent.executing.pop_front(), answered) {
                agent.send(node, PeerMessage { header: Header::Answer { id, end }, payload: smallvec![answer.into()] });
            }
        }
        let (behind, view) = (agent.take_nodes_behind(end), agent.take_view_for_housekeeping());
        if let Some(view) = view.filter(|_| is_loaded) {
            let (progress, log_end) = (agent.removal_progress(), self.stores.log(replica).end_offset());
            let keep_house = move |controller: &mut Controller| {
                controller.forget_removed(log_end, &progress);
                controller.housekeeping(&view)
            };
            self.decide(keep_house, now);
        }
        if is_loaded && !self.is_sealed {
            self.advance_snapshot(replica, now);
        }
        for (node, next) in behind {
            let from = next.max(self.stores.log(replica).start_offset());
            match self.stores.of_mut(replica).read(replica, log_read(from)) {
                Read::Done(records) => self.resume_metadata(replica, node, from, Ok(records))?,
                Read::Pending(id) => self.await_lookup(id, Reader::Metadata(replica, node, from)),
            }
        }
        Ok(())
    }

    fn advance_snapshot(&mut self, replica: ReplicaId, now: Now) {
        let Some((_, controller)) = &self.coordinators.controller else { return };
        let (controller, log) = (controller.machine(), self.stores.log(replica));
        if let Some(start) = controller.snapshot_start(log.high_watermark()).filter(|start| *start > log.start_offset())
        {
            self.run(replica, now, |partition, _| partition.group.propose_command(storage::Command::MoveStart(start)));
        } else if controller.is_snapshot_step_due(log.high_watermark(), now.moment) {
            let log_end = log.end_offset();
            self.decide(move |controller| controller.snapshot_step(log_end, now.moment), now);
        }
    }

    /// If the start has passed what was read, the node is soon sent the snapshot instead.
    pub(super) fn resume_metadata(
        &mut self,
        replica: ReplicaId,
        node: NodeId,
        from: Offset,
        read: Result<Records, StorageError>,
    ) -> Result<(), ShardError> {
        let start = self.metadata_replica.filter(|it| *it == replica).map(|it| self.stores.log(it).start_offset());
        if let Some(start) = start.filter(|start| from >= *start) {
            let batches = match self.batches_to_replay(replica, from, read) {
                Ok(batches) => batches,
                Err(error) => return self.replay_failed(replica, from, error),
            };
            let header =
                if from == start && start > Offset(0) { Header::Snapshot { from } } else { Header::Metadata { from } };
            let message = PeerMessage { header, payload: smallvec![batches] };
            self.agent.iter_mut().for_each(|agent| agent.send(node, message.clone()));
        }
        Ok(())
    }
}
