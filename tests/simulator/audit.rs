//! What an orderly close must leave: segments that Kafka's tools can read, and nothing of deleted topics.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::Path;

use penstock::cluster::{Image, METADATA_TOPIC, is_internal_topic};
use penstock::wire::{self, Marker, NodeId, Offset, Record, StoredBatches, TopicId};

use crate::clients::{is_compacted, is_transactional};
use crate::disk::{Disk, ROOTS, is_draft};
use crate::history::{History, PartitionId};
use crate::world::World;

/// A log's segments back to back, and if it is not internal, whose batches they are and their offsets.
struct Stored {
    bytes: Vec<u8>,
    owner: Option<(PartitionId, Range<Offset>)>,
}

/// `deleted` are the topics that the node knew to be deleted before it began to close.
pub fn check_lone_folder(disk: &mut Disk, history: &mut History, deleted: &BTreeSet<TopicId>, wall_ms: i64) {
    let held: BTreeMap<_, _> = read_logs(disk, history).into_values().filter_map(|log| log.owner).collect();
    held.keys().for_each(|partition| assert!(!deleted.contains(&partition.0), "{partition:?} has outlived its topic"));
    for (partition, known_end) in history.kept_ends() {
        let Range { start, end } = held.get(&partition).cloned().unwrap_or(known_end..known_end);
        assert_eq!(end, known_end, "the segments of {partition:?} stop short");
        assert!(history.log(partition).may_start_at(start, wall_ms), "{partition:?} lacks what is below {start}");
    }
}

/// For a node at rest. A segment's name says where the one before it ends.
pub fn check_nothing_expired_is_kept(world: &World, id: NodeId) {
    let node = world.node(id);
    let Some(image) = node.serving().and_then(|life| node.published(life)) else { return };
    for (topic, index) in image.topics().flat_map(|topic| topic.partitions().map(move |(index, _)| (topic, index))) {
        let start = world.history.borrow_mut().log((topic.id, index)).start.known;
        let folders = ROOTS.map(|root| Path::new(root).join(format!("{}-{index}", topic.name)));
        let names = folders.map(|folder| node.disk.list(&folder)).concat();
        let second = names.iter().filter_map(|name| name.strip_suffix(".log")).nth(1);
        assert!(second.is_none_or(|base| Offset(base.parse().unwrap()) > start), "{names:?} are kept below {start}");
    }
}

/// Each node must hold the logs that the image gives it and no others, with the same bytes as their other replicas.
/// Those roll their segments apart, so some keep more below the start.
pub fn check_cluster_folders(world: &World, image: &Image) {
    let history = &mut world.history.borrow_mut();
    let read = |id| (id, read_logs(&mut world.node(id).disk, history));
    let mut folders: BTreeMap<_, _> = world.nodes.ids().map(read).collect();
    for topic in image.all_topics() {
        assert!(!history.deleted_topics().contains(&topic.id), "deleted topic {} is back", topic.name);
        for (index, assignment) in topic.partitions() {
            let name = format!("{}-{index}", topic.name);
            let logs: Vec<_> = assignment.shown().map(|id| folders.get_mut(&id).unwrap().remove(&name)).collect();
            let bytes: Vec<_> = logs.iter().map(|log| log.as_ref().map_or(&[][..], |log| &log.bytes)).collect();
            let (longest, sizes) = (bytes.iter().max_by_key(|it| it.len()).unwrap(), bytes.iter().map(|it| it.len()));
            let are_alike = bytes.iter().all(|it| longest.ends_with(it));
            assert!(are_alike, "the replicas of {name} differ; their sizes are {:?}", sizes.collect::<Vec<_>>());
            for log in logs.iter().filter(|_| is_in_history(&topic.name)) {
                check_offsets(history, (topic.id, index), log.as_ref().and_then(|log| log.owner.clone()));
            }
            world.tally.add("logs compared", logs.iter().flatten().count() as u64);
        }
    }
    for (id, logs) in folders {
        assert!(logs.is_empty(), "node {id} keeps {:?}, which it does not host", logs.keys());
    }
    for (topic, _) in history.kept_ends().into_keys() {
        assert!(image.topic_by_id(topic).is_some(), "topic {topic} is gone");
    }
}

/// The history must know just where the partition starts.
fn check_offsets(history: &mut History, partition: PartitionId, held: Option<(PartitionId, Range<Offset>)>) {
    let log = history.log(partition);
    let wanted = log.start.known..log.committed_end();
    let is_right = held.as_ref().map_or(wanted.is_empty(), |(owner, held)| {
        *owner == partition && held.contains(&wanted.start) && held.end == wanted.end
    });
    assert!(is_right, "a replica of {partition:?} holds {held:?}, and not {wanted:?}");
}

fn is_in_history(topic: &str) -> bool {
    topic != METADATA_TOPIC && !is_internal_topic(topic) && !is_transactional(topic)
}

