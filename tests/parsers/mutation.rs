//! Changes a sound input in a few places, as a number decides.

use fastrand::Rng;

use crate::targets::parts;

const EDGES: [u64; 12] =
    [0, 1, 2, 0x7f, 0xff, 4096, i32::MAX as u64, u32::MAX as u64, 1 << 62, i64::MAX as u64, 1 << 63, u64::MAX];

/// It differs from the input that it was made from.
pub fn mutant(seeds: &[Vec<u8>], number: u64) -> Vec<u8> {
    let mut random = Rng::with_seed(number);
    let seed = &seeds[random.usize(..seeds.len())];
    let mut parts: Vec<_> = parts::split(seed).map(<[u8]>::to_vec).collect();
    loop {
        let place = random.usize(..parts.len());
        match random.u8(..24) {
            0 => parts.insert(random.usize(..=parts.len()), parts[place].clone()),
            1 if parts.len() > 1 => drop(parts.remove(place)),
            _ => edit(&mut parts[place], &mut random),
        }
        let input = parts::join(&parts);
        if input != *seed && random.u8(..3) > 0 {
            return input;
        }
    }
}

fn edit(part: &mut Vec<u8>, random: &mut Rng) {
    if part.is_empty() {
        return part.push(random.u8(..));
    }
    let at = random.usize(..part.len());
    let end = part.len().min(at + (1 << random.u8(..4)));
    match random.u8(..16) {
        0 => part.truncate(at),
        1 => drop(part.drain(at..end)),
        2 => part.insert(at, random.u8(..)),
        3..6 => part[at] ^= 1 << random.u8(..8),
        6..9 => part[at] = part[at].wrapping_add_signed(random.i8(-2..=2)),
        9 => part[at] = random.u8(..),
        kind => {
            let edge = EDGES[random.usize(..EDGES.len())];
            part[at..end].copy_from_slice(&edge.to_le_bytes()[..end - at]);
            if kind < 12 {
                part[at..end].reverse();
            }
        }
    }
}
