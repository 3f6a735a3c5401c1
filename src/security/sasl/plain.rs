//! PLAIN (RFC 4616), against the users of a JAAS entry.

use std::collections::BTreeMap;

use aws_lc_rs::constant_time::verify_slices_are_equal;
use aws_lc_rs::digest::{SHA256, digest};

use super::{LoginFailure, check_acts_for_itself, wrong_password};
use crate::config::Secret;

pub(super) fn message(user: &str, password: &Secret) -> String {
    format!("\0{user}\0{}", password.reveal())
}

/// Returns the user.
pub(super) fn check(users: &BTreeMap<String, Secret>, message: &str) -> Result<String, LoginFailure> {
    let [acts_for, user, password] = message.splitn(4, '\0').collect::<Vec<_>>()[..] else {
        return Err("its message is not of the PLAIN mechanism".into());
    };
    let known = users.get(user);
    // Digests, so that the time says nothing of the length either.
    let [given, expected] = [password, known.map_or("", Secret::reveal)].map(|text| digest(&SHA256, text.as_bytes()));
    if verify_slices_are_equal(given.as_ref(), expected.as_ref()).is_err() || known.is_none() || password.is_empty() {
        return Err(wrong_password(user, known.is_some()));
    }
    check_acts_for_itself(user, acts_for).map_err(LoginFailure::Refused)?;
    Ok(user.to_owned())
}
