//! Kafka's error codes, with the words that go beside one.

pub use kacrab_protocol::generated::ErrorCode;

/// Whether Kafka's producers send a batch again after this error. The library's list lacks those named here.
pub fn is_retried(code: ErrorCode) -> bool {
    use ErrorCode::{
        ConcurrentTransactions, FencedLeaderEpoch, InconsistentTopicId, KafkaStorageError, UnknownLeaderEpoch,
    };
    code.is_retriable()
        || matches!(
            code,
            KafkaStorageError | FencedLeaderEpoch | UnknownLeaderEpoch | InconsistentTopicId | ConcurrentTransactions
        )
}

/// Why a request, or one part of it, was not carried out.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, rkyv::Archive, rkyv::Serialize, rkyv::Deserialize)]
#[error("{message}")]
pub struct Refusal {
    #[rkyv(with = CodeNumber)]
    pub code: ErrorCode,
    pub message: String,
}

/// An error code as it travels between nodes.
#[derive(rkyv::Archive, rkyv::Serialize, rkyv::Deserialize)]
#[rkyv(remote = ErrorCode)]
pub struct CodeNumber(#[rkyv(getter = ErrorCode::code)] i16);

impl From<CodeNumber> for ErrorCode {
    fn from(number: CodeNumber) -> Self {
        number.0.into()
    }
}

impl Refusal {
    pub fn new(code: ErrorCode, message: impl Into<String>) -> Self {
        Self { code, message: message.into() }
    }
}
