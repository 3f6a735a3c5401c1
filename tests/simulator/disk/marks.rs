//! Bytes that can be told again in whatever is written, so that a check knows which disks were given a batch.

use std::io::BufRead;

const OPENING: [u8; 4] = [0xf5, b'k', b'e', b'y'];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Mark(pub u32);

impl Mark {
    /// Twice, since a direct entry is split between two files at any byte.
    pub fn bytes(self) -> Vec<u8> {
        [OPENING, self.0.to_le_bytes()].concat().repeat(2)
    }

    /// `skip_until` is quick even in a debug build.
    pub fn all_in(mut bytes: &[u8]) -> Vec<Self> {
        let mut marks = Vec::new();
        while bytes.skip_until(OPENING[0]).is_ok_and(|skipped| skipped > 0) {
            let number = bytes.strip_prefix(&OPENING[1..]).and_then(<[u8]>::first_chunk);
            marks.extend(number.map(|number| Self(u32::from_le_bytes(*number))));
        }
        marks
    }
}
