//! The names that groups deal in. Each owns its text, so none keeps a request's frame alive.

use std::fmt;
use std::sync::Arc;

use kacrab_protocol::KafkaString;

use super::limits::MEMBER_ID_PREFIX_MAX_BYTES;
use crate::wire::ErrorCode;

macro_rules! name {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
        pub struct $name(Arc<str>);

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }

            pub fn to_wire(&self) -> KafkaString {
                self.as_str().to_owned().into()
            }
        }

        impl From<&str> for $name {
            fn from(text: &str) -> Self {
                Self(text.into())
            }
        }

        impl From<&KafkaString> for $name {
            fn from(text: &KafkaString) -> Self {
                text.as_str().into()
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(formatter)
            }
        }
    };
}

name!(
    /// A client's `group.id`.
    GroupId
);
name!(
    /// What the coordinator calls one process while it is in a group.
    MemberId
);
name!(
    /// A static member's `group.instance.id`, which outlives its processes.
    InstanceId
);
name!(
    /// The topic of a committed offset.
    TopicName
);

impl MemberId {
    /// The protocol sends "no member id" as an empty string.
    pub fn from_wire(text: &KafkaString) -> Option<Self> {
        (!text.is_empty()).then(|| text.into())
    }

    /// The prefix and a version 4 UUID, as Kafka forms it. Assignors sort members by id, so the prefix matters.
    pub(super) fn generate(prefix: &str, random: &mut fastrand::Rng) -> Self {
        let prefix = &prefix[..prefix.floor_char_boundary(MEMBER_ID_PREFIX_MAX_BYTES)];
        let (time, node) = (random.u32(..), random.u64(..1 << 48));
        let (middle, version, variant) = (random.u16(..), random.u16(0x4000..0x5000), random.u16(0x8000..0xc000));
        Self(format!("{prefix}-{time:08x}-{middle:04x}-{version:04x}-{variant:04x}-{node:012x}").into())
    }
}

/// The member that a request is from, unless a newer process has taken its instance id.
///
/// If the request has an instance id, `holder` is the member that holds it, if any.
pub(super) fn identify(
    id: Option<&MemberId>,
    holder: Option<Option<&MemberId>>,
    is_member: impl Fn(&MemberId) -> bool,
) -> Result<MemberId, ErrorCode> {
    match holder {
        Some(None) => Err(ErrorCode::UnknownMemberId),
        Some(holder) if holder != id => Err(ErrorCode::FencedInstanceId),
        _ => id.filter(|id| is_member(id)).cloned().ok_or(ErrorCode::UnknownMemberId),
    }
}

/// How many rounds of joins a group has completed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Generation(pub i32);

impl Generation {
    pub fn from_wire(value: i32) -> Option<Self> {
        (value >= 0).then_some(Self(value))
    }

    /// Generations are only compared for equality, so the count may start over. It must not turn negative.
    pub(super) fn next(self) -> Self {
        Self(self.0.checked_add(1).unwrap_or(1))
    }
}
