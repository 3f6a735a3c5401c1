//! Checks a stretch of a segment batch by batch, from pieces of any size.

use super::segment::Cursor;
use crate::wire::{BATCH_HEADER_BYTES, Offset, PartialBatch};

pub(super) struct BatchCheck {
    /// All before it is sound.
    pub sound: Cursor,
    /// The next byte to take.
    position: u64,
    /// No batch reaches past this position or this offset.
    end: (u64, Offset),
    has_gaps: bool,
    header: Vec<u8>,
    batch: Option<PartialBatch>,
}

impl BatchCheck {
    /// Both ends are batch boundaries.
    pub fn new(from: Cursor, end: (u64, Offset), has_gaps: bool) -> Self {
        Self { sound: from, position: from.position, end, has_gaps, header: Vec::new(), batch: None }
    }

    /// The position and size of the next piece. `None` once all is checked.
    pub fn next_piece(&self, most_bytes: usize) -> Option<(u64, usize)> {
        let rest_bytes = self.end.0.checked_sub(self.position).filter(|rest_bytes| *rest_bytes > 0)?;
        Some((self.position, rest_bytes.min(most_bytes as u64) as usize))
    }

    /// The error says what is wrong at [`Self::sound`], and ends the check.
    pub fn take(&mut self, mut piece: &[u8]) -> Result<(), &'static str> {
        if piece.is_empty() {
            return Err("the file is cut short");
        }
        self.position += piece.len() as u64;
        while !piece.is_empty() {
            if self.batch.is_none() {
                let (own, rest) = piece.split_at(piece.len().min(BATCH_HEADER_BYTES - self.header.len()));
                self.header.extend(own);
                (self.batch, piece) = (self.begin_batch()?, rest);
            }
            let Some(batch) = &mut self.batch else { break };
            match batch.take(&mut piece) {
                Some(true) => (self.sound, self.batch) = (self.sound.past(&batch.header), None),
                Some(false) => return Err("a batch fails its checksum"),
                None => {}
            }
        }
        if self.position >= self.end.0 && self.sound.position < self.end.0 {
            return Err("a batch is cut short");
        }
        Ok(())
    }

    /// After a batch has failed its checksum, where the next would begin by its header. If that is wrong too, the next
    /// check fails at once.
    pub fn past_bad_batch(&self) -> Option<Cursor> {
        self.batch.filter(|batch| batch.is_whole()).map(|batch| self.sound.past(&batch.header))
    }

    /// A check of the rest, from a later boundary.
    pub fn resumed(&self, from: Cursor) -> Self {
        Self::new(from, self.end, self.has_gaps)
    }

    /// No checksum covers a batch's length or its offset.
    fn begin_batch(&mut self) -> Result<Option<PartialBatch>, &'static str> {
        let Some(header) = self.header.first_chunk() else { return Ok(None) };
        let batch = PartialBatch::new(header).ok_or("a batch's header is malformed")?;
        self.header.clear();
        let (base_offset, expected) = (batch.header.base_offset, self.sound.next_offset);
        let follows = base_offset == expected || (self.has_gaps && (expected..self.end.1).contains(&base_offset));
        if !follows || batch.header.next_offset() > self.end.1 {
            return Err("a batch has the wrong offset");
        }
        if self.sound.past(&batch.header).position > self.end.0 {
            return Err("a batch has the wrong length");
        }
        Ok(Some(batch))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::empty_batch;

    fn check(bytes: &[u8], piece_bytes: usize) -> Result<Offset, u64> {
        let mut check = BatchCheck::new(Cursor::start(Offset(10)), (3 * BATCH_HEADER_BYTES as u64, Offset(16)), false);
        while let Some((position, size_bytes)) = check.next_piece(piece_bytes) {
            let rest = bytes.get(position as usize..).unwrap_or_default();
            check.take(&rest[..size_bytes.min(rest.len())]).map_err(|_| check.sound.position)?;
        }
        Ok(check.sound.next_offset)
    }

    fn segment() -> Vec<u8> {
        [10, 12, 14].map(|base| empty_batch(Offset(base)..Offset(base + 2)).unwrap()).concat()
    }

    #[test]
    fn sound_batches_pass_in_pieces_of_any_size() {
        assert!((1..200).all(|piece_bytes| check(&segment(), piece_bytes) == Ok(Offset(16))));
    }

    #[test]
    fn flipped_bit_or_early_end_is_found_at_its_batch() {
        let leader_epoch = 12..16;
        for position in 0..segment().len() {
            let (mut bytes, start) = (segment(), position / BATCH_HEADER_BYTES * BATCH_HEADER_BYTES);
            assert_eq!(check(&bytes[..position], 50), Err(start as u64));
            bytes[position] ^= 1 << (position % 8);
            if !leader_epoch.contains(&(position - start)) {
                assert_eq!(check(&bytes, 50), Err(start as u64), "byte {position}");
            }
        }
    }
}
