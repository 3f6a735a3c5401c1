//! Log lines about peers and clients that were refused. Those try again, so each line is held back for a while once written.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::net::SocketAddr;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use crate::runtime::clock::{Moment, Now};
use crate::wire::NodeId;

const PERIOD: Duration = Duration::from_secs(60);
const LINES_PER_PERIOD: usize = 64;

/// When the period began, and what it has said.
#[derive(Default)]
pub struct Complaints(Mutex<(Moment, BTreeSet<String>)>);

impl Complaints {
    pub fn turned_away(&self, address: SocketAddr, node: Option<NodeId>, cause: &dyn Display) {
        let who = node.map_or("a peer".into(), |node| format!("node {node}"));
        // The port differs at each attempt.
        if self.is_news(format!("{who} {} {cause}", address.ip()), Now::read().moment) {
            tracing::warn!("turned away {who} at {address}: {cause}");
        }
    }

    pub fn warn(&self, line: String) {
        if self.is_news(line.clone(), Now::read().moment) {
            tracing::warn!("{line}");
        }
    }

    fn is_news(&self, subject: String, now: Moment) -> bool {
        let (start, said) = &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if said.is_empty() || now.since(*start) >= PERIOD {
            *start = now;
            said.clear();
        }
        said.len() < LINES_PER_PERIOD && said.insert(subject)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_line_is_written_once_a_period_and_a_flood_is_cut_off() {
        let (complaints, start) = (Complaints::default(), Moment::default());
        let news = |now| (0..1000).filter(|number| complaints.is_news((number / 2).to_string(), now)).count();
        assert_eq!([start, start + PERIOD / 2, start + PERIOD].map(news), [LINES_PER_PERIOD, 0, LINES_PER_PERIOD]);
    }
}
