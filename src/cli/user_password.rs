//! `penstock user create` and `penstock user alter`. No flag takes a password, since others can read a command line.

use std::io::{self, BufRead, IsTerminal, Read};

use super::connection::{Connection, Outcome};
use super::output::escaped;
use crate::admin::users::{self, UserCredential};
use crate::cluster::SCRAM_ITERATIONS;
use crate::config::{Mechanism, Secret};
use crate::wire::ScramHash;

const PASSWORD_MAX_BYTES: usize = 4 << 10;

#[derive(clap::Args)]
pub struct Arguments {
    name: String,
    /// SCRAM-SHA-256 or SCRAM-SHA-512 [default: both for a new user, or else those that the user has]
    #[arg(short, long, value_parser = mechanism)]
    mechanism: Option<ScramHash>,
    /// Rounds of hashing [default: 4096, or as many as before]
    #[arg(long, value_parser = clap::value_parser!(i32).range(i64::from(*SCRAM_ITERATIONS.start())..=i64::from(*SCRAM_ITERATIONS.end())))]
    iterations: Option<i32>,
    #[command(flatten)]
    connection: Connection,
}

pub fn mechanism(text: &str) -> Result<ScramHash, String> {
    let found = ScramHash::ALL.into_iter().find(|hash| Mechanism::Scram(*hash).name().eq_ignore_ascii_case(text));
    found.ok_or_else(|| "choose SCRAM-SHA-256 or SCRAM-SHA-512".into())
}

pub fn run(arguments: &Arguments, is_new: bool) -> Outcome {
    let Arguments { name, connection, .. } = arguments;
    connection.run(async |client| {
        let mut held = users::list(client).await?;
        held.retain(|it| it.name == *name);
        match (is_new, held.is_empty()) {
            (true, false) => {
                return Err(format!("user {name:?} exists; `penstock user alter` changes the password").into());
            }
            (false, true) => return Err(format!("user {name:?} does not exist; see `penstock user list`").into()),
            _ => {}
        }
        let credential = |hash| {
            let before = held.iter().find(|it| it.hash == hash).map(|it| it.iterations);
            let iterations = arguments.iterations.or(before).unwrap_or(*SCRAM_ITERATIONS.start() as i32);
            let is_wanted = arguments.mechanism.map_or(is_new || before.is_some(), |wanted| wanted == hash);
            is_wanted.then(|| UserCredential::new(name, hash, iterations))
        };
        let (credentials, password) = (Vec::from_iter(ScramHash::ALL.into_iter().filter_map(credential)), password()?);
        for credential in &credentials {
            users::set(client, credential, &password).await?;
        }
        let verb = if is_new { "Created" } else { "Changed the password of" };
        let mechanisms: Vec<_> = credentials.iter().map(|it| it.mechanism).collect();
        let text = || format!("{verb} user {} for {}.", escaped(name), mechanisms.join(" and "));
        connection.show(&serde_json::json!({ "users": credentials }), text)
    })
}

fn password() -> Outcome<Secret> {
    let mut line = String::new();
    if io::stdin().is_terminal() {
        let terminal = console::Term::stderr();
        let ask = |prompt| terminal.write_str(prompt).and_then(|()| terminal.read_secure_line());
        line = ask("Password: ")?;
        if line != ask("Again: ")? {
            return Err("the passwords differ; nothing was changed".into());
        }
    } else {
        let read = io::stdin().lock().take(PASSWORD_MAX_BYTES as u64 + 1).read_line(&mut line);
        read.map_err(|error| format!("cannot read the password from standard input: {error}"))?;
    }
    match line.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']) {
        "" => Err("the password is empty; type one, or put it on the first line of standard input".into()),
        _ if line.len() > PASSWORD_MAX_BYTES => {
            Err(format!("the password is longer than {PASSWORD_MAX_BYTES} bytes").into())
        }
        text => Ok(Secret::new(text)),
    }
}
