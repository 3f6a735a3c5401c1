//! CRC-32C, as Kafka's batches and all of our own files use it.

use crc_fast::{CrcAlgorithm, Digest};

pub fn crc32c(bytes: &[u8]) -> u32 {
    crc_fast::crc32_iscsi(bytes)
}

/// The checksum of some bytes, whose own is `crc`, followed by these.
pub fn crc32c_append(crc: u32, bytes: &[u8]) -> u32 {
    let mut digest = Digest::new_with_init_state(CrcAlgorithm::Crc32Iscsi, (!crc).into());
    digest.update(bytes);
    digest.finalize() as u32
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn checksum_is_the_standards_however_its_bytes_are_split() {
        assert_eq!(crc32c(b"123456789"), 0xe306_9283);
        let bytes: Vec<u8> = (0..3000u32).map(|number| (number * 7) as u8).collect();
        for split in [0, 1, 255, 257, 2999, 3000] {
            assert_eq!(crc32c_append(crc32c(&bytes[..split]), &bytes[split..]), crc32c(&bytes));
        }
    }
}
