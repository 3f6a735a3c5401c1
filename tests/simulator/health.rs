//! What a cluster must come to once its faults have ended.

use std::sync::Arc;

use penstock::cluster::{Assignment, Image, Topic};
use penstock::wire::{NodeId, PartitionIndex};

use crate::world::World;

/// The image that all nodes agree on, if it shows a cluster that lacks nothing. Otherwise the first flaw.
pub fn whole_image(world: &World) -> Result<Arc<Image>, String> {
    let images = world.nodes.ids().map(|id| image_of(world, id)).collect::<Result<Vec<_>, _>>()?;
    for (id, image) in world.nodes.ids().zip(&images) {
        check_whole(image)
            .and_then(|()| check_same(image, &images[0]))
            .map_err(|flaw| format!("on node {id}, {flaw}"))?;
    }
    Ok(Arc::clone(&images[0]))
}

/// A node's image, if it serves and knows every node on the disk that it now has.
pub fn image_of(world: &World, id: NodeId) -> Result<Arc<Image>, String> {
    let life = world.node(id).serving().ok_or_else(|| format!("node {id} does not serve"))?;
    let image = Arc::clone(world.node(id).published(life).expect("it serves"));
    let is_known = |other| image.broker(other).is_some_and(|known| known.directories == world.node(other).directories);
    match world.nodes.ids().find(|other| !is_known(*other) || !image.is_live(*other)) {
        Some(other) => Err(format!("node {id} misses node {other}")),
        None => Ok(image),
    }
}

fn partitions(image: &Image) -> impl Iterator<Item = (&Topic, PartitionIndex, &Assignment)> {
    image.all_topics().flat_map(|topic| topic.partitions().map(|(index, assignment)| (&**topic, index, assignment)))
}

fn check_whole(image: &Image) -> Result<(), String> {
    for (topic, index, assignment) in partitions(image) {
        let leadership = image.leadership(topic.id, index);
        let is_whole = leadership.is_some_and(|leadership| {
            image.live_leader(topic.id, index).is_some()
                && leadership.isr.iter().copied().eq(assignment.shown())
                && leadership.settled_epoch == Some(assignment.epoch())
        });
        let lacks_witness =
            assignment.replicas().len() == 2 && assignment.witness().is_none() && image.brokers().count() > 2;
        if !is_whole || assignment.is_unfinished() || lacks_witness {
            return Err(format!("{}-{index} has {leadership:?} for {:?}", topic.name, assignment.to_revision()));
        }
    }
    Ok(())
}

fn check_same(image: &Image, other: &Image) -> Result<(), String> {
    let summary = |image: &Image| -> Vec<_> {
        let leadership = |topic: &Topic, index| image.leadership(topic.id, index).cloned();
        partitions(image).map(|(topic, index, it)| (topic.id, it.to_revision(), leadership(topic, index))).collect()
    };
    let (ours, theirs) = (summary(image), summary(other));
    if ours == theirs { Ok(()) } else { Err(format!("the image has {ours:?}, and that of the first node {theirs:?}")) }
}
