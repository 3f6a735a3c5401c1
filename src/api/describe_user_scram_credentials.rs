//! DescribeUserScramCredentials: each user's mechanisms and iterations, and nothing of the keys.

use std::ops::RangeInclusive;

use kacrab_protocol::generated::{
    CredentialInfo, DescribeUserScramCredentialsRequestData, DescribeUserScramCredentialsResponseData,
    DescribeUserScramCredentialsResult,
};

use super::{Context, access, mentions, topic_changes};
use crate::cluster::{Image, Operation};
use crate::wire::{ErrorCode, Refusal, ScramHash};

pub const VERSIONS: RangeInclusive<i16> = 0..=0;

pub async fn handle(
    context: &Context,
    request: DescribeUserScramCredentialsRequestData,
) -> DescribeUserScramCredentialsResponseData {
    let allowed = context.access.cluster(Operation::Describe).map_err(access::denied);
    let (image, named) = (context.image(), request.users.unwrap_or_default());
    let mut users: Vec<_> = match allowed {
        Err(_) => Vec::new(),
        Ok(()) if named.is_empty() => image.credentials().map(|(user, ..)| (user, false)).collect(),
        Ok(()) => {
            let distinct = mentions::distinct(&named, |user| user.name.as_str());
            distinct.into_iter().map(|(user, is_repeated)| (user.name.as_str(), is_repeated)).collect()
        }
    };
    users.dedup();
    let results = users.into_iter().map(|(user, is_repeated)| describe(&image, user, is_repeated)).collect();
    let (error_code, error_message) = topic_changes::error_fields(&allowed);
    DescribeUserScramCredentialsResponseData { error_code, error_message, results, ..Default::default() }
}

fn describe(image: &Image, user: &str, is_repeated: bool) -> DescribeUserScramCredentialsResult {
    let info = |hash| {
        let iterations = image.credential(user, hash)?.iterations as i32;
        Some(CredentialInfo { mechanism: hash as i8, iterations, ..Default::default() })
    };
    let found = match ScramHash::ALL.into_iter().filter_map(info).collect::<Vec<_>>() {
        _ if is_repeated => Err(Refusal::new(ErrorCode::DuplicateResource, "the user is named twice; name it once")),
        infos if infos.is_empty() => Err(Refusal::new(ErrorCode::ResourceNotFound, "the user has no SCRAM credential")),
        infos => Ok(infos),
    };
    let (error_code, error_message) = topic_changes::error_fields(&found);
    let (user, credential_infos) = (user.to_owned().into(), found.unwrap_or_default());
    DescribeUserScramCredentialsResult { user, error_code, error_message, credential_infos, ..Default::default() }
}
