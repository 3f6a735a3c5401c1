//! What the agent holds, and one turn of its work.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use super::announcer::Announcer;
use super::barriers::Reported;
use super::commands::Commands;
use super::directories::Directories;
use super::follower::Follower;
use super::founder::Founder;
use super::heartbeats::Contact;
use crate::cluster::{FormatLevels, Founding, Image};
use crate::config::BrokerConfig;
use crate::peer::{CommandId, Greeting, Incarnation, PeerMessage};
use crate::replication::{Detector, HEARTBEAT_INTERVAL, Liveness};
use crate::runtime::clock::Moment;
use crate::runtime::reply::{Answer, Reply};
use crate::shard::Message;
use crate::storage::DataFolders;
use crate::wire::{LeaderEpoch, NodeId};

pub struct Agent {
    pub(super) config: Arc<BrokerConfig>,
    pub(super) own: Greeting,
    pub(super) detector: Detector,
    pub(super) contacts: BTreeMap<NodeId, Contact>,
    pub(super) liveness: Arc<Liveness>,
    pub(super) directories: Directories,
    pub(super) founder: Founder,
    pub(super) follower: Follower,
    pub(super) announcer: Announcer,
    pub(super) commands: Commands,
    pub(super) reported: Reported,
    pub(super) controller_epoch: Option<LeaderEpoch>,
    /// Commands that the controller here has taken, at most one for each client connection in the cluster.
    pub executing: VecDeque<(NodeId, CommandId, Answer<Vec<u8>>)>,
    pub(super) is_housekeeping_due: bool,
    /// It is shutting down: who waits for the hand-over, and until when.
    pub(super) leaving: Option<(Option<Reply<()>>, Moment)>,
    pub(super) heartbeats_sent: u64,
    pub next_tick: Moment,
    /// Something has happened that the next turn must look at.
    pub(super) is_stirred: bool,
    pub(super) loopback: VecDeque<PeerMessage>,
    outbox: VecDeque<(NodeId, PeerMessage)>,
}

impl Agent {
    /// `founding_id` must be random.
    pub fn new(
        config: &Arc<BrokerConfig>,
        levels: FormatLevels,
        folders: &DataFolders,
        incarnation: Incarnation,
        founding_id: u128,
    ) -> Self {
        let own = Greeting {
            node: config.node_id,
            directory: folders.online()[0].identity().directory,
            incarnation,
            is_controller: config.is_controller,
            cluster_id: config.cluster_id.clone(),
            founding_id: None,
            levels,
        };
        Self {
            config: Arc::clone(config),
            detector: Detector::new(own.clone()),
            contacts: BTreeMap::from([(own.node, Contact::default())]),
            own,
            liveness: Arc::default(),
            directories: Directories::new(folders),
            founder: Founder::new(founding_id),
            follower: Follower::new(Image::new(Arc::clone(config)), folders.sharding()),
            announcer: Announcer::default(),
            commands: Commands::default(),
            reported: Reported::default(),
            controller_epoch: None,
            executing: VecDeque::new(),
            is_housekeeping_due: false,
            leaving: None,
            heartbeats_sent: 0,
            next_tick: Moment::default(),
            is_stirred: true,
            loopback: VecDeque::new(),
            outbox: VecDeque::new(),
        }
    }

    pub fn founding(&self) -> Option<&Founding> {
        self.founder.stored.as_ref()
    }

    /// The epoch in which the active controller is on this node.
    pub fn controller_epoch(&self) -> Option<LeaderEpoch> {
        self.controller_epoch
    }

    pub fn set_controller_epoch(&mut self, epoch: Option<LeaderEpoch>) {
        self.controller_epoch = epoch.filter(|_| epoch >= self.founding().and_then(|founding| founding.least_epoch));
        self.executing.clear();
        self.hurry_heartbeats();
    }

    /// The metadata as far as it is read, with who is up and who leads.
    pub fn view(&self) -> Image {
        self.follower.image.clone()
    }

    pub fn take_view_for_housekeeping(&mut self) -> Option<Image> {
        (std::mem::take(&mut self.is_housekeeping_due) && self.follower.is_serving).then(|| self.view())
    }

    pub fn send(&mut self, node: NodeId, message: PeerMessage) {
        if node == self.own.node { self.loopback.push_back(message) } else { self.outbox.push_back((node, message)) }
    }

    pub fn poll_peer(&mut self) -> Option<(NodeId, PeerMessage)> {
        self.outbox.pop_front()
    }

    pub fn has_work(&self) -> bool {
        self.is_stirred || !self.loopback.is_empty()
    }

    pub(super) fn advance(&mut self, now: Moment, messages: &mut VecDeque<Message>) {
        if self.next_tick <= now {
            self.next_tick = now + HEARTBEAT_INTERVAL;
            self.tick_contacts();
            self.is_housekeeping_due = true;
        }
        if !self.is_stirred {
            return;
        }
        self.review_liveness(messages);
        self.advance_founding(messages);
        self.advance_follower(messages);
        // A controller takes commands only from a node whose heartbeat has shown its founding.
        self.send_heartbeats();
        self.replace_lost(now);
        self.send_barriers(now);
        self.advance_commands(now, messages);
        self.send_announcements();
        self.review_hand_over(now);
        self.is_stirred = false;
    }

    fn review_liveness(&mut self, messages: &mut VecDeque<Message>) {
        let liveness = self.detector.liveness();
        if liveness == *self.liveness {
            return;
        }
        for node in self.liveness.keys().filter(|node| !liveness.contains_key(node)) {
            tracing::warn!("node {node} is down");
        }
        for node in liveness.keys().filter(|node| !self.liveness.contains_key(node) && **node != self.own.node) {
            tracing::info!("node {node} is up");
        }
        self.liveness = Arc::new(liveness);
        self.follower
            .edit()
            .set_live(self.liveness.iter().filter(|(_, presence)| presence.is_serving).map(|(node, _)| *node));
        self.follower.edit().set_directories(self.liveness.values().flat_map(|presence| presence.directories.clone()));
        messages.push_back(Message::Liveness(Arc::clone(&self.liveness)));
    }
}
