//! The data folder of a single node that was killed, with a log for each thing that a journal can say of one.

use std::sync::LazyLock;

use penstock::replication::Members;
use penstock::storage::Command;
use penstock::wire::{BatchBuilder, Marker, MarkerWrite, Offset, ProducerId, ReplicaId};

use super::{Disk, NOW_MS, Node};
use crate::targets::Verdict;

/// Its first segment is closed, and has an index and a file of aborted transactions.
pub const INDEXED: ReplicaId = ReplicaId(21);
const COMPACTED: ReplicaId = ReplicaId(22);
const DIRECT: ReplicaId = ReplicaId(23);
const REMOVED: ReplicaId = ReplicaId(24);

const SEGMENT_BYTES: u64 = 1200;

pub static FOLDER: LazyLock<Disk> = LazyLock::new(|| write().unwrap());

fn write() -> Verdict<Disk> {
    let mut node = Node::start(1, Disk::default())?;
    for (replica, topic) in [(INDEXED, "a-indexed"), (COMPACTED, "compacted"), (DIRECT, "direct"), (REMOVED, "removed")]
    {
        node.create(replica, topic, Some(Members::new(0, &[Node::replica(1, replica)], None)));
        node.run(replica, |partition, env| partition.group.tick(env))?;
        assert!(node.append(replica, &Node::batch(b"first", Some(b"value"), NOW_MS), SEGMENT_BYTES)?);
    }
    for number in 0..6 {
        write_transaction(&mut node, INDEXED, number)?;
        write_transaction(&mut node, COMPACTED, number)?;
    }
    assert!(node.compact(COMPACTED)?);
    node.store.remove(REMOVED);
    node.partitions.remove(&REMOVED);
    node.settle()?;

    // The direct path needs a checkpoint that lists its segment as open, which the first large batch brings.
    for _ in 0..3 {
        assert!(node.append(DIRECT, &Node::batch(b"large", Some(&[7; 8100]), NOW_MS), 1 << 20)?);
    }
    assert!(node.store.bytes_by_path().direct > 0);
    assert!(node.run(COMPACTED, |partition, _| partition.group.propose_command(Command::MoveStart(Offset(2))))?);
    Ok(node.disk)
}

/// All but the last abort.
fn write_transaction(node: &mut Node, replica: ReplicaId, number: u8) -> Verdict {
    let (producer_id, time_ms) = (ProducerId(7), NOW_MS + i64::from(number));
    let mut builder = BatchBuilder::new(time_ms);
    builder.transactional(producer_id, 0);
    builder.push(Some(b"pending"), Some(&[number]));
    assert!(node.append(replica, &builder.finish().unwrap(), SEGMENT_BYTES)?);

    let mut builder = BatchBuilder::new(time_ms);
    builder.push(Some(&[number]), Some(b"stays"));
    builder.push(Some(b"replaced"), Some(&[number][..]).filter(|_| number != 4));
    assert!(node.append(replica, &builder.finish().unwrap(), SEGMENT_BYTES)?);

    let (commits, decided_ms) = (number == 5, Some(time_ms));
    let marker = Marker { producer_id, producer_epoch: 0, commits, coordinator_epoch: 1, decided_ms };
    let (write, rules) = (MarkerWrite { marker, raises_epoch: false }, Node::rules(SEGMENT_BYTES));
    let appended = node.run(replica, |partition, env| partition.append_marker(env.store, write, rules, env.now))?;
    assert!(matches!(appended, Ok(Some(_))));
    Ok(())
}
