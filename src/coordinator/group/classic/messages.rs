//! What members say and are told, apart from any version of the wire format.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use kacrab_protocol::KafkaString;

use crate::coordinator::group::ids::{Generation, InstanceId, MemberId};
use crate::wire::ErrorCode;

/// One way of assigning that a member offers. Only the group's leader reads the metadata.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Protocol {
    pub name: String,
    pub metadata: Bytes,
}

/// What a member says of itself when it joins.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Profile {
    pub instance_id: Option<InstanceId>,
    pub client_id: String,
    pub client_host: String,
    pub session_timeout: Duration,
    pub rebalance_timeout: Duration,
    /// The preferred one first.
    pub protocols: Vec<Protocol>,
}

impl Profile {
    /// Every text that may end up in a record.
    pub(in crate::coordinator::group) fn texts(&self) -> impl Iterator<Item = &str> {
        let names = self.protocols.iter().map(|protocol| protocol.name.as_str());
        names.chain([self.client_id.as_str(), &self.client_host]).chain(self.instance_id.iter().map(InstanceId::as_str))
    }
}

#[derive(Clone, Debug)]
pub struct JoinRequest {
    pub member_id: Option<MemberId>,
    pub protocol_type: String,
    pub profile: Profile,
    /// Why the client says that it joins.
    pub reason: Option<String>,
    /// The client knows MEMBER_ID_REQUIRED, which keeps its retries from filling the group with ghosts.
    pub can_take_member_id_first: bool,
    /// The client can be told that it leads but must not assign.
    pub can_skip_assignment: bool,
}

pub type JoinResult = Result<Joined, JoinRefusal>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Joined {
    pub member_id: MemberId,
    pub generation: Generation,
    pub protocol_type: Option<String>,
    pub protocol: Option<String>,
    pub leader: Option<MemberId>,
    pub skip_assignment: bool,
    /// Empty for all but the leader.
    pub members: Vec<JoinedMember>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JoinedMember {
    pub id: MemberId,
    pub instance_id: Option<InstanceId>,
    pub metadata: Bytes,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum JoinRefusal {
    /// The client is to join again under this id.
    MemberIdRequired(MemberId),
    Code(ErrorCode),
}

impl From<ErrorCode> for JoinRefusal {
    fn from(code: ErrorCode) -> Self {
        Self::Code(code)
    }
}

/// Who a request says that it is from. A commit from outside the group claims nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Claim {
    pub member_id: Option<MemberId>,
    pub instance_id: Option<InstanceId>,
    pub generation: Option<Generation>,
}

impl Claim {
    pub fn from_wire(member_id: &KafkaString, instance_id: Option<&KafkaString>, generation: i32) -> Self {
        Self {
            member_id: MemberId::from_wire(member_id),
            instance_id: instance_id.map(InstanceId::from),
            generation: Generation::from_wire(generation),
        }
    }
}

#[derive(Clone, Debug)]
pub struct SyncRequest {
    pub claim: Claim,
    pub protocol_type: Option<String>,
    pub protocol: Option<String>,
    /// Only the leader's count.
    pub assignments: BTreeMap<MemberId, Bytes>,
}

pub type SyncResult = Result<Synced, ErrorCode>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Synced {
    pub protocol_type: Option<String>,
    pub protocol: Option<String>,
    pub assignment: Bytes,
}

/// A member to remove. An administrator names a static one by its instance id alone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Leaver {
    pub member_id: Option<MemberId>,
    pub instance_id: Option<InstanceId>,
    pub reason: Option<String>,
}
