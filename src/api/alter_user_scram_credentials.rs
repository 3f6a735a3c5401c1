//! AlterUserScramCredentials. The client sends a salted password, and only the two keys made from it are kept.

use std::ops::RangeInclusive;

use kacrab_protocol::KafkaString;
use kacrab_protocol::generated::{
    AlterUserScramCredentialsRequestData, AlterUserScramCredentialsResponseData, AlterUserScramCredentialsResult,
    ScramCredentialUpsertion,
};

use super::{Context, access, mentions, topic_changes};
use crate::cluster::Operation;
use crate::controller::{AlterCredentials, CredentialChange, CredentialEdit};
use crate::security::credential_from_salted;
use crate::wire::{ErrorCode, Refusal, ScramHash};

pub const VERSIONS: RangeInclusive<i16> = 0..=0;

const MAX_USERS: usize = 1000;

/// A user, a mechanism, and what to set, if anything.
type Asked<'a> = (&'a KafkaString, i8, Option<&'a ScramCredentialUpsertion>);

pub async fn handle(
    context: &Context,
    request: AlterUserScramCredentialsRequestData,
) -> AlterUserScramCredentialsResponseData {
    let deletions = request.deletions.iter().map(|it| (&it.name, it.mechanism, None));
    let mut asked: Vec<Asked> =
        deletions.chain(request.upsertions.iter().map(|it| (&it.name, it.mechanism, Some(it)))).collect();
    let length = mentions::check_length(&mut asked, MAX_USERS);
    let allowed = context.access.cluster(Operation::Alter).map_err(access::denied).and(length);
    let asked = mentions::distinct(&asked, |(user, ..)| user.as_str());
    let screened = asked.iter().map(|&(asked, is_repeated)| allowed.clone().and_then(|()| read(*asked, is_repeated)));
    let verdicts = topic_changes::decide(context, screened, AlterCredentials).await;

    let mut results = Vec::new();
    for (&(&(user, _, set), _), verdict) in asked.iter().zip(verdicts) {
        if verdict.is_ok() {
            let (who, deed) = (context.access.requester.principal(), if set.is_some() { "set" } else { "deleted" });
            tracing::info!("{who:?} {deed} a SCRAM credential of user {:?}", user.as_str());
        }
        let (user, (error_code, error_message)) = (user.clone(), topic_changes::error_fields(&verdict));
        results.push(AlterUserScramCredentialsResult { user, error_code, error_message, ..Default::default() });
    }
    AlterUserScramCredentialsResponseData { results, ..Default::default() }
}

fn read((user, mechanism, set): Asked, is_repeated: bool) -> Result<CredentialChange, Refusal> {
    if is_repeated {
        let message = "the request names this user more than once; change one credential of a user at a time";
        return Err(Refusal::new(ErrorCode::DuplicateResource, message));
    }
    let hash = ScramHash::from_wire(mechanism).ok_or_else(|| {
        Refusal::new(
            ErrorCode::UnsupportedSaslMechanism,
            "the mechanism is unknown; use SCRAM-SHA-256 or SCRAM-SHA-512",
        )
    })?;
    let edit = match set {
        None => CredentialEdit::Delete,
        Some(set) if set.salted_password.is_empty() => {
            return Err(Refusal::new(ErrorCode::UnacceptableCredential, "the salted password is empty; give one"));
        }
        Some(set) => {
            let iterations = set.iterations.try_into().unwrap_or(0);
            CredentialEdit::Set(credential_from_salted(hash, &set.salted_password, set.salt.to_vec(), iterations))
        }
    };
    Ok(CredentialChange { user: user.to_string(), hash, edit })
}
