//! Doubles the topic that keeps everything, once it has some records, and has it keep its order.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use fastrand::Rng;
use penstock::config::Edit;
use penstock::controller::{GrowTopics, NewPartitions, Reconfigure, Resource, ResourceEdits};
use penstock::wire::Offset;

use super::KEPT;
use crate::chance::Chance;
use crate::clients::connection::Connection;
use crate::history::PartitionId;
use crate::world::World;

/// `ends` gets the end of what each old partition had acknowledged before.
pub async fn grow_in_order(world: Rc<World>, mut random: Rng, ends: Rc<RefCell<BTreeMap<PartitionId, Offset>>>) {
    let (least_end, settle_ms) = (Offset(random.i64(1..8)), random.pick(&["0", "0", "300"]));
    loop {
        world.sleep(random.delay(Duration::from_millis(if world.is_cluster() { 200 } else { 10 }))).await;
        let connection = Connection::open(&world).await;
        let Some(topic) = connection.image.topic(KEPT) else { continue };
        let end = |index| ((topic.id, index), world.history.borrow().transactions.written_end((topic.id, index)));
        let written: BTreeMap<_, _> = topic.partitions().map(|(index, _)| end(index)).collect();
        if !topic.config.keeps_order {
            let keys = [("penstock.ordered.growth", "true"), ("penstock.ordered.growth.settle.ms", settle_ms)];
            let edits = keys.map(|(key, value)| (key.into(), Edit::Set(value.into()))).into();
            let resources =
                vec![ResourceEdits { resource: Resource::Topic(KEPT.into()), edits, is_replacement: false }];
            connection.ask_controller(Reconfigure { resources, is_dry_run: false }).await;
        } else if !connection.image.has_splits() && written.values().any(|end| *end >= least_end) {
            if ends.borrow().is_empty() {
                ends.replace(written);
            }
            let growths =
                vec![NewPartitions { name: KEPT.into(), count: 2 * topic.partition_count(), assignment: None }];
            connection.ask_controller(GrowTopics { growths, is_dry_run: false }).await;
        }
    }
}
