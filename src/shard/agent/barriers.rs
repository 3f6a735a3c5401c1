//! Takes the barriers that this node's shards report to the controller. They report each until the metadata shows it.

use std::collections::BTreeMap;

use bytes::Bytes;

use super::Agent;
use crate::cluster::Barrier;
use crate::controller::{Command, Parent, SetBarriers};
use crate::runtime::clock::Moment;
use crate::runtime::reply::{Answer, Reply};

const BARRIERS_PER_COMMAND: usize = 1000;

#[derive(Default)]
pub(super) struct Reported {
    pub barriers: BTreeMap<Parent, Barrier>,
    sending: Option<Answer<Bytes>>,
}

impl Agent {
    pub(super) fn send_barriers(&mut self, now: Moment) {
        let Reported { barriers, sending } = &mut self.reported;
        sending.take_if(|answer| !matches!(answer.try_recv(), Ok(None)));
        if sending.is_none() && !barriers.is_empty() {
            let command = SetBarriers(std::iter::from_fn(|| barriers.pop_first()).take(BARRIERS_PER_COMMAND).collect());
            let (reply, answer) = Reply::pair();
            self.commands.push(command.encode().into(), Some(reply), now);
            *sending = Some(answer);
        }
    }
}
