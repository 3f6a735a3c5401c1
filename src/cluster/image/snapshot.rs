//! An image as the records that build it again, and what an image that was built so takes over from its forerunner.

use std::sync::Arc;

use super::Image;
use crate::cluster::{MetadataRecord, Topic};
use crate::wire::TopicId;

impl Image {
    /// Each record is of bounded size, and is made only when it is asked for.
    pub fn into_records(self) -> impl Iterator<Item = MetadataRecord> {
        let founding = self.founding.map(|founding| MetadataRecord::Founded(Arc::unwrap_or_clone(founding)));
        let brokers =
            self.brokers.into_iter().map(|(_, broker)| MetadataRecord::BrokerRegistered(Arc::unwrap_or_clone(broker)));
        let broker_keys = self.broker_overrides.into_iter().map(|(node, overrides)| {
            MetadataRecord::BrokerReconfigured { node, overrides: Arc::unwrap_or_clone(overrides) }
        });
        let group_keys = self.group_overrides.into_iter().map(|(group, overrides)| MetadataRecord::GroupReconfigured {
            group: group.to_string(),
            overrides: Arc::unwrap_or_clone(overrides),
        });
        let topics = self.topics.into_iter().flat_map(|(_, entry)| Topic::into_records(entry.topic));
        let splits = self.splits.into_iter().flat_map(|(topic, splits)| {
            Arc::unwrap_or_clone(splits).into_iter().flat_map(move |split| split.to_records(topic))
        });
        let level = self.format_level.map(MetadataRecord::FormatLevelRaised);
        let acls = Arc::unwrap_or_clone(self.acls).into_entries().map(MetadataRecord::AclAdded);
        let credentials = self.credentials.into_iter().map(|((user, hash), credential)| {
            MetadataRecord::CredentialSet { user, hash, credential: Some(Arc::unwrap_or_clone(credential)) }
        });
        let quotas =
            self.quotas.0.clone().into_iter().map(|(entity, rates)| MetadataRecord::QuotaSet { entity, rates });
        let (keys, access) = (broker_keys.chain(group_keys), acls.chain(credentials).chain(quotas));
        founding.into_iter().chain(level).chain(brokers).chain(keys).chain(access).chain(topics).chain(splits)
    }

    /// Takes over who is up and who leads, which no record holds. Returns the topics that are gone.
    pub fn succeed(&mut self, before: &Self) -> Vec<TopicId> {
        self.live = Arc::clone(&before.live);
        for ((topic, partition), leadership) in &before.leaders {
            self.announce(*topic, *partition, leadership.clone());
        }
        for (key @ (topic, partition), claim) in &before.forced {
            if self.assignment(*topic, *partition).is_some() {
                self.forced.insert(*key, *claim);
            }
        }
        before.topics.keys().copied().filter(|id| !self.topics.contains_key(id)).collect()
    }
}
