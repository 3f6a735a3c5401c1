//! Changing the keys of topics and brokers.

use std::collections::BTreeSet;

use rkyv::{Archive, Deserialize, Serialize};

use super::limits::{self, REQUEST_MAX_OVERRIDE_BYTES, REQUEST_MAX_TOPICS};
use super::nodes::not_registered;
use super::{Controller, Decision, Verdicts};
use crate::cluster::{MetadataRecord, check_topic_name};
use crate::config::{Edit, edit_broker, edit_topic};
use crate::wire::{ErrorCode, NodeId, Refusal};

#[derive(Clone, Debug, Archive, Serialize, Deserialize)]
pub struct Reconfigure {
    pub resources: Vec<ResourceEdits>,
    pub is_dry_run: bool,
}

/// They are made together or not at all.
#[derive(Clone, Debug, Archive, Serialize, Deserialize)]
pub struct ResourceEdits {
    pub resource: Resource,
    pub edits: Vec<(String, Edit)>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Archive, Serialize, Deserialize)]
pub enum Resource {
    Topic(String),
    /// `None` is every broker.
    Broker(Option<NodeId>),
}

impl Controller {
    pub(super) fn reconfigure(&self, command: &Reconfigure) -> Decision<Verdicts<()>> {
        let Reconfigure { resources, is_dry_run } = command;
        if let Err(refusal) = limits::check_request("resources", resources.len(), REQUEST_MAX_TOPICS) {
            return Decision::without_records(vec![Err(refusal); resources.len()]);
        }
        let (mut seen, mut records, mut size_bytes) = (BTreeSet::new(), Vec::new(), 0);
        let decide = |ResourceEdits { resource, edits }: &ResourceEdits| {
            if !seen.insert(resource.clone()) {
                let message = "the request names this resource twice; name it once";
                return Err(Refusal::new(ErrorCode::InvalidRequest, message));
            }
            // A record repeats the keys that were not edited, so a small request can make large ones.
            limits::check_request("bytes of configs", size_bytes, 4 * REQUEST_MAX_OVERRIDE_BYTES)?;
            if let Some(record) = self.edit(resource, edits)? {
                size_bytes += record.encode().1.map_or(0, |value| value.len());
                records.push(record);
            }
            Ok(())
        };
        let reply = resources.iter().map(decide).collect();
        Decision { records, reply }.unless_dry_run(*is_dry_run)
    }

    /// `None` if the edits change nothing.
    fn edit(&self, resource: &Resource, edits: &[(String, Edit)]) -> Result<Option<MetadataRecord>, Refusal> {
        match *resource {
            Resource::Topic(ref name) => {
                let topic = check_topic_name(name).and_then(|()| self.topic_named(name))?;
                let overrides = edit_topic(&topic.overrides, edits)?;
                let is_changed = overrides != *topic.overrides;
                Ok(is_changed.then_some(MetadataRecord::TopicReconfigured { topic: topic.id, overrides }))
            }
            Resource::Broker(Some(id)) if self.image.broker(id).is_none() => Err(not_registered(id)),
            Resource::Broker(node) => {
                let current = self.image.broker_overrides(node);
                let overrides = edit_broker(current, edits)?;
                Ok((overrides != *current).then_some(MetadataRecord::BrokerReconfigured { node, overrides }))
            }
        }
    }
}
