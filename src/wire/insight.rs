//! What Penstock knows of traffic, lag and groups, as it travels in [`super::extension`]'s field.
//!
//! | API | The request has | The response has |
//! |---|---|---|
//! | ListOffsets, for each partition | [`PartitionQuestion`] | [`PartitionInsight`] |
//! | DescribeGroups | [`GroupQuestion`] | [`GroupInsight`], for each group |
//! | OffsetCommit | [`Lift`] | [`Lifted`] |

use serde::{Deserialize, Serialize};

/// Later partitions of a request get no keys.
pub const KEYED_PARTITIONS_PER_REQUEST: usize = 128;

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct PartitionQuestion {
    /// A group's offset. The response's own offset and timestamp are then those of the first record from there on.
    pub unread_from: Option<i64>,
    pub wants_keys: bool,
}

/// Rates are averages over about a minute, counted by the present leader.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PartitionInsight {
    pub records_per_second: f64,
    pub bytes_per_second: f64,
    /// The averages take the time before this for idle.
    pub counted_seconds: f64,
    pub idle_seconds: f64,
    /// Only for one who may read the topic.
    pub keys: Option<KeySample>,
    pub unread_age_ms: Option<i64>,
    /// Until retention may delete the first unread record, if it ever will.
    pub unread_kept_ms: Option<i64>,
}

/// Shares are of the partition's records.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct KeySample {
    /// The heaviest first.
    pub heaviest: Vec<SampledKey>,
    pub unkeyed_share: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SampledKey {
    pub bytes: Vec<u8>,
    /// `bytes` is only its beginning.
    pub is_cut: bool,
    pub share: f64,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct GroupQuestion {
    pub wants_history: bool,
}

/// It lists only topics that the asker may describe.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct GroupInsight {
    /// For each topic, the records a second by which the group's offset in each partition advances.
    pub paces: Vec<(String, Vec<(i32, f32)>)>,
    pub gates: Vec<Gate>,
    /// The oldest first.
    pub history: Vec<Rebalance>,
}

/// A new partition that a group may not read yet.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Gate {
    pub topic: String,
    pub partition: i32,
    /// The partition that its keys came from.
    pub parent: i32,
    pub waits_for: Awaited,
    /// The offset that the group must commit on the parent, once that is known.
    pub barrier: Option<i64>,
    pub committed: Option<i64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Awaited {
    /// Producers are still given time to learn the new count.
    Settling,
    /// The group has not reached the barrier.
    Commit,
    /// The parent is behind a gate itself.
    ParentGate,
}

/// Opens a group's gates on these partitions, whatever it has read.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Lift {
    pub topic: String,
    pub partitions: Vec<i32>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Lifted {
    pub error_code: i16,
    /// Those that had a gate.
    pub partitions: Vec<i32>,
}

/// It is also what `__consumer_offsets` stores.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rebalance {
    pub began_ms: i64,
    pub ending: Ending,
    pub duration_ms: Option<u64>,
    /// `classic` or `consumer`.
    pub protocol: String,
    /// The generation or group epoch that it led to.
    pub generation: Option<i32>,
    pub members: Option<usize>,
    /// Of the subscribed topics, at its end.
    pub partitions: Option<usize>,
    /// Those of them that no member got, as behind a gate.
    pub unassigned_count: Option<usize>,
    /// The first few, of `cause_count`.
    pub causes: Vec<Cause>,
    pub cause_count: usize,
    /// The first few. `moved_count` counts all the partitions, and is `None` if the assignments cannot be compared.
    pub moves: Vec<Move>,
    pub moved_count: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Running,
    Finished,
    /// Its coordinator failed, or the group changed its protocol.
    Interrupted,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cause {
    pub kind: CauseKind,
    pub member_id: Option<String>,
    pub instance_id: Option<String>,
    pub client_id: Option<String>,
    pub client_host: Option<String>,
    /// In the client's own words.
    pub stated_reason: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CauseKind {
    Joined,
    Left,
    SessionTimedOut,
    MissedRejoin,
    SubscriptionChanged,
    PartitionsChanged,
    /// With the same subscription, as a cooperative member does once it has given partitions up.
    Rejoined,
    /// A static member has a new process.
    Restarted,
    GateOpened,
    ProtocolChanged,
    /// The group has met a limit on its members or their assignments.
    LimitReached,
}

impl CauseKind {
    /// As JSON spells it.
    pub fn name(self) -> String {
        serde_json::to_value(self).ok().and_then(|name| Some(name.as_str()?.to_owned())).unwrap_or_default()
    }
}

/// Partitions of one topic that went from one member to another. `None` is nobody.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Move {
    pub topic: String,
    pub partitions: Vec<i32>,
    pub from: Option<String>,
    pub to: Option<String>,
}

/// Rates are exponential averages with this time constant, so that those of different nodes can be compared.
pub const AVERAGE_SECONDS: f64 = 60.0;

/// What is left of an average after this long.
pub fn fading(elapsed_seconds: f64) -> f64 {
    (-elapsed_seconds / AVERAGE_SECONDS).exp()
}
