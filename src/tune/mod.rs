//! Examines a host for a broker, and says what to change.
//!
//! It may use `config` and `runtime`. Only [`Change::apply`] alters a setting, and it does just what the script says.
//! Every path in /proc and /sys goes through [`Host`], so tests run on a tree of their own.

mod change;
mod cores;
mod disks;
mod host;
mod limits;
mod measure;
mod network;
#[cfg(test)]
mod tests;

pub use change::{Change, script};
pub use host::Host;
pub use measure::{DiskSpeed, measure};
use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(into = "&str")]
pub enum Verdict {
    Good,
    /// The broker runs, but could run better.
    Advice,
    /// The broker cannot start, or would lose data.
    Fault,
    /// The host does not show it, as is usual in a virtual machine or a container.
    Unknown,
}

#[derive(Debug, Serialize)]
pub struct Finding {
    pub check: &'static str,
    pub verdict: Verdict,
    /// Text from the host is escaped in it.
    pub found: String,
    pub explanation: &'static str,
    pub changes: Vec<Change>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub speed: Option<DiskSpeed>,
}

/// It only reads.
pub fn examine(host: &Host) -> Vec<Finding> {
    let mut findings = vec![limits::io_uring(host), limits::locked_memory(host), limits::descriptors(host)];
    findings.extend([cores::governor(host), cores::clock(host), cores::interrupts(host), network::buffers(host)]);
    findings.extend(disks::examine(host));
    findings
}

impl Verdict {
    pub fn word(self) -> &'static str {
        match self {
            Self::Good => "good",
            Self::Advice => "advice",
            Self::Fault => "fault",
            Self::Unknown => "unknown",
        }
    }
}

impl From<Verdict> for &str {
    fn from(verdict: Verdict) -> Self {
        verdict.word()
    }
}

impl Finding {
    fn new(check: &'static str, verdict: Verdict, found: impl Into<String>, explanation: &'static str) -> Self {
        Self { check, verdict, found: found.into(), explanation, changes: Vec::new(), speed: None }
    }

    /// Good, unless there is something to change.
    fn of_changes(check: &'static str, changes: Vec<Change>, found: String, explanation: &'static str) -> Self {
        let verdict = if changes.is_empty() { Verdict::Good } else { Verdict::Advice };
        Self { changes, ..Self::new(check, verdict, found, explanation) }
    }
}
