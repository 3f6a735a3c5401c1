//! Calls from a shard to whichever shard, on whichever node, leads a partition.
//!
//! A call is sent again until it is answered, so its effect must not depend on how often or how late it arrives.
//! Calls to one shard of this node leave together, and the transport gathers those for another node.

mod answering;
mod asking;
mod routing;

use std::collections::{BTreeMap, VecDeque};

use bytes::Bytes;

use self::asking::Pending;
use crate::coordinator::Deadlines;
use crate::peer::{CallId, Header, Incarnation};
use crate::runtime::clock::Moment;
use crate::runtime::mesh::ShardId;
use crate::runtime::reply::Answer;

pub(super) struct Calls {
    incarnation: Incarnation,
    count: u64,
    pending: BTreeMap<u64, Pending>,
    enlistment_count: usize,
    /// When each pending call is next sent, or given up.
    due: Deadlines<u64>,
    /// The image shows all that the controller had decided when any call below this number was made.
    caught_up_below: u64,
    /// The call that is out to raise that number.
    catching_up: Option<u64>,
    /// On the first shard: at most one for each shard.
    catch_ups: Vec<(CallId, Answer<Bytes>)>,
    for_this_shard: VecDeque<Header>,
    for_other_shards: BTreeMap<ShardId, Vec<Header>>,
}

impl Calls {
    pub fn new(incarnation: Incarnation) -> Self {
        Self {
            incarnation,
            count: 0,
            pending: BTreeMap::new(),
            enlistment_count: 0,
            due: Deadlines::new(),
            caught_up_below: 0,
            catching_up: None,
            catch_ups: Vec::new(),
            for_this_shard: VecDeque::new(),
            for_other_shards: BTreeMap::new(),
        }
    }

    pub fn has_work(&self) -> bool {
        !self.for_this_shard.is_empty() || !self.for_other_shards.is_empty()
    }

    pub fn poll_timeout(&self) -> Option<Moment> {
        self.due.earliest()
    }

    fn next_number(&mut self) -> u64 {
        self.count += 1;
        self.count
    }
}
