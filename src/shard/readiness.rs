//! When a node that has registered may be given clients.

use crate::cluster::{Assignment, Image};
use crate::storage::DataFolders;

/// Whether the partitions that need no other node have their leaders. One in a folder that has failed or taken a new id
/// may never be led, and is not waited for.
pub fn is_ready(image: &Image, folders: &DataFolders) -> bool {
    let identities = || folders.online().iter().map(|folder| folder.identity());
    let is_sound = |directory| image.directory(directory).is_some() && identities().any(|it| it.directory == directory);
    let is_ours_alone = |assignment: &Assignment| {
        assignment.epoch() == 0 && matches!(assignment.replicas(), [only] if is_sound(only.directory))
    };
    let mut unled = image.topics().filter(|topic| !image.is_fully_led(topic)).flat_map(|topic| {
        topic.partitions().filter(|(partition, _)| image.live_leader(topic.id, *partition).is_none())
    });
    identities().all(|it| image.is_live(it.node_id)) && !unled.any(|(_, assignment)| is_ours_alone(assignment))
}
