//! One file's bytes: those that a reader sees, and those that a power cut is sure to leave.

use std::collections::BTreeSet;
use std::ops::Range;

use fastrand::Rng;
use penstock::runtime::chunk::BLOCK_BYTES;

use crate::chance::Chance;

#[derive(Default)]
pub struct File {
    visible: Vec<u8>,
    durable: Vec<u8>,
    /// The blocks that have changed since they were last durable.
    dirty: BTreeSet<usize>,
    /// A power cut leaves the file no shorter than this.
    least_bytes: usize,
    /// Blocks that cannot be read until they are written again.
    bad: BTreeSet<usize>,
}

impl File {
    pub fn bytes(&self) -> &[u8] {
        &self.visible
    }

    pub fn durable_bytes(&self) -> usize {
        self.durable.len()
    }

    /// `None` if a bad block is among them.
    pub fn read(&self, position: usize, size_bytes: usize) -> Option<&[u8]> {
        let rest = self.visible.get(position..).unwrap_or_default();
        let bytes = &rest[..rest.len().min(size_bytes)];
        self.bad.range(blocks(position..position + bytes.len())).next().is_none().then_some(bytes)
    }

    pub fn lose_block_at(&mut self, position: usize) {
        self.bad.insert(position / BLOCK_BYTES);
    }

    pub fn write(&mut self, position: usize, bytes: &[u8]) {
        self.bad.retain(|block| !blocks(position..position + bytes.len()).contains(block));
        overwrite(&mut self.visible, position, bytes);
        self.dirty.extend(blocks(position..position + bytes.len()));
    }

    /// As with O_DSYNC: these whole blocks become durable, and no others.
    pub fn write_through(&mut self, position: usize, bytes: &[u8]) {
        self.write(position, bytes);
        overwrite(&mut self.durable, position, bytes);
        self.dirty.retain(|block| !blocks(position..position + bytes.len()).contains(block));
        self.least_bytes = self.least_bytes.max(position + bytes.len());
    }

    /// The block that the new end cuts into is rewritten, and so is at risk.
    pub fn set_length(&mut self, size_bytes: usize) {
        let old_bytes = self.visible.len();
        self.dirty.extend(blocks(size_bytes.min(old_bytes)..size_bytes.max(old_bytes)));
        self.least_bytes = self.least_bytes.min(size_bytes);
        self.bad.retain(|block| block * BLOCK_BYTES < size_bytes);
        resize(&mut self.visible, size_bytes);
    }

    pub fn sync(&mut self) {
        self.durable.clone_from(&self.visible);
        self.dirty.clear();
        self.least_bytes = self.visible.len();
    }

    /// Leaves each block that is not durable old, new or ruined. Returns how many there were.
    pub fn tear(&mut self, random: &mut Rng) -> usize {
        let (old_bytes, new_bytes, torn) = (self.durable.len(), self.visible.len(), self.dirty.len());
        if torn == 0 {
            return 0;
        }
        let between = random.usize(self.least_bytes..=old_bytes.max(new_bytes));
        let size_bytes = random.pick(&[old_bytes, new_bytes, new_bytes, between]);
        let mut left = std::mem::take(&mut self.durable);
        resize(&mut left, size_bytes);
        resize(&mut self.visible, size_bytes);
        // Block by block, a long write would hardly ever come through whole.
        let is_lucky = random.one_in(4);
        for start in self.dirty.iter().map(|block| block * BLOCK_BYTES).filter(|start| *start < size_bytes) {
            let block = start..size_bytes.min(start + BLOCK_BYTES);
            match if is_lucky { 0 } else { random.u8(..3) } {
                0 => overwrite(&mut left, start, &self.visible[block]),
                1 => overwrite(&mut left, start, random.noise(block.len())),
                _ => {}
            }
        }
        self.replace(left);
        torn
    }

    /// Durably, behind the broker's back.
    pub fn replace(&mut self, bytes: Vec<u8>) {
        self.visible = bytes;
        self.sync();
    }
}

/// The numbers of the blocks that hold these bytes.
pub fn blocks(bytes: Range<usize>) -> Range<usize> {
    if bytes.is_empty() { 0..0 } else { bytes.start / BLOCK_BYTES..bytes.end.div_ceil(BLOCK_BYTES) }
}

fn overwrite(contents: &mut Vec<u8>, position: usize, bytes: &[u8]) {
    resize(contents, contents.len().max(position + bytes.len()));
    contents[position..][..bytes.len()].copy_from_slice(bytes);
}

/// `Vec::resize` goes byte by byte in a debug build.
fn resize(contents: &mut Vec<u8>, size_bytes: usize) {
    contents.truncate(size_bytes);
    contents.extend_from_slice(&vec![0; size_bytes - contents.len()]);
}
