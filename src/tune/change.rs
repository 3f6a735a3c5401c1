//! One value for one file of /proc or /sys, and the script that writes such values.

use std::fs::OpenOptions;
use std::io::Write;
use std::path::PathBuf;

use serde::Serialize;

use super::Finding;

#[derive(Debug, Serialize)]
pub struct Change {
    pub path: PathBuf,
    pub value: String,
}

impl Change {
    pub(super) fn new(path: PathBuf, value: impl ToString) -> Self {
        Self { path, value: value.to_string() }
    }

    pub fn apply(&self) -> Result<(), String> {
        let Self { path, value } = self;
        let file = OpenOptions::new().write(true).truncate(true).open(path);
        // The kernel takes each write for a whole value.
        file.and_then(|mut file| file.write_all(format!("{value}\n").as_bytes()))
            .map_err(|cause| format!("cannot write {value:?} to {path:?}: {cause}"))
    }
}

/// It goes on after a change that fails, and then exits with 1.
pub fn script(findings: &[Finding]) -> Result<String, String> {
    let mut script = String::from("#!/bin/sh\n# These settings last until the next boot.\nstatus=0\n");
    for finding in findings.iter().filter(|finding| !finding.changes.is_empty()) {
        script += &format!("\n# {}\n", finding.explanation);
        for Change { path, value } in &finding.changes {
            let quote = |text: Option<&str>| text.and_then(|text| Some(shlex::try_quote(text).ok()?.into_owned()));
            let quoted = quote(Some(value)).zip(quote(path.to_str()));
            let (value, path) = quoted.ok_or_else(|| format!("{path:?} is not text, so no script can name it"))?;
            script += &format!("printf '%s\\n' {value} >{path} || status=1\n");
        }
    }
    Ok(script + "\nexit $status\n")
}
