//! What nodes say to each other. A released layout never changes; a new one takes a new format level.

use bytes::Bytes;
use rkyv::{Archive, Deserialize, Serialize};
use smallvec::SmallVec;

use super::relay::Relayed;
use super::{Call, CallId};
use crate::cluster::{DirectoryState, FormatLevels, Founding, Leadership};
use crate::runtime::mesh::ShardId;
use crate::storage::{EntryId, ShardKey, Sharding};
use crate::wire::{DirectoryId, LeaderEpoch, NodeId, Offset, PartitionIndex, RaftIndex, ReplicaId, Term, TopicId};

/// Which connection a message takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Archive, Serialize, Deserialize)]
pub enum Lane {
    /// Between the first shards of two nodes, both ways. Heartbeats never wait behind records.
    Control,
    /// From one shard to a node, one way: the partitions' Raft traffic, and calls.
    Data,
}

/// One run of a node's process.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Incarnation(pub u64);

/// Who is at one end of a connection.
#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Greeting {
    pub node: NodeId,
    /// The first of its data folders.
    pub directory: DirectoryId,
    pub incarnation: Incarnation,
    pub is_controller: bool,
    /// The stored one, or else the configured one.
    pub cluster_id: Option<String>,
    /// `None` from an empty disk.
    pub founding_id: Option<u128>,
    pub levels: FormatLevels,
}

/// Messages may be lost, late or out of order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PeerMessage {
    pub header: Header,
    /// Batches and other bulk, which is sent as it is. A received message has at most one piece.
    pub payload: SmallVec<[Bytes; 2]>,
}

impl From<Header> for PeerMessage {
    fn from(header: Header) -> Self {
        Self { header, payload: SmallVec::new() }
    }
}

impl PeerMessage {
    pub fn payload_bytes(&self) -> usize {
        self.payload.iter().map(Bytes::len).sum()
    }

    /// Copies only a message that has not crossed the network.
    pub fn take_payload(&mut self) -> Bytes {
        let mut pieces = std::mem::take(&mut self.payload);
        if pieces.len() == 1 { pieces.remove(0) } else { pieces.concat().into() }
    }

    /// The shard that it is for, on a node with this sharding.
    pub fn shard(&self, sharding: Sharding) -> ShardId {
        match &self.header {
            Header::Group(message) => sharding.owner_of(message.key),
            Header::Prefer { key, .. } => sharding.owner_of(*key),
            Header::Call(call) => sharding.owner_of(call.key),
            // An earlier run of this node may have had more shards.
            Header::Return { id, .. } if id.shard < sharding.shard_count => ShardId(id.shard),
            _ => ShardId::FIRST,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub enum Header {
    Group(GroupMessage),
    /// Asks a leader to hand over to its partition's first replica.
    Prefer {
        key: ShardKey,
        leader: ReplicaId,
    },
    Heartbeat(Box<Heartbeat>),
    Announcements(Announcements),
    /// The payload is committed batches of the metadata log, from `from` on.
    Metadata {
        from: Offset,
    },
    /// The same from the log's start, where a snapshot begins, for a node that has not read that far.
    Snapshot {
        from: Offset,
    },
    /// The payload is a command for the controller.
    Command {
        id: CommandId,
    },
    /// The payload is its answer, which holds once the metadata log is read up to `end`.
    Answer {
        id: CommandId,
        end: Offset,
    },
    /// The command was not carried out.
    NotController {
        id: CommandId,
    },
    Call(Box<Call>),
    /// The answer to a call, in Kafka's error codes.
    Return {
        id: CallId,
        codes: Vec<i16>,
    },
    /// For the console. The transport takes it, and no shard sees it.
    Relay(Box<Relayed>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct CommandId {
    pub incarnation: Incarnation,
    pub number: u64,
}

/// All of a node's soft state that a peer needs, so that a lost one costs only time.
#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Heartbeat {
    pub incarnation: Incarnation,
    /// Rises with each, so that a late one is known.
    pub number: u64,
    pub founding: Option<Founding>,
    /// The receiver's incarnation, if the sender hears it.
    pub hears: Option<Incarnation>,
    /// It has registered, and its replicas run.
    pub is_serving: bool,
    /// It is shutting down, and takes no leadership.
    pub is_leaving: bool,
    /// Those that are online. Replicas in any other are down.
    pub directories: SmallVec<[DirectoryState; 1]>,
    /// The epoch in which the sender is the active controller.
    pub controller_epoch: Option<LeaderEpoch>,
    /// How far the sender has read the metadata log. The controller sends what follows.
    pub metadata_next: Offset,
    /// The sender has durably removed every replica that the metadata log removes below this offset.
    pub removed_below: Offset,
    /// How many of the receiver's announcements the sender has taken.
    pub announcements_taken: u64,
    /// The sender had to drop some, and can take them now.
    pub wants_announcements: bool,
}

/// A node's announcements are numbered. These are the ones after `after`, up to `through`, that still hold.
#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Announcements {
    pub incarnation: Incarnation,
    pub after: u64,
    pub through: u64,
    /// The receiver must have read the metadata log this far to know every partition.
    pub metadata_next: Offset,
    pub leaders: Vec<(TopicId, PartitionIndex, Leadership)>,
}

/// From one replica of a Raft group to another.
#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct GroupMessage {
    pub key: ShardKey,
    pub from: ReplicaId,
    pub to: ReplicaId,
    pub term: Term,
    pub say: Say,
}

#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub enum Say {
    /// The payload is the entries' bodies, back to back.
    Append {
        previous: EntryId,
        commit: RaftIndex,
        entries: Vec<EntryHeader>,
    },
    /// `hint` is set if the append after `index` was rejected.
    Appended {
        index: RaftIndex,
        commit: RaftIndex,
        hint: Option<EntryId>,
    },
    /// `round` numbers the leader's request for confirmation.
    Ping {
        commit: RaftIndex,
        round: Option<u64>,
    },
    Pong {
        commit: RaftIndex,
        round: Option<u64>,
    },
    AskVote {
        is_trial: bool,
        is_handover: bool,
        last: EntryId,
        commit: EntryId,
    },
    Vote {
        is_trial: bool,
        is_granted: bool,
        commit: EntryId,
    },
    /// The leader hands over: stand for election now.
    TakeOver,
    /// The sender no longer leads.
    Resign,
    /// For a replica that the leader's entries no longer reach. The payload is committed batches from `from` on; with
    /// no `from` it only asks where to start. `arrival` is set once they reach the leader's `applied` entry, and holds
    /// all else that is as of that entry.
    Ship {
        from: Option<Offset>,
        applied: EntryId,
        arrival: Option<Vec<u8>>,
    },
    /// The leader cannot continue a log that ends at `from`. The receiver is to empty it, and begin again at `start`.
    StartOver {
        from: Offset,
        applied: EntryId,
        start: Offset,
    },
    /// The sender needs committed batches from this offset on.
    Want {
        from: Offset,
        /// It holds no record.
        is_empty: bool,
        /// Without room it takes no batches, and may still be told to start over.
        has_room: bool,
        applied: RaftIndex,
    },
    /// Some of the sender's batches are damaged. It says so every second.
    Damaged,
    /// The leader has checked its own log. The receiver is to empty its damaged one, and begin again at `start`.
    Refill {
        applied: EntryId,
        start: Offset,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct EntryHeader {
    pub term: Term,
    pub kind: EntryKind,
    pub size_bytes: u32,
}

/// What an entry's body is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub enum EntryKind {
    /// There may be none.
    Batches,
    Members,
    Command,
}
