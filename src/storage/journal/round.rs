//! A round: the records of one group commit, in whole blocks under one checksum.

use bytes::{Buf, BufMut, Bytes};

use super::record::Record;
use super::{FileNumber, RoundNumber};
use crate::runtime::chunk::{BLOCK_BYTES, Chunk};
use crate::runtime::pool::PIECE_BYTES;
use crate::wire::{ReplicaId, crc32c, crc32c_append};

const VERSION: u32 = 1;
const CRC_BYTES: usize = 4;
const HEADER_BYTES: usize = CRC_BYTES + 4 + 5 * 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RoundHeader {
    /// Random, and unknown to clients, so that no payload can pass for a round.
    pub salt: u64,
    /// Tells this round from those of the file's earlier uses.
    pub file: FileNumber,
    pub number: RoundNumber,
    /// Recovery needs no file before this one.
    pub oldest_file: FileNumber,
}

#[derive(Default)]
pub struct RoundBuilder {
    chunks: Vec<Chunk>,
    body_bytes: usize,
    /// Of the body in all chunks but the last. Each is summed once it is full, while the processor has it at hand.
    body_crc: u32,
    scratch: Vec<u8>,
}

impl RoundBuilder {
    pub fn body_bytes(&self) -> usize {
        self.body_bytes
    }

    pub fn push<'a>(&mut self, replica: ReplicaId, record: &Record, payload: impl Iterator<Item = &'a [u8]> + Clone) {
        let mut fields = std::mem::take(&mut self.scratch);
        let frame = record.encode(replica, payload.clone().map(<[u8]>::len).sum(), &mut fields);
        self.append(&frame);
        self.append(&fields);
        payload.for_each(|part| self.append(part));
        self.scratch = fields;
    }

    fn append(&mut self, mut bytes: &[u8]) {
        self.body_bytes += bytes.len();
        while !bytes.is_empty() {
            bytes = self.open_chunk().append(bytes);
        }
    }

    fn open_chunk(&mut self) -> &mut Chunk {
        if self.chunks.last().is_none_or(|chunk| chunk.spare() == 0) {
            self.sum_last_chunk();
            let mut chunk = Chunk::new(PIECE_BYTES);
            chunk.append_zeros(if self.chunks.is_empty() { HEADER_BYTES } else { 0 });
            self.chunks.push(chunk);
        }
        self.chunks.last_mut().expect("a chunk was just pushed")
    }

    fn sum_last_chunk(&mut self) {
        let skipped_bytes = if self.chunks.len() == 1 { HEADER_BYTES } else { 0 };
        if let Some(last) = self.chunks.last() {
            self.body_crc = crc32c_append(self.body_crc, &last.filled()[skipped_bytes..]);
        }
    }

    /// The round's blocks, ready for a direct write. The builder is left empty.
    pub fn seal(&mut self, header: RoundHeader) -> Vec<Bytes> {
        if self.chunks.is_empty() {
            self.open_chunk();
        }
        let mut fields = &mut self.chunks[0].filled_mut()[CRC_BYTES..HEADER_BYTES];
        fields.put_u32_le(VERSION);
        for field in [header.salt, header.file.0, header.number.0, header.oldest_file.0, self.body_bytes as u64] {
            fields.put_u64_le(field);
        }
        self.sum_last_chunk();
        let crc = crc32c_append(self.body_crc, &self.chunks[0].filled()[CRC_BYTES..HEADER_BYTES]);
        self.chunks[0].filled_mut()[..CRC_BYTES].copy_from_slice(&crc.to_le_bytes());
        (self.body_bytes, self.body_crc) = (0, 0);
        let padded = |mut chunk: Chunk| {
            chunk.append_zeros(chunk.spare() % BLOCK_BYTES);
            chunk.into_bytes()
        };
        self.chunks.drain(..).map(padded).collect()
    }
}

pub struct Round {
    pub header: RoundHeader,
    pub body: Bytes,
    /// With its padding.
    pub size_bytes: usize,
}

impl Round {
    /// The round at this position, if one of this file's present use is there, whole.
    pub fn parse(contents: &Bytes, position: usize, salt: u64, file: FileNumber) -> Option<Self> {
        let mut fields = contents.get(position..position + HEADER_BYTES)?;
        let (crc, version) = (fields.get_u32_le(), fields.get_u32_le());
        let header = RoundHeader {
            salt: fields.get_u64_le(),
            file: FileNumber(fields.get_u64_le()),
            number: RoundNumber(fields.get_u64_le()),
            oldest_file: FileNumber(fields.get_u64_le()),
        };
        if (version, header.salt, header.file) != (VERSION, salt, file) {
            return None;
        }
        let end = (position + HEADER_BYTES).checked_add(usize::try_from(fields.get_u64_le()).ok()?)?;
        let body_crc = crc32c(contents.get(position + HEADER_BYTES..end)?);
        (crc32c_append(body_crc, &contents[position + CRC_BYTES..position + HEADER_BYTES]) == crc).then(|| Self {
            header,
            body: contents.slice(position + HEADER_BYTES..end),
            size_bytes: (end - position).next_multiple_of(BLOCK_BYTES),
        })
    }
}

#[cfg(test)]
mod tests {
    use std::iter;

    use super::*;
    use crate::storage::Vote;

    #[test]
    fn round_of_several_chunks_has_its_stored_layout_and_reads_back() {
        let header = RoundHeader { salt: 1, file: FileNumber(2), number: RoundNumber(3), oldest_file: FileNumber(4) };
        let mut builder = RoundBuilder::default();
        builder.push(ReplicaId(5), &Record::Vote(Vote::default()), iter::once(&[6; 3 * PIECE_BYTES][..]));
        let contents = Bytes::from(builder.seal(header).concat());
        let round = Round::parse(&contents, 0, header.salt, header.file).unwrap();
        assert_eq!((round.header, round.size_bytes), (header, contents.len()));
        let fields = [1, 2, 3, 4, round.body.len() as u64].map(u64::to_le_bytes);
        let checked = [&[1, 0, 0, 0], fields.as_flattened()].concat();
        let crc = crc32c(&[&round.body[..], &checked].concat());
        assert_eq!(contents[..HEADER_BYTES], [&crc.to_le_bytes()[..], &checked].concat());
    }
}
