//! What three replicas say to each other. Two found a group and write, the third joins by a full copy, and the first
//! hands over.
//!
//! Each acts only on what it hears, so one that is told the same again comes to the same states.

use std::collections::VecDeque;
use std::iter;
use std::sync::LazyLock;
use std::time::Duration;

use penstock::peer::{Header, PeerMessage};
use penstock::replication::Members;
use penstock::storage::Command;
use penstock::wire::{NodeId, Offset, ReplicaId};

use super::{Disk, NOW_MS, Node};
use crate::targets::Verdict;

const SEGMENT_BYTES: u64 = 1 << 20;

/// For each of the nodes 1 to 3, what it heard and the disk that it was left with.
pub static CONVERSATION: LazyLock<Vec<(Vec<PeerMessage>, Disk)>> = LazyLock::new(|| converse().unwrap());

pub struct Speaker {
    pub node: Node,
    pub replica: ReplicaId,
    /// How many messages it has heard while it took writes.
    step: u32,
}

fn members(epoch: u32, nodes: &[i32]) -> Members {
    let replicas: Vec<_> = nodes.iter().map(|node| Node::replica(*node, ReplicaId(*node as u64))).collect();
    Members::new(epoch, &replicas, None)
}

impl Speaker {
    pub fn new(id: i32) -> Verdict<Self> {
        let (mut node, replica) = (Node::start(id, Disk::default())?, ReplicaId(id as u64));
        node.create(replica, "spoken", Some(members(0, &[1, 2])).filter(|_| id != 3));
        node.run(replica, |partition, env| {
            partition.group.configure(members(0, &[1, 2]), &[], SEGMENT_BYTES);
            partition.group.tick(env);
        })?;
        Ok(Self { node, replica, step: 0 })
    }

    /// Returns false for a message that the replica takes for nonsense. One that is not for a group stands for a second
    /// of silence.
    pub fn hear(&mut self, mut message: PeerMessage) -> Verdict<bool> {
        let (node, replica, payload) = (&mut self.node, self.replica, message.take_payload());
        let Header::Group(message) = message.header else {
            node.now = node.now + Duration::from_secs(1);
            return node.run(replica, |partition, env| partition.group.tick(env)).map(|()| true);
        };
        let from = NodeId(message.from.0 as i32);
        let is_sound = node.run(replica, |partition, env| partition.group.receive(from, message, payload, env))?;
        if let Some(wanted) = node.run(replica, |partition, _| partition.group.poll_wanted())? {
            let batches = node.batches_from(replica, wanted.from).ok();
            node.run(replica, |partition, env| partition.ship(wanted, batches, env))?;
        }
        if node.partitions[&replica].writing_epoch().is_some() {
            self.step += 1;
            self.lead()?;
        }
        Ok(is_sound)
    }

    fn lead(&mut self) -> Verdict {
        let (node, replica) = (&mut self.node, self.replica);
        if self.step <= 3 {
            node.append(replica, &Node::batch(b"key", Some(&[7; 100]), NOW_MS), SEGMENT_BYTES)?;
        }
        let step = self.step;
        node.run(replica, |partition, _| match step {
            4 => _ = partition.group.propose_command(Command::MoveStart(Offset(1))),
            5 => _ = partition.group.confirm(),
            6 => partition.group.configure(members(1, &[1, 2, 3]), &[], SEGMENT_BYTES),
            _ if partition.group.standing().is_some_and(|standing| standing.settled_epoch == Some(1)) => {
                partition.group.configure(members(2, &[2, 3]), &[], SEGMENT_BYTES)
            }
            _ => {}
        })
    }
}

fn converse() -> Verdict<Vec<(Vec<PeerMessage>, Disk)>> {
    let mut speakers = (1..=3).map(Speaker::new).collect::<Verdict<Vec<_>>>()?;
    let (mut heard, mut underway) = (vec![Vec::new(); 3], VecDeque::new());
    let silence = (NodeId(1), PeerMessage::from(Header::Metadata { from: Offset(0) }));
    let mut silences = iter::repeat_n(silence, 4);
    loop {
        underway.extend(speakers.iter_mut().flat_map(|speaker| speaker.node.around.outbox.drain(..)));
        let Some((NodeId(to), message)) = underway.pop_front().or_else(|| silences.next()) else { break };
        heard[to as usize - 1].push(message.clone());
        assert!(speakers[to as usize - 1].hear(message)?);
    }
    let copy = speakers[2].node.store.log(ReplicaId(3));
    assert!(copy.start_offset() == Offset(1) && copy.high_watermark() >= Offset(3), "the third was not copied to");
    assert!(!speakers[0].node.partitions[&ReplicaId(1)].group.is_leader(), "the first did not hand over");
    Ok(heard.into_iter().zip(speakers).map(|(heard, speaker)| (heard, speaker.node.disk)).collect())
}
