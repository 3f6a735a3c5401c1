//! The cluster's metadata: the records of its log, and the image that they add up to.
//!
//! It may use `config` and `wire`. A published image never changes: a writer changes a clone, which shares all that the
//! change does not touch.

mod acl;
mod acls;
mod assignment;
mod broker;
mod credential;
mod founding;
mod image;
mod layout;
mod names;
mod quota;
mod record;
mod restoring;
mod split;
mod topic;

pub use acl::{Acl, AclFilter, CLUSTER_NAME, Operation, PatternFilter, PatternKind, Permission, ResourceKind, Rule};
pub use acls::{Acls, Requester};
pub use assignment::{Assignment, Leaving, Replica, ReplicaSet, Revision};
pub use broker::{AdvertisedListener, Broker, DirectoryState};
pub use credential::{Credential, SCRAM_ITERATIONS};
pub use founding::{FormatLevels, Founding};
pub use image::{Change, Image, Leadership};
pub use layout::{open, seal};
pub use names::{
    COORDINATOR_TOPICS, METADATA_TOPIC, OFFSETS_TOPIC, TRANSACTIONS_TOPIC, check_topic_name, group_partition,
    is_internal_topic, key_prefix_of, unknown_partition, unknown_topic,
};
pub use quota::{Quota, QuotaEntity, QuotaKind, QuotaName, Quotas, Rates};
pub use record::{BadMetadataRecord, MetadataRecord, Reassignment, TopicCreation, TopicGrowth, TopicRemoval};
pub use restoring::{Restored, Restoring};
pub use split::{Barrier, Barriers, Split};
pub use topic::Topic;
