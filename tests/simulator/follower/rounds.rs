//! Looks into rounds on their way to the disk, by their released layout, to tally which records a run has written.

use std::ops::Range;

use bytes::Buf;
use penstock::runtime::disk::DiskOp;

use crate::tally::Tally;

/// The last field of the header.
const BODY_LENGTH: Range<usize> = 40..48;
const DIRECT_ENTRY: u8 = 2;
const LAST_BLOCK: u8 = 5;

pub fn is_empty_round(op: &DiskOp) -> bool {
    body(op).is_empty()
}

pub fn count_records(op: &DiskOp, tally: &Tally) {
    let body = body(op);
    let mut rest = &body[..];
    while !rest.is_empty() {
        let (kind, _replica) = (rest.get_u8(), rest.get_u64_le());
        let (fields_bytes, payload_bytes) = (rest.get_u32_le() as usize, rest.get_u32_le() as usize);
        rest.advance(fields_bytes + payload_bytes);
        match kind {
            DIRECT_ENTRY if payload_bytes == 0 => tally.count("references to whole blocks"),
            DIRECT_ENTRY => tally.count("references that carry shared blocks"),
            LAST_BLOCK => tally.count("last blocks journaled"),
            _ => {}
        }
    }
}

fn body(op: &DiskOp) -> Vec<u8> {
    let DiskOp::Write { parts, .. } = op else { panic!("a round is one write") };
    let round = parts.concat();
    round[BODY_LENGTH.end..][..(&round[BODY_LENGTH]).get_u64_le() as usize].to_vec()
}
