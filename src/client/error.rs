//! A failure is one of Kafka's codes with words for a person, whether a broker or the network caused it.

use std::fmt::Display;

use kacrab_protocol::KafkaString;

use crate::wire::{ErrorCode, Refusal};

pub type Error = Refusal;
pub type Result<T> = std::result::Result<T, Error>;

/// A response's code, with the broker's own words if it sent any.
pub fn check(code: i16, message: Option<&KafkaString>) -> Result<()> {
    let code = ErrorCode::from(code);
    let own = message.map(KafkaString::as_str).filter(|text| !text.is_empty());
    let message = match (code, own) {
        (ErrorCode::None, _) => return Ok(()),
        (ErrorCode::TopicAuthorizationFailed, _) => "not authorized; this user needs an ACL on the topic".into(),
        (ErrorCode::GroupAuthorizationFailed, _) => "not authorized; this user needs an ACL on the group".into(),
        (ErrorCode::ClusterAuthorizationFailed, _) => "not authorized; this user needs an ACL on the cluster".into(),
        (_, Some(text)) => text.to_owned(),
        (ErrorCode::UnknownTopicOrPartition, _) => "it does not exist; see `penstock topic list`".into(),
        (ErrorCode::GroupIdNotFound, _) => "it does not exist; see `penstock group list`".into(),
        (ErrorCode::InvalidTopicException, _) => "not a name that a topic can have, or one that is reserved".into(),
        (ErrorCode::NonEmptyGroup, _) => "it has members; stop them first".into(),
        (ErrorCode::LeaderNotAvailable, _) => "it has no leader; see `penstock cluster status`".into(),
        _ => code.to_string(),
    };
    Err(Error::new(code, message))
}

/// For `map_err`: puts the thing that failed before the cause.
pub fn about(subject: impl Display) -> impl FnOnce(Error) -> Error {
    move |error| Error::new(error.code, format!("{subject}: {error}"))
}

/// Whether an ACL is lacking.
pub fn is_denied(error: &Error) -> bool {
    use ErrorCode::{ClusterAuthorizationFailed, GroupAuthorizationFailed, TopicAuthorizationFailed};
    matches!(error.code, TopicAuthorizationFailed | GroupAuthorizationFailed | ClusterAuthorizationFailed)
}

pub fn unanswered() -> Error {
    Error::new(ErrorCode::UnknownServerError, "the broker left it out of its answer")
}
