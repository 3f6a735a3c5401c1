//! The manifest, an index, a file of aborted transactions or a segment, in a folder that is then read and compacted.
//!
//! The options choose the file, and whether its checksums are repaired. If they are not, no answer may be wrong.

use std::sync::LazyLock;

use penstock::runtime::chunk::BLOCK_BYTES;
use penstock::wire::{crc32c, crc32c_append};

use super::rig::{Answers, Disk, FOLDER, INDEXED, Node, RANGES_PER_BLOCK, reseal_batches};
use super::{Verdict, memory, parts};

/// An input has each block of aborted transactions without the zeros between this much and its checksum.
const USED_BYTES: usize = 12 + 32 * RANGES_PER_BLOCK;
const CHECKSUM_AT: usize = BLOCK_BYTES - 4;

#[derive(Clone, Copy, PartialEq, Eq)]
enum File {
    Manifest,
    Index,
    Aborted,
    Segment,
}

const FILES: [File; 4] = [File::Manifest, File::Index, File::Aborted, File::Segment];

/// Before compaction and after it.
static SOUND: LazyLock<[Answers; 2]> = LazyLock::new(|| exercise(FOLDER.clone()).unwrap().map(Result::unwrap));

impl File {
    fn sound(self) -> (&'static str, &'static [u8]) {
        let suffix = match self {
            Self::Manifest => "/penstock.manifest",
            Self::Index => "indexed-0/00000000000000000000.marks",
            Self::Aborted => "indexed-0/00000000000000000000.aborted",
            Self::Segment => "indexed-0/00000000000000000000.log",
        };
        FOLDER.files_ending(suffix).next().unwrap_or_else(|| panic!("the folder has no {suffix}"))
    }

    fn squeezed(self, contents: &[u8]) -> Vec<u8> {
        let squeeze = |block: &[u8]| [&block[..USED_BYTES], &block[CHECKSUM_AT..]].concat();
        if self == Self::Aborted { contents.chunks(BLOCK_BYTES).flat_map(squeeze).collect() } else { contents.into() }
    }

    fn contents(self, squeezed: &[u8], is_resealed: bool) -> Vec<u8> {
        let pad = |used: &[u8]| [&used[..USED_BYTES], &[0; CHECKSUM_AT - USED_BYTES], &used[USED_BYTES..]].concat();
        let mut contents = match self {
            Self::Aborted => squeezed.chunks_exact(USED_BYTES + 4).map(pad).collect::<Vec<_>>().concat(),
            _ => squeezed.to_vec(),
        };
        if is_resealed {
            self.reseal(&mut contents);
        }
        contents
    }

    fn reseal(self, contents: &mut [u8]) {
        let seal_end = |piece: &mut [u8], third: usize| {
            let place = crc32c([INDEXED.0, 0, third as u64].map(u64::to_le_bytes).as_flattened());
            let (fields, checksum) = piece.split_last_chunk_mut().unwrap();
            *checksum = crc32c_append(place, fields).to_le_bytes();
        };
        match self {
            Self::Manifest => {
                if let Some((checksum, fields)) = contents.split_first_chunk_mut() {
                    *checksum = crc32c(fields).to_le_bytes();
                }
            }
            Self::Index => {
                contents.get_mut(8..).unwrap_or_default().chunks_exact_mut(28).for_each(|entry| seal_end(entry, 0))
            }
            Self::Aborted => {
                let blocks = contents.chunks_exact_mut(BLOCK_BYTES).enumerate();
                blocks.for_each(|(number, block)| seal_end(block, number * BLOCK_BYTES))
            }
            Self::Segment => reseal_batches(contents),
        }
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    assert!(SOUND[0].aborted.len() == 5 && SOUND[1].records.len() < SOUND[0].records.len());
    let mut seeds = Vec::new();
    for (number, file) in (0..).zip(FILES) {
        let (_, sound) = file.sound();
        assert_eq!(file.contents(&file.squeezed(sound), true), sound, "checksums are not made as the broker's are");
        seeds.extend([0, 1, 1].map(|reseals| parts::join(&[vec![number, reseals], file.squeezed(sound)])));
    }
    seeds
}

pub fn check(input: &[u8]) -> Verdict {
    let ([number, reseals], parts) = parts::with_options(input);
    let (file, is_resealed) = (FILES[usize::from(number) % FILES.len()], reseals & 1 == 1);
    let mut disk = FOLDER.clone();
    disk.put(file.sound().0, file.contents(&parts.concat(), is_resealed));
    let [before, after] = memory::within(256 << 20, || exercise(disk))?;
    if !is_resealed {
        // An index is a cache, so its damage is no reason for an error. No checksum covers a batch's offset.
        assert!(file != File::Index || (before.is_ok() && after.is_ok()));
        assert!(file == File::Segment || before.iter().all(|answers| *answers == SOUND[0]));
        after.iter().for_each(|answers| assert_eq!(*answers, SOUND[1]));
    }
    after.and(before).map(drop)
}

fn exercise(disk: Disk) -> Verdict<[Verdict<Answers>; 2]> {
    let mut node = Node::start(1, disk)?;
    if !node.partitions.contains_key(&INDEXED) {
        return Err("the folder has lost a log".into());
    }
    node.run(INDEXED, |partition, env| partition.group.tick(env))?;
    Ok([node.answers(INDEXED), node.compact(INDEXED).and_then(|_| node.answers(INDEXED))])
}
