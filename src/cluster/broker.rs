//! What the cluster knows of a broker. Both types are also layouts in the metadata log.

use crate::wire::NodeId;

#[derive(Clone, Debug, PartialEq, Eq, rkyv::Archive, rkyv::Serialize, rkyv::Deserialize)]
pub struct Broker {
    pub id: NodeId,
    pub rack: Option<String>,
    pub listeners: Vec<AdvertisedListener>,
}

/// The address that is handed to clients who came in on a listener of this name.
#[derive(Clone, Debug, PartialEq, Eq, rkyv::Archive, rkyv::Serialize, rkyv::Deserialize)]
pub struct AdvertisedListener {
    pub name: String,
    pub host: String,
    pub port: u16,
}

impl Broker {
    pub fn listener(&self, name: &str) -> Option<&AdvertisedListener> {
        self.listeners.iter().find(|listener| listener.name == name)
    }
}
