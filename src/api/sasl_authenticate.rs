//! SaslAuthenticate: one step of a login.

use std::ops::RangeInclusive;

use kacrab_protocol::generated::{SaslAuthenticateRequestData, SaslAuthenticateResponseData};

use super::{Client, Hangup, Request, Response, topic_changes};

pub const VERSIONS: RangeInclusive<i16> = 0..=2;

const FIRST_WITH_LIFETIME: i16 = 1;

pub async fn handle(client: &Client, mut request: Request) -> Result<Response, Hangup> {
    let (header, version) = (request.response_header(), request.version);
    let message = SaslAuthenticateRequestData::read(&mut request.body, version)?.auth_bytes;
    let step = client.session.step(&message).await?;
    let (error_code, error_message) = topic_changes::error_fields(&step);
    let (reply, lifetime) = step.unwrap_or_default();
    // Zero would mean for ever.
    let lifetime_ms =
        lifetime.filter(|_| version >= FIRST_WITH_LIFETIME).map(|it| it.as_millis().clamp(1, i64::MAX as u128));
    let response = SaslAuthenticateResponseData {
        error_code,
        error_message,
        auth_bytes: reply.into(),
        session_lifetime_ms: lifetime_ms.unwrap_or(0) as i64,
        ..Default::default()
    };
    header.respond(|frame| response.write(frame, version))
}
