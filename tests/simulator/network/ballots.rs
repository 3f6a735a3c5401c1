//! The votes that have left their replicas. However it restarts, a replica has one in a term.

use std::collections::BTreeMap;

use penstock::peer::{GroupMessage, Say};
use penstock::wire::{ReplicaId, Term};

use crate::tally::Tally;

#[derive(Default)]
pub struct Ballots(BTreeMap<(ReplicaId, Term), ReplicaId>);

impl Ballots {
    pub fn note(&mut self, message: &GroupMessage, tally: &Tally) {
        let GroupMessage { from, to, term, .. } = *message;
        let choice = match message.say {
            Say::AskVote { is_trial: false, .. } => from,
            Say::Vote { is_trial: false, is_granted: true, .. } => to,
            _ => return,
        };
        tally.count(if choice == from { "votes asked for" } else { "votes granted" });
        let first = *self.0.entry((from, term)).or_insert(choice);
        assert_eq!(first, choice, "replica {from} has voted twice in term {term}");
    }
}
