//! What the cluster knows of a node, be it a broker, a controller or both. These types are also layouts, in the metadata log or between nodes.

use super::FormatLevels;
use crate::config::{BrokerConfig, Listener};
use crate::wire::{DirectoryId, NodeId};

#[derive(Clone, Debug, PartialEq, Eq, rkyv::Archive, rkyv::Serialize, rkyv::Deserialize)]
pub struct Broker {
    pub id: NodeId,
    pub rack: Option<String>,
    /// Those that clients may be sent to.
    pub listeners: Vec<AdvertisedListener>,
    pub controller_listeners: Vec<AdvertisedListener>,
    /// The data folders that it started with. There is at least one.
    pub directories: Vec<DirectoryId>,
    /// It has another, which it could not open. Replicas in no known folder may be there.
    pub has_offline_directory: bool,
    pub is_broker: bool,
    pub is_controller: bool,
    pub inter_broker_listener: Option<String>,
    pub levels: FormatLevels,
}

/// A data folder that is online.
#[derive(Clone, Copy, Debug, PartialEq, Eq, rkyv::Archive, rkyv::Serialize, rkyv::Deserialize)]
pub struct DirectoryState {
    pub id: DirectoryId,
    /// Some shard refuses producers for lack of space there.
    pub is_full: bool,
}

/// The address that is handed to clients who came in on a listener of this name.
#[derive(Clone, Debug, PartialEq, Eq, rkyv::Archive, rkyv::Serialize, rkyv::Deserialize)]
pub struct AdvertisedListener {
    pub name: String,
    pub host: String,
    pub port: u16,
}

impl Broker {
    pub fn of(config: &BrokerConfig, directory: DirectoryId) -> Self {
        let listeners = |of_controller: bool| {
            config.listeners.iter().filter(|listener| listener.is_controller == of_controller).map(advertised).collect()
        };
        Self {
            id: config.node_id,
            rack: config.rack.clone(),
            listeners: listeners(false),
            controller_listeners: listeners(true),
            directories: vec![directory],
            has_offline_directory: false,
            is_broker: config.is_broker,
            is_controller: config.is_controller,
            inter_broker_listener: config.inter_broker_listener.clone(),
            levels: FormatLevels::OURS,
        }
    }

    /// The present id of the folder that has or had this one.
    pub fn directory_of(&self, directory: DirectoryId) -> Option<DirectoryId> {
        self.directories.iter().copied().find(|own| own.folder() == directory.folder())
    }

    /// Its inter-broker listener.
    pub fn peer_address(&self) -> Option<&AdvertisedListener> {
        self.listener(self.inter_broker_listener.as_deref()?)
    }

    pub fn listener(&self, name: &str) -> Option<&AdvertisedListener> {
        self.listeners.iter().find(|listener| listener.name == name)
    }
}

fn advertised(listener: &Listener) -> AdvertisedListener {
    let (name, host) = (listener.name.clone(), listener.advertised.host.clone());
    AdvertisedListener { name, host, port: listener.advertised.port }
}
