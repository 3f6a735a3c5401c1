//! ApiVersions: what this listener serves, and the features that clients may use.

use std::ops::RangeInclusive;

use kacrab_protocol::generated::{
    ApiKey, ApiVersion, ApiVersionsRequestData, ApiVersionsResponseData, FinalizedFeatureKey, SupportedFeatureKey,
};

use super::table::{APIS, Api};
use super::{Hangup, Request, Response};
use crate::config::Listener;
use crate::wire::ErrorCode;

pub const VERSIONS: RangeInclusive<i16> = 0..=4;

/// Each has the one level that is built, so it is both the whole supported range and the finalized level. As in Kafka,
/// a feature that is not listed is at level 0: the voters are fixed, and there are no share or streams groups.
pub const FEATURES: [(&str, i16, &str); 3] = [
    ("group.version", 1, "The consumer group protocol (KIP-848)."),
    (
        "metadata.version",
        30,
        "Tools show it as 4.3-IV0. It names the Kafka release that is matched, and no stored format.",
    ),
    ("transaction.version", 2, "Transactions with an epoch for each (KIP-890), beside the older protocol."),
];

/// It must rise whenever [`FEATURES`] changes, since a client keeps the levels with the highest epoch that it has seen.
const FEATURES_EPOCH: i64 = 1;

pub fn handle(listener: &Listener, mut request: Request) -> Result<Response, Hangup> {
    let header = request.response_header();
    if !VERSIONS.contains(&request.version) {
        // Every client can read the oldest layout.
        let response = listing(ErrorCode::UnsupportedVersion, |api| api.key == ApiKey::ApiVersions);
        return header.respond(|frame| response.write(frame, 0));
    }
    let client = ApiVersionsRequestData::read(&mut request.body, request.version)?;
    let is_named =
        [client.client_software_name, client.client_software_version].iter().all(|name| is_plain(name.as_bytes()));
    let response = if request.version < 3 || is_named {
        with_features(listing(ErrorCode::None, |api| api.is_on(listener)))
    } else {
        listing(ErrorCode::InvalidRequest, |_| false)
    };
    header.respond(|frame| response.write(frame, request.version))
}

/// Kafka's rule for a client's name and version: letters and digits, with dots and dashes between.
fn is_plain(name: &[u8]) -> bool {
    [name.first(), name.last()].iter().all(|end| end.is_some_and(u8::is_ascii_alphanumeric))
        && name.iter().all(|byte| byte.is_ascii_alphanumeric() || b".-".contains(byte))
}

fn listing(error: ErrorCode, is_listed: impl Fn(&Api) -> bool) -> ApiVersionsResponseData {
    let describe = |api: &Api| ApiVersion {
        api_key: api.key as i16,
        min_version: *api.versions.start(),
        max_version: *api.versions.end(),
        ..ApiVersion::default()
    };
    let mut api_keys: Vec<_> = APIS.iter().filter(|api| is_listed(api)).map(describe).collect();
    api_keys.sort_by_key(|api| api.api_key);
    ApiVersionsResponseData { error_code: error.code(), api_keys, ..ApiVersionsResponseData::default() }
}

/// Versions before 3 leave them out.
fn with_features(response: ApiVersionsResponseData) -> ApiVersionsResponseData {
    let supported = |(name, level, _): (&str, i16, _)| SupportedFeatureKey {
        name: name.to_owned().into(),
        min_version: level,
        max_version: level,
        ..Default::default()
    };
    let finalized = |(name, level, _): (&str, i16, _)| FinalizedFeatureKey {
        name: name.to_owned().into(),
        min_version_level: level,
        max_version_level: level,
        ..Default::default()
    };
    ApiVersionsResponseData {
        supported_features: FEATURES.map(supported).into(),
        finalized_features: FEATURES.map(finalized).into(),
        finalized_features_epoch: FEATURES_EPOCH,
        ..response
    }
}
