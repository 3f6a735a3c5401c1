//! Runs the system's programs.

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

/// Runs a program with the fixed arguments in `words` and then `paths`, and returns what it printed.
pub fn run(words: &str, paths: &[&Path]) -> Result<String> {
    let mut words = words.split_whitespace();
    let program = words.next().context("a command needs a program")?;
    let mut command = Command::new(program);
    // Ctrl-C is for us alone, so that no step is left half done.
    command.args(words).args(paths).process_group(0);
    let output =
        command.output().with_context(|| format!("cannot run {program}; trials/README.md lists what to install"))?;
    ensure!(output.status.success(), "{command:?} failed: {}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}
