//! Hosts one state machine on the leader of the partition that holds its records.

use std::collections::VecDeque;
use std::time::Duration;

use bytes::Bytes;

use super::{Outcome, StateMachine, UnreadableRecord};
use crate::partition::{AppendRules, Partition};
use crate::runtime::clock::{Moment, Now};
use crate::storage::Store;
use crate::wire::{self, BatchBuilder, Offset};

pub type Handler<M> = Box<dyn FnOnce(&mut M, Now) -> Outcome<<M as StateMachine>::Record>>;

/// The partition under a coordinator.
pub struct Backing<'a> {
    pub partition: &'a mut Partition,
    pub store: &'a mut Store,
}

enum Phase<M: StateMachine> {
    /// Requests wait here, one at most for each connection, rather than being told to come back.
    Loading {
        next: Offset,
        waiting: Vec<Handler<M>>,
    },
    Serving,
}

/// Dropping it drops the replies that it holds, which tells their askers that it no longer coordinates.
pub struct Coordinator<M: StateMachine> {
    machine: M,
    phase: Phase<M>,
    segment_bytes: u64,
    /// Replies, each with the offset that must be committed before it leaves.
    held: VecDeque<(Offset, Box<dyn FnOnce()>)>,
}

impl<M: StateMachine> Coordinator<M> {
    pub fn new(machine: M, log_start: Offset, segment_bytes: u64) -> Self {
        Self {
            machine,
            phase: Phase::Loading { next: log_start, waiting: Vec::new() },
            segment_bytes,
            held: VecDeque::new(),
        }
    }

    /// Where the next read for [`Self::load`] starts, until all is loaded.
    pub fn loading_at(&self) -> Option<Offset> {
        match self.phase {
            Phase::Loading { next, .. } => Some(next),
            Phase::Serving => None,
        }
    }

    /// Replays whole batches. At the log's end it starts to serve. Only once the partition leads.
    pub fn load(&mut self, batches: Bytes, backing: &mut Backing<'_>, now: Now) -> Result<(), UnreadableRecord> {
        let Phase::Loading { next, waiting } = &mut self.phase else { return Ok(()) };
        for record in wire::read_records(batches).map_err(|refusal| UnreadableRecord(refusal.message))? {
            *next = record.offset + 1;
            if let Some(record) = M::decode(record.key.unwrap_or_default(), record.value)? {
                self.machine.replay(record);
            }
        }
        // After a hand-over that was given up, an earlier coordinator's records may still be on their way.
        if *next >= backing.store.log(backing.partition.replica()).end_offset() {
            let waiting = std::mem::take(waiting);
            self.phase = Phase::Serving;
            self.machine.handle_loaded(now);
            waiting.into_iter().for_each(|handler| self.run(handler, backing, now));
        }
        Ok(())
    }

    pub fn run(&mut self, handler: Handler<M>, backing: &mut Backing<'_>, now: Now) {
        if let Phase::Loading { waiting, .. } = &mut self.phase {
            return waiting.push(handler);
        }
        let Outcome { records, replies } = handler(&mut self.machine, now);
        let mut builder = BatchBuilder::new(now.wall_ms);
        for record in records {
            let (key, value) = M::encode(&record);
            builder.push(Some(&key), value.as_deref());
            self.machine.replay(record);
        }
        if let Some(batch) = builder.finish() {
            let rules = AppendRules {
                segment_bytes: self.segment_bytes,
                producer_expiration: Duration::ZERO,
                after_refusal: None,
            };
            backing
                .partition
                .append(backing.store, &batch, rules, now)
                .expect("a coordinator serves only while its partition leads");
        }
        // Even a read may show state that is not committed yet, so every reply waits for the log's end.
        let log = backing.store.log(backing.partition.replica());
        self.held.extend(replies.into_iter().map(|reply| (log.end_offset(), reply)));
        self.handle_committed(log.high_watermark());
    }

    pub fn handle_committed(&mut self, high_watermark: Offset) {
        while let Some((_, reply)) = self.held.pop_front_if(|(offset, _)| *offset <= high_watermark) {
            reply();
        }
    }

    pub fn poll_timeout(&self) -> Option<Moment> {
        self.machine.poll_timeout().filter(|_| matches!(self.phase, Phase::Serving))
    }

    pub fn handle_timeout(&mut self, backing: &mut Backing<'_>, now: Now) {
        self.run(Box::new(|machine, now| machine.handle_timeout(now)), backing, now);
    }
}
