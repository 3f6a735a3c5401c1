//! The cluster's metadata: the records of its log, and the image that they add up to.
//!
//! It may use `config` and `wire`. A published image never changes: a writer changes a clone, which shares all that the
//! change does not touch.

mod broker;
mod founding;
mod image;
mod names;
mod record;
mod topic;

pub use broker::{AdvertisedListener, Broker};
pub use founding::{FormatLevels, Founding};
pub use image::{Change, Image, Leadership};
pub use names::{METADATA_TOPIC, OFFSETS_TOPIC, check_topic_name, group_partition, is_internal_topic, unknown_topic};
pub use record::{BadMetadataRecord, MetadataRecord, TopicCreation, TopicGrowth, TopicRemoval};
pub use topic::{Replica, Topic};
