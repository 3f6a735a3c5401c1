//! Setting and deleting SCRAM credentials.

use rkyv::{Archive, Deserialize, Serialize};

use super::{Controller, Decision, Verdicts, limits};
use crate::cluster::{Credential, MetadataRecord, SCRAM_ITERATIONS};
use crate::wire::{ErrorCode, Refusal, ScramHash};

const CLUSTER_MAX_CREDENTIALS: usize = 100_000;
/// Of a user's name, and of a salt.
const FIELD_MAX_BYTES: usize = 500;

/// No user is named twice.
#[derive(Clone, Debug, Archive, Serialize, Deserialize)]
pub struct AlterCredentials(pub Vec<CredentialChange>);

#[derive(Clone, Debug, Archive, Serialize, Deserialize)]
pub struct CredentialChange {
    pub user: String,
    pub hash: ScramHash,
    pub edit: CredentialEdit,
}

#[derive(Clone, Debug, Archive, Serialize, Deserialize)]
pub enum CredentialEdit {
    Set(Credential),
    /// Leaves one that exists alone.
    Seed(Credential),
    Delete,
}

impl Controller {
    pub(super) fn alter_credentials(&self, changes: Vec<CredentialChange>) -> Decision<Verdicts<()>> {
        let (mut records, mut count) = (Vec::new(), self.image.credentials().len());
        let decide = |CredentialChange { user, hash, edit }| {
            check_length("user's name", user.len())?;
            let credential = match (edit, self.image.credential(&user, hash).is_some()) {
                (CredentialEdit::Seed(_), true) => return Ok(()),
                (CredentialEdit::Delete, true) => None,
                (CredentialEdit::Delete, false) => {
                    let message = "the user has no credential for this mechanism; describe the users to see who has";
                    return Err(Refusal::new(ErrorCode::ResourceNotFound, message));
                }
                (CredentialEdit::Set(credential) | CredentialEdit::Seed(credential), exists) => {
                    check(&credential)?;
                    if !exists {
                        limits::check_total("SCRAM credentials", count, CLUSTER_MAX_CREDENTIALS)?;
                        count += 1;
                    }
                    Some(credential)
                }
            };
            records.push(MetadataRecord::CredentialSet { user, hash, credential });
            Ok(())
        };
        let reply = changes.into_iter().map(decide).collect();
        Decision { records, reply }
    }
}

fn check(credential: &Credential) -> Result<(), Refusal> {
    check_length("salt", credential.salt.len())?;
    if SCRAM_ITERATIONS.contains(&credential.iterations) {
        return Ok(());
    }
    let message =
        format!("the iterations are out of range; use {} to {}", SCRAM_ITERATIONS.start(), SCRAM_ITERATIONS.end());
    Err(Refusal::new(ErrorCode::UnacceptableCredential, message))
}

fn check_length(what: &str, size_bytes: usize) -> Result<(), Refusal> {
    if (1..=FIELD_MAX_BYTES).contains(&size_bytes) {
        return Ok(());
    }
    let message = format!("the {what} has {size_bytes} bytes; give it from 1 to {FIELD_MAX_BYTES}");
    Err(Refusal::new(ErrorCode::UnacceptableCredential, message))
}
