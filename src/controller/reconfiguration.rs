//! Changing the keys of topics, groups and brokers.

use std::collections::BTreeSet;

use rkyv::{Archive, Deserialize, Serialize};

use super::limits::{self, REQUEST_MAX_OVERRIDE_BYTES, REQUEST_MAX_TOPICS};
use super::nodes::not_registered;
use super::{Controller, Decision, Verdicts};
use crate::cluster::{MetadataRecord, check_topic_name};
use crate::config::{Edit, Overrides, check_broker_layers, edit_broker, edit_group, edit_topic};
use crate::wire::{ErrorCode, NodeId, Refusal};

/// Groups that may have keys of their own. Setting one needs no group, and deleting a group leaves them.
const CONFIGURED_GROUPS_MAX: usize = 20_000;
const CONFIGURED_GROUP_ID_MAX_BYTES: usize = 1000;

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
    /// The keys that the edits do not name are deleted.
    pub is_replacement: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Archive, Serialize, Deserialize)]
pub enum Resource {
    Topic(String),
    /// `None` is every broker.
    Broker(Option<NodeId>),
    Group(String),
}

impl Controller {
    pub(super) fn reconfigure(&self, command: &Reconfigure) -> Decision<Verdicts<()>> {
        let Reconfigure { resources, is_dry_run } = command;
        if let Err(refusal) = limits::check_request("resources", resources.len(), REQUEST_MAX_TOPICS) {
            return Decision::without_records(vec![Err(refusal); resources.len()]);
        }
        let (mut seen, mut records, mut size_bytes) = (BTreeSet::new(), Vec::new(), 0);
        let mut group_count = self.image.configured_groups().len();
        let decide = |asked: &ResourceEdits| {
            if !seen.insert(asked.resource.clone()) {
                let message = "the request names this resource twice; name it once";
                return Err(Refusal::new(ErrorCode::InvalidRequest, message));
            }
            // A record repeats the keys that were not edited, so a small request can make large ones.
            limits::check_request("bytes of configs", size_bytes, 4 * REQUEST_MAX_OVERRIDE_BYTES)?;
            if let Some(record) = self.edit(asked, &mut group_count)? {
                size_bytes += record.encode().1.map_or(0, |value| value.len());
                records.push(record);
            }
            Ok(())
        };
        let reply = resources.iter().map(decide).collect();
        Decision { records, reply }.unless_dry_run(*is_dry_run)
    }

    /// `None` if the edits change nothing.
    fn edit(&self, asked: &ResourceEdits, group_count: &mut usize) -> Result<Option<MetadataRecord>, Refusal> {
        let (config, edits, none) = (self.image.config(), &asked.edits, Overrides::new());
        let kept = |current| if asked.is_replacement { &none } else { current };
        match asked.resource {
            Resource::Topic(ref name) => {
                let topic = check_topic_name(name).and_then(|()| self.topic_named(name))?;
                let overrides = edit_topic(config, kept(&topic.overrides), edits)?;
                let is_changed = overrides != *topic.overrides;
                Ok(is_changed.then_some(MetadataRecord::TopicReconfigured { topic: topic.id, overrides }))
            }
            Resource::Broker(Some(id)) if self.image.broker(id).is_none() => Err(not_registered(id)),
            Resource::Broker(node) => {
                let current = self.image.broker_overrides(node);
                let overrides = edit_broker(kept(current), edits)?;
                self.check_with_other_layer(node, &overrides)?;
                Ok((overrides != *current).then_some(MetadataRecord::BrokerReconfigured { node, overrides }))
            }
            Resource::Group(ref group) => {
                let current = self.image.group_overrides(group);
                let overrides = edit_group(config, kept(current), edits)?;
                if current.is_empty() && !overrides.is_empty() {
                    admit_group(group, group_count)?;
                }
                Ok((overrides != *current)
                    .then(|| MetadataRecord::GroupReconfigured { group: group.clone(), overrides }))
            }
        }
    }

    /// A node's keys must suit those that all share, and those must suit every node's.
    fn check_with_other_layer(&self, node: Option<NodeId>, overrides: &Overrides) -> Result<(), Refusal> {
        if node.is_some() {
            return check_broker_layers(&self.config, overrides, self.image.broker_overrides(None));
        }
        let mut layers: BTreeSet<_> =
            self.image.brokers().map(|node| self.image.broker_overrides(Some(node.id))).collect();
        let of_a_new_node = Overrides::new();
        layers.insert(&of_a_new_node);
        layers.into_iter().try_for_each(|own| check_broker_layers(&self.config, own, overrides))
    }
}

fn admit_group(group: &str, group_count: &mut usize) -> Result<(), Refusal> {
    let message = if group.len() > CONFIGURED_GROUP_ID_MAX_BYTES {
        format!("the id of a group that has configs may have {CONFIGURED_GROUP_ID_MAX_BYTES} bytes; use a shorter one")
    } else if *group_count >= CONFIGURED_GROUPS_MAX {
        format!("{CONFIGURED_GROUPS_MAX} groups have configs, and no more may; delete those of groups that are gone")
    } else {
        *group_count += 1;
        return Ok(());
    };
    Err(Refusal::new(ErrorCode::PolicyViolation, message))
}