/// By the name of their folder.
fn read_logs(disk: &mut Disk, history: &mut History) -> BTreeMap<String, Stored> {
    let mut logs = BTreeMap::new();
    for (name, folder) in disk.list_roots() {
        let Some((topic, index)) = name.rsplit_once('-') else { continue };
        assert!(!logs.contains_key(&name), "{name} is in two data folders");
        if is_internal_topic(topic) || is_compacted(topic) {
            let bytes = summary(&compacted_log(disk, &folder));
            logs.insert(name, Stored { bytes, owner: None });
            continue;
        }
        let segments = segments(disk, &folder);
        let bytes = segments.iter().map(|(_, bytes)| &bytes[..]).collect::<Vec<_>>().concat();
        let mut owner = None;
        if !is_in_history(topic) {
            check_internal_log(&name, segments);
        } else if !segments.is_empty() {
            let (partition, _) = owner.insert(check_log(history, &name, &segments));
            assert_eq!(partition.1.to_string(), index, "{name} holds another partition");
        }
        logs.insert(name, Stored { bytes, owner });
    }
    logs
}

/// Its segments back to back. Each must hold whole batches that lie after its name and before the next.
pub fn compacted_log(disk: &mut Disk, folder: &Path) -> Vec<u8> {
    assert!(!disk.list(folder).iter().any(|name| is_draft(Path::new(name))), "a draft is left in {folder:?}");
    let (mut log, mut end) = (Vec::new(), Offset(0));
    for (base_offset, bytes) in segments(disk, folder) {
        let batches = StoredBatches::parse(&bytes).filter(|batches| batches.checksums_match());
        let batches = batches.unwrap_or_else(|| panic!("segment {base_offset} of {folder:?} is damaged"));
        assert!(end <= base_offset && base_offset <= batches.base_offset(), "{base_offset} of {folder:?} is misnamed");
        end = batches.next_offset();
        log.extend(bytes);
    }
    log
}

/// What the replicas of a compacted log have in common: its end, and the newest committed record of each key that is set.
fn summary(log: &[u8]) -> Vec<u8> {
    let Some(batches) = StoredBatches::parse(log) else { return Vec::new() };
    let (mut committed, mut open) = (Vec::new(), BTreeMap::<_, Vec<Record>>::new());
    for (header, batch) in batches.iter() {
        let records = wire::read_records(batch.to_vec().into()).unwrap();
        match (Marker::read(&header, batch), header.producer.filter(|_| header.is_transactional())) {
            (Some(end), _) => {
                committed.extend(open.remove(&end.producer_id).filter(|_| end.commits).unwrap_or_default())
            }
            (None, Some(producer)) => open.entry(producer.id).or_default().extend(records),
            (None, None) => committed.extend(records),
        }
    }
    committed.sort_by_key(|record| record.offset);
    let mut newest: BTreeMap<_, _> = committed.iter().map(|record| (&record.key, record)).collect();
    newest.retain(|_, record| record.value.is_some());
    format!("{:?}", (batches.next_offset(), newest)).into_bytes()
}

/// Each with the base offset that its name gives.
fn segments(disk: &mut Disk, folder: &Path) -> Vec<(Offset, Vec<u8>)> {
    let names = disk.list(folder);
    // A file of aborted ranges may reach into the segments after its own, but not past the next file's.
    let first_segment = names.iter().find_map(|name| name.strip_suffix(".log"));
    let is_early = |base: &&str| first_segment.is_none_or(|first| *base < first);
    let early_count = names.iter().filter_map(|name| name.strip_suffix(".aborted")).filter(is_early).count();
    assert!(early_count <= 1, "aborted ranges have outlived their segments in {folder:?}: {names:?}");
    for name in &names {
        let is_orphan = name.strip_suffix(".marks").is_some_and(|base| !names.contains(&format!("{base}.log")));
        assert!(!is_orphan, "{name} has outlived its segment in {folder:?}");
    }
    let bases = names.iter().filter_map(|name| Some((name, name.strip_suffix(".log")?)));
    bases.map(|(name, base)| (Offset(base.parse().unwrap()), disk.contents(&folder.join(name)))).collect()
}

fn check_log(history: &mut History, name: &str, segments: &[(Offset, Vec<u8>)]) -> (PartitionId, Range<Offset>) {
    let (mut owner, mut end) = (None, segments[0].0);
    for (base_offset, bytes) in segments {
        let source = (name, base_offset);
        let (partition, batches) = history.note_read(bytes, &source).unwrap_or_else(|| panic!("{source:?} is empty"));
        assert_eq!((*base_offset, batches[0].base_offset), (end, end), "{source:?} does not follow on");
        assert_eq!(*owner.get_or_insert(partition), partition, "{name} mixes two topics");
        end = batches[batches.len() - 1].next_offset();
    }
    (owner.unwrap_or_else(|| panic!("{name} has no segment")), segments[0].0..end)
}

/// The history does not have these batches, so their checksums and offsets must vouch for them.
fn check_internal_log(name: &str, segments: Vec<(Offset, Vec<u8>)>) {
    let mut end = segments.first().map_or(Offset(0), |(base_offset, _)| *base_offset);
    for (base_offset, bytes) in segments {
        assert_eq!(base_offset, end, "a segment of {name} does not follow on");
        for record in wire::read_records(bytes.into()).unwrap_or_else(|error| panic!("{name} at {end}: {error}")) {
            assert_eq!(record.offset, end, "{name} skips an offset");
            end = end + 1;
        }
    }
}
