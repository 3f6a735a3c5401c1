//! SaslHandshake: a client chooses its mechanism, at first or to log in again.

use std::ops::RangeInclusive;

use kacrab_protocol::KafkaString;
use kacrab_protocol::generated::{SaslHandshakeRequestData, SaslHandshakeResponseData};

use super::{Client, Hangup, Request, Response};
use crate::wire::ErrorCode;

pub const VERSIONS: RangeInclusive<i16> = 0..=1;

/// After version 0, the mechanism's messages come as bare frames.
const FIRST_WITH_SASL_AUTHENTICATE: i16 = 1;

pub fn handle(client: &Client, mut request: Request) -> Result<Response, Hangup> {
    let (header, version) = (request.response_header(), request.version);
    let asked = SaslHandshakeRequestData::read(&mut request.body, version)?;
    let begun = client.session.begin(asked.mechanism.as_str(), version < FIRST_WITH_SASL_AUTHENTICATE);
    let mechanisms = client.session.mechanisms().map(|mechanism| KafkaString::from_static(mechanism.name())).collect();
    let error_code = begun.err().unwrap_or(ErrorCode::None).code();
    header.respond(|frame| {
        SaslHandshakeResponseData { error_code, mechanisms, ..Default::default() }.write(frame, version)
    })
}
