//! What is said for a user of the console.

use std::net::IpAddr;

use rkyv::{Archive, Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Relayed {
    pub(super) id: u64,
    pub(super) step: Step,
}

#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub(super) enum Step {
    /// `host` is the browser's.
    Ask { host: IpAddr, purpose: Purpose },
    /// The payload is the next part of a response.
    Piece,
    /// The size shows whether a piece was lost.
    Done { outcome: Result<Outcome, RelayError>, size_bytes: u32 },
}

#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub enum Purpose {
    /// What the broker wants of its users.
    Door,
    /// The payload is the user's password, or with no user a token.
    Login { user: Option<String> },
    /// The payload is a Kafka request without its length. The asking node vouches for the user.
    Request { user: Option<String> },
}

#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub enum Outcome {
    Door(Door),
    Admitted {
        user: String,
        lifetime_ms: Option<u64>,
    },
    /// The pause is what the user's quotas ask for.
    Answered {
        pause_ms: u64,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub enum Door {
    Open,
    /// With neither, only certificates name users.
    Locked {
        takes_passwords: bool,
        takes_tokens: bool,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize, thiserror::Error)]
pub enum RelayError {
    #[error("it needs a login")]
    NeedsLogin,
    #[error("it refused the login")]
    WrongLogin,
    #[error("it is busy with other users of the console; try again")]
    Busy,
    #[error("it is not serving clients yet; try again")]
    NotReady,
    #[error("it does not answer")]
    Silent,
    #[error("the request or its response is too large for the console; use the command line")]
    TooLarge,
    #[error("{0}")]
    Failed(String),
}
