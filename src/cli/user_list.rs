//! `penstock user list`.

use super::connection::{Connection, Outcome};
use super::output::table;
use crate::admin::users::{self, UserCredential};

/// List SCRAM users.
#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    connection: Connection,
}

pub fn run(arguments: &Arguments) -> Outcome {
    arguments.connection.run(async |client| {
        let credentials = users::list(client).await?;
        arguments.connection.show(&credentials, || user_table(&credentials))
    })
}

pub fn user_table(credentials: &[UserCredential]) -> String {
    let rows = credentials.iter().map(|it| [it.name.clone(), it.mechanism.into(), it.iterations.to_string()]);
    table("USER MECHANISM ITERATIONS", rows)
}
