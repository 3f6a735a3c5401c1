//! The preview and the question before anything destructive.

use std::io::{self, IsTerminal, Write};

use super::connection::{Connection, Outcome};
use super::output;

#[derive(clap::Args)]
pub struct Consent {
    /// Go ahead without asking.
    #[arg(short, long)]
    yes: bool,
    /// Show what would be done, and change nothing.
    #[arg(long)]
    pub dry_run: bool,
}

impl Consent {
    /// Shows the preview. False under --dry-run, and an error if the user does not agree. `deed` is in the imperative.
    pub fn is_given(&self, connection: &Connection, preview: &str, deed: &str) -> Outcome<bool> {
        let deed = output::escaped(deed);
        if self.yes || self.dry_run {
            if !connection.json {
                let verdict = if self.dry_run { format!("Dry run: this would {deed}.") } else { String::new() };
                output::print(&format!("{preview}\n{}{verdict}", if self.dry_run { "\n" } else { "" }))?;
            }
            return Ok(!self.dry_run);
        }
        writeln!(io::stderr(), "{preview}\n")?;
        if !io::stdin().is_terminal() || !io::stderr().is_terminal() {
            return Err(format!("there is no terminal to ask on; add --yes to {deed}").into());
        }
        write!(io::stderr(), "This will {deed}. Go ahead? [y/N] ")?;
        let mut answer = String::new();
        io::stdin().read_line(&mut answer)?;
        match answer.trim().to_ascii_lowercase().as_str() {
            "y" | "yes" => Ok(true),
            _ => Err("nothing was changed".into()),
        }
    }
}
