//! Record values that say which record they are, and show any change.

use std::sync::LazyLock;

use fastrand::Rng;

use crate::judge::RecordId;

/// The topic's number, the record's id and the value's length.
const HEADER_BYTES: usize = 24;
const LARGEST_BYTES: usize = 1 << 20;
const STARTS: usize = 65_521;

static NOISE: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let mut noise = vec![0; LARGEST_BYTES + STARTS];
    Rng::with_seed(0).fill(&mut noise);
    noise
});

/// Bytes that do not compress.
pub fn noise(start: usize, length: usize) -> &'static [u8] {
    &NOISE[start % STARTS..][..length]
}

pub fn encode(topic_number: usize, record: RecordId, length: usize) -> Vec<u8> {
    let header = [topic_number, record, length].map(|field| (field as u64).to_le_bytes());
    [header.as_flattened(), noise(record, length - HEADER_BYTES)].concat()
}

/// The record whose value this is, byte for byte.
pub fn decode(topic_number: usize, value: &[u8]) -> Option<RecordId> {
    let record = u64::from_le_bytes(value.get(8..16)?.try_into().ok()?).try_into().ok()?;
    let is_possible = (HEADER_BYTES..=LARGEST_BYTES).contains(&value.len());
    (is_possible && value == encode(topic_number, record, value.len())).then_some(record)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_names_its_record_until_any_byte_changes() {
        let value = encode(3, 70_000, 100);
        assert_eq!(decode(3, &value), Some(70_000));
        assert_eq!(decode(4, &value), None);
        for at in 0..value.len() {
            let mut changed = value.clone();
            changed[at] ^= 1;
            assert_eq!(decode(3, &changed), None, "byte {at} changed");
            assert_eq!(decode(3, &value[..at]), None, "cut at {at}");
        }
    }
}
