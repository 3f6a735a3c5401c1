//! A journal, and all that follows from it: recovery, elections, reads, compaction, a write, and another start.
//!
//! Each part is one record. They go into two rounds in two files, beside the segments of a sound folder. The options
//! say whether it is repaired and the shard count changes, and which byte of which round's header is changed before its checksum is made.

use bytes::BufMut;
use penstock::runtime::chunk::BLOCK_BYTES;
use penstock::runtime::clock::Now;
use penstock::shard::Inspection;
use penstock::storage::DataFolder;
use penstock::wire::{Offset, ReplicaId, crc32c, crc32c_append};

use super::rig::{CONVERSATION, Disk, FOLDER, NOW_MS, Node, SALT, reseal_batches};
use super::{Verdict, memory, parts};

const HOME: &str = "/data/journals/generation-1/shard-0";
const HEADER_BYTES: usize = 48;
const FRAME_BYTES: usize = 17;
/// The kinds of record whose payload may be batches.
const BATCH_KINDS: [u8; 2] = [1, 8];
const CHECKPOINT_KIND: u8 = 4;

fn length_at(bytes: &[u8], at: usize) -> usize {
    u32::from_le_bytes(*bytes[at..].first_chunk().unwrap()) as usize
}

fn records_of(disk: &Disk) -> Vec<&[u8]> {
    let mut records = Vec::new();
    for (_, mut rest) in disk.files_ending(".journal") {
        while rest.get(8..16) == Some(&SALT.to_le_bytes()) {
            let end = HEADER_BYTES + length_at(rest, HEADER_BYTES - 8);
            let mut body = &rest[HEADER_BYTES..end];
            while !body.is_empty() {
                records.extend(body.split_off(..FRAME_BYTES + length_at(body, 9) + length_at(body, 13)));
            }
            rest = &rest[end.next_multiple_of(BLOCK_BYTES)..];
        }
    }
    records
}

/// Of each replica, the records that recovery needs, where every byte counts, and all of them if they are few.
pub fn seeds() -> Vec<Vec<u8>> {
    let mut records = records_of(&FOLDER);
    records.extend(records_of(&CONVERSATION[2].1));
    assert!((1..=8).all(|kind| records.iter().any(|record| record[0] == kind)), "a kind of record has no seed");
    records.sort_by_key(|record| &record[1..9]);
    let mut seeds = Vec::new();
    for all in records.chunk_by(|one, next| one[1..9] == next[1..9]) {
        let last_checkpoint = all.iter().rposition(|record| record[0] == CHECKPOINT_KIND).unwrap();
        let mut ends = (0..=last_checkpoint).rev().map(|from| parts::join(&[&[&[0, 0, 0][..]], &all[from..]].concat()));
        seeds.push(ends.find(|end| check(end).is_ok()).expect("a sound journal is accepted"));
        if all.concat().len() < 16 << 10 {
            seeds.push(parts::join(&[&[&[1, 0, 0][..]], all].concat()));
        }
    }
    seeds
}

pub fn check(input: &[u8]) -> Verdict {
    let ([reshards, place, change], records) = parts::with_options(input);
    let mut disk = FOLDER.clone();
    disk.remove_folder(HOME);
    let (older, newer) = records.split_at(records.len() / 2);
    for (number, records) in [(1, older), (2, newer)] {
        let change = if u64::from(place >> 7) + 1 == number { change } else { 0 };
        disk.put(&format!("{HOME}/{number:020}.journal"), round(number, records, (place, change)));
    }
    memory::within(256 << 20, || {
        if reshards & 2 == 2 {
            repair(&mut disk)?;
        }
        if reshards & 1 == 1 {
            Node::arrange(1, &mut disk, 2)?;
        }
        exercise(Node::start(1, disk)?)
    })
}

fn repair(disk: &mut Disk) -> Verdict {
    let folder = DataFolder::open_existing(disk, "/data".into())?;
    Ok(Inspection::new(disk, &[folder], &[])?.repair(disk, &mut || 1, Now::default())?)
}

fn round(number: u64, records: &[&[u8]], (place, change): (u8, u8)) -> Vec<u8> {
    let body = records.iter().map(|record| repaired(record.to_vec())).collect::<Vec<_>>().concat();
    let mut header = 1_u32.to_le_bytes().to_vec();
    [SALT, number, number, 1, body.len() as u64].into_iter().for_each(|field| header.put_u64_le(field));
    header[usize::from(place & 0x7f) % (HEADER_BYTES - 4)] ^= change;
    let round = [&crc32c_append(crc32c(&body), &header).to_le_bytes()[..], &header, &body].concat();
    [&round[..], &[0; BLOCK_BYTES][..round.len().next_multiple_of(BLOCK_BYTES) - round.len()]].concat()
}

/// Its payload is all that follows its fields.
fn repaired(mut record: Vec<u8>) -> Vec<u8> {
    if record.len() >= FRAME_BYTES
        && let Some(payload_bytes) = (record.len() - FRAME_BYTES).checked_sub(length_at(&record, 9))
    {
        record[13..FRAME_BYTES].copy_from_slice(&(payload_bytes as u32).to_le_bytes());
        if BATCH_KINDS.contains(&record[0]) {
            let start = record.len() - payload_bytes;
            reseal_batches(&mut record[start..]);
        }
    }
    record
}

/// A read or a pass that meets damage fails alone, so their errors do not end it.
fn exercise(mut node: Node) -> Verdict {
    let mut acknowledged: Vec<(ReplicaId, Offset)> = Vec::new();
    for replica in node.partitions.keys().copied().collect::<Vec<_>>() {
        node.run(replica, |partition, env| partition.group.tick(env))?;
        _ = node.answers(replica);
        _ = node.compact(replica);
        let end = node.store.log(replica).end_offset();
        if node.append(replica, &Node::batch(b"last", Some(b"word"), NOW_MS), 1 << 20)? {
            acknowledged.push((replica, end));
        }
    }
    let node = node.restart()?;
    for (replica, offset) in acknowledged {
        assert!(node.store.log(replica).high_watermark() > offset, "an acknowledged record is lost");
    }
    Ok(())
}
