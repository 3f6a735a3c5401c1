//! Every key of Kafka 4.3 and of Penstock, with its type, range, default and class.
//!
//! It may use `key`. A key is in one table only, and the table gives it its class: to put a key in force, move its row
//! to a table that is, and give it help and a typed field.

mod cleanup;
mod coordinators;
mod group;
mod in_force;
mod no_meaning;
mod not_built;
mod refused;
mod security;
mod topic;

use std::collections::BTreeMap;
use std::sync::LazyLock;

use super::key::{Class, Key, Kind};

/// `listener.name.<listener>.<key>` sets a key for one listener.
pub const LISTENER_PREFIX: &str = "listener.name.";

pub const RACK_AWARE_SELECTOR: &str = "org.apache.kafka.common.replica.RackAwareReplicaSelector";

const UNCLEAN_ELECTION: Class = Class::NotHonoured("only a replica that a majority votes for can lead");
const TIERED_STORAGE: Class = Class::Refused("remote storage");
const CODECS: &[&str] = &["producer", "uncompressed", "gzip", "snappy", "lz4", "zstd"];

type Table = (Class, &'static [Key]);
pub type Index = BTreeMap<&'static str, Key>;

pub const BROKER_TABLES: [&[Table]; 7] = [
    in_force::TABLES,
    cleanup::TABLES,
    coordinators::TABLES,
    not_built::TABLES,
    no_meaning::TABLES,
    security::TABLES,
    refused::TABLES,
];

pub fn broker_keys() -> &'static Index {
    static KEYS: LazyLock<Index> = LazyLock::new(|| index(&BROKER_TABLES.concat()));
    &KEYS
}

pub fn topic_keys() -> &'static Index {
    static KEYS: LazyLock<Index> = LazyLock::new(|| all_dynamic(index(topic::TABLES)));
    &KEYS
}

pub fn group_keys() -> &'static Index {
    static KEYS: LazyLock<Index> = LazyLock::new(|| all_dynamic(index(group::TABLES)));
    &KEYS
}

fn all_dynamic(keys: Index) -> Index {
    keys.into_iter().map(|(name, key)| (name, key.dynamic())).collect()
}

fn index(tables: &[Table]) -> Index {
    tables.iter().flat_map(|&(class, keys)| keys.iter().map(move |key| (key.name, Key { class, ..*key }))).collect()
}

/// The key of this name, or the one that it sets for a single listener.
pub fn find_broker_key(name: &str) -> Option<Key> {
    let Some(rest) = name.strip_prefix(LISTENER_PREFIX) else { return broker_keys().get(name).copied() };
    let key = longest_suffix(broker_keys(), rest)?;
    let class = if key.class == Class::InForce { Class::NotBuilt("limit for a single listener") } else { key.class };
    Some(Key { class, dynamic: security::STORES.iter().any(|store| store.name == key.name), ..*key })
}

/// Whether it names a key store, a trust store or one of their passwords, for one listener or for all.
pub fn is_of_a_store(name: &str) -> bool {
    find_broker_key(name).is_some_and(|key| security::STORES.iter().any(|store| store.name == key.name))
}

/// The names that set the same thing as `name`, the strongest first.
pub fn broker_synonyms(name: &str) -> Vec<&str> {
    if let Some(key) = find_broker_key(name).filter(|key| key.name != name) {
        return vec![name, key.name];
    }
    // It is the last resort of `flush.ms`, but has a purpose of its own.
    let stands_alone = name == "log.flush.scheduler.interval.ms";
    let mut families = topic_keys().values().map(|key| key.fallbacks);
    match families.find(|family| family.iter().any(|(member, _)| *member == name)) {
        Some(family) if !stands_alone => family.iter().map(|(member, _)| *member).collect(),
        _ => vec![name],
    }
}

/// Where to set a key that only a topic or a group has.
pub fn place_of_own_key(name: &str) -> Option<&'static str> {
    let places = [(topic_keys(), "set it on each topic"), (group_keys(), "set it on each group")];
    places.into_iter().find(|(keys, _)| keys.get(name).is_some_and(|key| key.fallbacks.is_empty())).map(|(_, it)| it)
}

pub fn suggest_broker_key(name: &str) -> Option<&'static str> {
    let heir = topic_keys().get(name).or_else(|| group_keys().get(name));
    heir.and_then(|key| key.fallbacks.first()).map(|(name, _)| *name).or_else(|| nearest(broker_keys(), name))
}

/// `keys` are those of topics or of groups.
pub fn suggest_own_key(keys: &'static Index, name: &str) -> Option<&'static str> {
    let heir = keys.values().find(|key| key.fallbacks.iter().any(|(fallback, _)| *fallback == name));
    heir.map(|key| key.name).or_else(|| nearest(keys, name))
}

/// What a key holds when nothing at all is set.
pub fn default_of(key: &Key) -> Option<&'static str> {
    key.default.or_else(|| key.fallbacks.iter().find_map(|(name, _)| broker_keys()[name].default))
}

/// The key that `name` ends in, after some prefix and a dot.
fn longest_suffix(keys: &'static Index, name: &str) -> Option<&'static Key> {
    name.match_indices('.').find_map(|(dot, _)| keys.get(&name[dot + 1..]))
}

fn nearest(keys: &'static Index, name: &str) -> Option<&'static str> {
    /// No key is this long, and a client chooses the name that is compared.
    const NAME_MAX_BYTES: usize = 100;
    const SIMILARITY_MIN: f64 = 0.6;
    if name.len() > NAME_MAX_BYTES {
        return None;
    }
    let name = name.to_ascii_lowercase();
    let scored = keys.keys().map(|key| (strsim::normalized_levenshtein(&name, key), *key));
    let best = scored.filter(|(score, _)| *score >= SIMILARITY_MIN).max_by(|left, right| left.0.total_cmp(&right.0));
    best.map(|(_, key)| key).or_else(|| longest_suffix(keys, &name).map(|key| key.name))
}

macro_rules! constructors {
    ($($function:ident: $kind:ident),*) => {
        $(const fn $function(name: &'static str) -> Key {
            Key::new(name, Kind::$kind)
        })*
    };
}

constructors!(boolean: Boolean, short: Short, int: Int, long: Long, double: Double);
constructors!(string: String, list: List, class: Class, password: Password);
