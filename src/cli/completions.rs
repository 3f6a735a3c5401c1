//! `penstock completions`.

use clap::CommandFactory;

use super::connection::Outcome;
use super::{Cli, output};

/// Print a shell's completions.
///
/// For bash, add to ~/.bashrc: source <(penstock completions bash)
#[derive(clap::Args)]
pub struct Arguments {
    shell: clap_complete::Shell,
}

pub fn run(arguments: &Arguments) -> Outcome {
    let mut script = Vec::new();
    clap_complete::generate(arguments.shell, &mut Cli::command(), "penstock", &mut script);
    output::print(String::from_utf8_lossy(&script).trim_end())
}
