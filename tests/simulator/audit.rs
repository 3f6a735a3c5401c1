//! What an orderly close must leave: segments that Kafka's tools can read, and nothing of deleted topics.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use penstock::cluster::{METADATA_TOPIC, OFFSETS_TOPIC};
use penstock::wire::{self, Offset, TopicId};

use crate::disk::{Disk, ROOT};
use crate::history::{History, PartitionId};

/// `deleted` are the topics that the node knew to be deleted before it began to close.
pub fn check_closed_folder(disk: &mut Disk, history: &mut History, deleted: &BTreeSet<TopicId>) {
    let mut ends = BTreeMap::new();
    for name in disk.list(Path::new(ROOT)) {
        let Some((topic, index)) = name.rsplit_once('-') else { continue };
        let segments = segments(disk, &Path::new(ROOT).join(&name));
        if [METADATA_TOPIC, OFFSETS_TOPIC].contains(&topic) {
            check_internal_log(&name, segments);
        } else {
            let (partition, end) = check_log(history, &name, &segments);
            assert_eq!(partition.1.to_string(), index, "{name} holds another partition");
            assert!(!deleted.contains(&partition.0), "{name} has outlived its topic");
            ends.insert(partition, end);
        }
    }
    for (partition, known_end) in history.kept_ends() {
        let end = ends.get(&partition).copied().unwrap_or_default();
        assert_eq!(end, known_end, "the segments of {partition:?} stop short");
    }
}

/// Each with the base offset that its name gives.
fn segments(disk: &mut Disk, folder: &Path) -> Vec<(Offset, Vec<u8>)> {
    let names = disk.list(folder);
    let bases = names.iter().filter_map(|name| Some((name, name.strip_suffix(".log")?)));
    bases.map(|(name, base)| (Offset(base.parse().unwrap()), disk.contents(&folder.join(name)))).collect()
}

fn check_log(history: &mut History, name: &str, segments: &[(Offset, Vec<u8>)]) -> (PartitionId, Offset) {
    let (mut owner, mut end) = (None, Offset(0));
    for (base_offset, bytes) in segments {
        let source = (name, base_offset);
        let (partition, batches) = history.note_read(bytes, &source).unwrap_or_else(|| panic!("{source:?} is empty"));
        assert_eq!((*base_offset, batches[0].base_offset), (end, end), "{source:?} does not follow on");
        assert_eq!(*owner.get_or_insert(partition), partition, "{name} mixes two topics");
        end = batches[batches.len() - 1].next_offset();
    }
    (owner.unwrap_or_else(|| panic!("{name} has no segment")), end)
}

/// No client sent these batches, so their checksums and offsets must vouch for them.
fn check_internal_log(name: &str, segments: Vec<(Offset, Vec<u8>)>) {
    let mut end = Offset(0);
    for (base_offset, bytes) in segments {
        assert_eq!(base_offset, end, "a segment of {name} does not follow on");
        for record in wire::read_records(bytes.into()).unwrap_or_else(|error| panic!("{name} at {end}: {error}")) {
            assert_eq!(record.offset, end, "{name} skips an offset");
            end = end + 1;
        }
    }
}
