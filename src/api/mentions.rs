//! The list of things that a request names: bounded, and with each thing once, so that a short request cannot ask
//! for a huge response.

use std::collections::BTreeMap;

use crate::controller::CLUSTER_MAX_PARTITIONS;
use crate::wire::{ErrorCode, Refusal};

/// For requests that only read. It is enough to name every topic that a cluster can hold.
pub const READ_MAX_MENTIONS: usize = CLUSTER_MAX_PARTITIONS;

/// Of a list that is too long, only this many are kept to carry the refusal.
pub const REFUSED_MAX_MENTIONS: usize = 10_000;

/// Whether a topic could have a name of this length. One that could not is never worth remembering.
pub fn may_exist(topic: &str) -> bool {
    topic.len() <= 249
}

/// Cuts a list that is too long, and gives the refusal for what is left of it.
pub fn check_length<T>(items: &mut Vec<T>, limit: usize) -> Result<(), Refusal> {
    check_count(items.len(), limit).inspect_err(|_| items.truncate(REFUSED_MAX_MENTIONS))
}

pub fn check_count(count: usize, limit: usize) -> Result<(), Refusal> {
    if count <= limit {
        return Ok(());
    }
    let message = format!("the request names {count} things, and may name {limit}; ask for fewer at a time");
    Err(Refusal::new(ErrorCode::PolicyViolation, message))
}

/// The first mention of each thing, in order, and whether there were more.
pub fn distinct<'a, T, K: Ord>(items: &'a [T], key: impl Fn(&'a T) -> K) -> Vec<(&'a T, bool)> {
    let (mut places, mut firsts) = (BTreeMap::new(), Vec::new());
    for item in items {
        let place = *places.entry(key(item)).or_insert(firsts.len());
        match firsts.get_mut(place) {
            Some((_, is_repeated)) => *is_repeated = true,
            None => firsts.push((item, false)),
        }
    }
    firsts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repeats_are_folded_into_the_first_mention() {
        assert_eq!(distinct(&["b", "a", "b", "c", "b"], |name| name), [(&"b", true), (&"a", false), (&"c", false)]);
    }

    #[test]
    fn list_over_the_limit_is_cut_and_refused() {
        assert_eq!(check_length(&mut vec![0; READ_MAX_MENTIONS], READ_MAX_MENTIONS), Ok(()));
        let mut items = vec![0; READ_MAX_MENTIONS + 1];
        assert_eq!(check_length(&mut items, READ_MAX_MENTIONS).unwrap_err().code, ErrorCode::PolicyViolation);
        assert_eq!(items.len(), REFUSED_MAX_MENTIONS);
    }
}
