//! The newest record of each key, in a table of a fixed size.
//!
//! A key is known by its SipHash under a secret that each pass draws anew, so no client can choose two that collide.
//! 32 bits of the hash pick a slot, and the other 96 are compared.

use siphasher::sip128::SipHasher13;

/// Three words of a hash, and a record's number plus one. An array of integers comes zeroed from the allocator.
type Slot = [u32; 4];

pub(super) struct KeyTable {
    hasher: SipHasher13,
    slots: Vec<Slot>,
    room: usize,
}

impl KeyTable {
    /// For up to `key_count` keys, as far as `max_bytes` allow. It has room for at least one.
    pub fn new(key_count: usize, max_bytes: usize, secret: &[u8; 16]) -> Self {
        let slot_count = (Self::size_bytes(key_count, max_bytes) / size_of::<Slot>()).clamp(2, u32::MAX as usize);
        Self { hasher: SipHasher13::new_with_key(secret), slots: vec![[0; 4]; slot_count], room: slot_count * 7 / 8 }
    }

    pub fn size_bytes(key_count: usize, max_bytes: usize) -> usize {
        key_count.saturating_mul(2 * size_of::<Slot>()).min(max_bytes)
    }

    pub fn is_full(&self) -> bool {
        self.room == 0
    }

    /// Returns the number of the key's last record. The table must not be full.
    #[inline]
    pub fn insert(&mut self, key: &[u8], number: u32) -> Option<u32> {
        let (place, [a, b, c]) = self.find(key);
        let replaced = std::mem::replace(&mut self.slots[place], [a, b, c, number + 1])[3].checked_sub(1);
        self.room -= usize::from(replaced.is_none());
        replaced
    }

    #[inline]
    pub fn contains(&self, key: &[u8]) -> bool {
        self.slots[self.find(key).0][3] != 0
    }

    /// The key's slot, or the free one that it would take.
    #[inline]
    fn find(&self, key: &[u8]) -> (usize, [u32; 3]) {
        let (low, high) = self.hasher.hash(key).as_u64();
        let words = [low as u32, (low >> 32) as u32, high as u32];
        let mut place = (((high >> 32) * self.slots.len() as u64) >> 32) as usize;
        while matches!(self.slots[place], [a, b, c, number] if number != 0 && [a, b, c] != words) {
            place = if place + 1 == self.slots.len() { 0 } else { place + 1 };
        }
        (place, words)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn full_table_knows_each_of_its_keys_and_no_other() {
        let (mut table, mut count) = (KeyTable::new(usize::MAX, 16_000, &[7; 16]), 0_u32);
        while !table.is_full() {
            assert_eq!(table.insert(&count.to_le_bytes(), 0), None);
            assert_eq!(table.insert(&count.to_le_bytes(), count), Some(0));
            count += 1;
        }
        assert_eq!((count, size_of_val(&table.slots[..])), (875, 16_000));
        assert!((0..10 * count).all(|key| table.contains(&key.to_le_bytes()) == (key < count)));
    }

    #[test]
    fn keys_that_differ_only_in_length_are_distinct() {
        let mut table = KeyTable::new(40, usize::MAX, &[0; 16]);
        assert!((0..40).all(|size| table.insert(&vec![0; size], 1).is_none()));
    }
}
