//! The log of refused logins and requests. Strangers decide how many there are, so its pace has a bound.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::net::IpAddr;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use crate::cluster::{Operation, Requester, ResourceKind};
use crate::runtime::clock::{Moment, Now};

const PERIOD: Duration = Duration::from_secs(10);
const LINES_PER_PERIOD: usize = 200;

#[derive(Default)]
pub struct Audit(Mutex<Period>);

#[derive(Default)]
struct Period {
    start: Moment,
    said: BTreeSet<String>,
    /// Repeats, and lines past the bound.
    left_out: u64,
}

impl Audit {
    /// Users' text in `cause` is already escaped.
    pub fn refused_login(&self, listener: &str, host: IpAddr, cause: &dyn Display) {
        self.write(format!("refused a login from {} on {listener}: {cause}", host.to_canonical()));
    }

    pub fn refused_request(&self, who: &Requester, api: &dyn Display, lack: (Operation, ResourceKind, &str)) {
        let (principal, (operation, kind, name)) = (cut(who.principal()), lack);
        self.write(format!(
            "refused {api} of {principal:?} from {}: no {operation:?} on {kind:?} {:?}",
            who.host,
            cut(name)
        ));
    }

    fn write(&self, line: String) {
        let admitted = self.0.lock().unwrap_or_else(PoisonError::into_inner).admit(&line, Now::read().moment);
        let Some(left_out) = admitted else { return };
        if left_out > 0 {
            tracing::warn!("refusals that were left out of the log, as repeats or as too many: {left_out}");
        }
        tracing::warn!("{line}");
    }
}

impl Period {
    /// If the line is to be written, how many were left out since the last.
    fn admit(&mut self, line: &str, now: Moment) -> Option<u64> {
        if self.said.is_empty() || now.since(self.start) >= PERIOD {
            self.start = now;
            self.said.clear();
        }
        if self.said.len() < LINES_PER_PERIOD && self.said.insert(line.to_owned()) {
            return Some(std::mem::take(&mut self.left_out));
        }
        self.left_out += 1;
        None
    }
}

/// The start of a stranger's text.
pub(super) fn cut(text: &str) -> &str {
    &text[..text.floor_char_boundary(300)]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn flood_is_cut_off_and_counted_in_the_next_line() {
        let (mut period, start) = (Period::default(), Moment::default());
        let written = (0..1000).filter_map(|number| period.admit(&number.to_string(), start)).count();
        assert_eq!(written, LINES_PER_PERIOD);
        assert_eq!(period.admit("0", start + PERIOD), Some(800));
        assert_eq!(period.admit("0", start + PERIOD), None);
    }
}
