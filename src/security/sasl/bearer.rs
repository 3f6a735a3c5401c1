//! OAUTHBEARER (RFC 7628), with JSON web tokens that an issuer's published keys have signed.

use std::time::Duration;

use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{Validation, get_current_timestamp};
use serde_json::Value;

use super::key_set::KeySet;
use super::{check_acts_for_itself, scram};
use crate::config::TokenCheck;
use crate::security::audit::cut;

pub(super) const REFUSAL: &str = r#"{"status":"invalid_token"}"#;
const SEPARATOR: char = '\u{1}';

pub(super) fn message(token: &str) -> String {
    format!("n,,{SEPARATOR}auth=Bearer {token}{SEPARATOR}{SEPARATOR}")
}

pub(super) struct TokenJudge {
    settings: TokenCheck,
    keys: KeySet,
}

impl TokenJudge {
    pub fn open(settings: &TokenCheck) -> Result<Self, String> {
        Ok(Self { settings: settings.clone(), keys: KeySet::open(settings)? })
    }

    /// Returns the user, and how long the token lasts.
    pub fn check(&self, message: &str) -> Result<(String, Duration), String> {
        let (acts_for, token) = parse(message).ok_or("its message is not of the OAUTHBEARER mechanism")?;
        let claims = self.verify(token)?;
        let claim = &self.settings.subject_claim;
        let user = claims[claim].as_str().map(str::trim).filter(|user| !user.is_empty());
        let user = user.ok_or_else(|| format!("its token names no user in the claim {claim:?}"))?;
        check_acts_for_itself(user, &scram::unescape(acts_for))?;
        let expiry = claims["exp"].as_f64().unwrap_or(0.0) as u64;
        Ok((user.to_owned(), Duration::from_secs(expiry.saturating_sub(get_current_timestamp()))))
    }

    fn verify(&self, token: &str) -> Result<Value, String> {
        let header = jsonwebtoken::decode_header(token).or(Err("its token is not a signed JWT"))?;
        let mut cause = format!(
            "its token is signed by the key {:?}, which the issuer does not list",
            cut(header.kid.as_deref().unwrap_or_default())
        );
        for key in self.keys.find(header.kid.as_deref()) {
            cause =
                match jsonwebtoken::decode::<Value>(token, &key, &self.rules(Validation::new_for_family(key.family())))
                {
                    Ok(token) if token.claims["iat"].is_number() => return Ok(token.claims),
                    Ok(_) => return Err("its token lacks the claim \"iat\"".into()),
                    Err(error) => match error.kind() {
                        ErrorKind::InvalidSignature | ErrorKind::InvalidAlgorithm => {
                            "its token's signature is wrong".into()
                        }
                        kind => return Err(format!("its token {}", describe(kind))),
                    },
                };
        }
        Err(cause)
    }

    fn rules(&self, mut rules: Validation) -> Validation {
        (rules.leeway, rules.validate_nbf) = (self.settings.clock_skew.as_secs(), true);
        if let Some(issuer) = &self.settings.issuer {
            rules.set_issuer(&[issuer]);
            rules.required_spec_claims.insert("iss".into());
        }
        if !self.settings.audiences.is_empty() {
            rules.set_audience(&self.settings.audiences);
            rules.required_spec_claims.insert("aud".into());
        }
        rules
    }
}

/// Whom it acts for, and its token. As in Kafka, extensions that nothing knows are passed over.
fn parse(message: &str) -> Option<(&str, &str)> {
    let mut parts = message.split(SEPARATOR);
    let acts_for = parts.next()?.strip_prefix("n,")?.strip_suffix(',')?;
    let (scheme, token) = parts.find_map(|pair| pair.strip_prefix("auth="))?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some((acts_for.strip_prefix("a=").unwrap_or(acts_for), token.trim()))
}

fn describe(kind: &ErrorKind) -> String {
    match kind {
        ErrorKind::ExpiredSignature => "has expired".into(),
        ErrorKind::ImmatureSignature => "is not valid yet".into(),
        ErrorKind::InvalidIssuer => "is not from sasl.oauthbearer.expected.issuer".into(),
        ErrorKind::InvalidAudience => "is not for sasl.oauthbearer.expected.audience".into(),
        ErrorKind::MissingRequiredClaim(claim) => format!("lacks the claim {claim:?}"),
        _ => "is malformed".into(),
    }
}
