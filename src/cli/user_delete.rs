//! `penstock user delete`.

use super::connection::{Connection, Outcome};
use super::consent::Consent;
use super::output::counted;
use super::user_list::user_table;
use super::user_password;
use crate::admin::users;
use crate::wire::ScramHash;

/// Delete a SCRAM user. The user's ACLs and open connections stay.
#[derive(clap::Args)]
pub struct Arguments {
    name: String,
    /// Only the credential for SCRAM-SHA-256 or SCRAM-SHA-512.
    #[arg(short, long, value_parser = user_password::mechanism)]
    mechanism: Option<ScramHash>,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    connection: Connection,
}

pub fn run(arguments: &Arguments) -> Outcome {
    let Arguments { name, mechanism, consent, connection } = arguments;
    connection.run(async |client| {
        let mut held = users::list(client).await?;
        held.retain(|it| it.name == *name && mechanism.is_none_or(|hash| hash == it.hash));
        if held.is_empty() {
            return Err(format!("user {name:?} has no such credential; see `penstock user list`").into());
        }
        let (count, mut text) = (counted(held.len(), "credential"), String::new());
        if consent.is_given(connection, &user_table(&held), &format!("delete {count}"))? {
            for credential in &held {
                users::delete(client, credential).await?;
            }
            text = format!("Deleted {count}.");
        }
        connection.show(&serde_json::json!({ "dry_run": consent.dry_run, "users": held }), || text)
    })
}
