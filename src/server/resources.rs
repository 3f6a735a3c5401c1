//! Shares the host's cores, memory and descriptors out among the shards.

use super::ServeError;
use crate::config::{BrokerConfig, DEFAULT_SHARD_MEMORY_BYTES, MAX_SHARDS};

const LEAST_SHARD_MEMORY_BYTES: u64 = 32 << 20;

/// Listeners, the HTTP thread's connections, the worker threads and the standard streams.
const NODE_DESCRIPTORS: usize = 64;
/// A shard's rings, and the files that its operations hold outside its cache: up to 32 flushes, 4 direct writes, 8 look-ups and 16 reads.
const SHARD_DESCRIPTORS: usize = 72;
const LEAST_CONNECTIONS: usize = 16;

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Resources {
    /// For each shard, the core that it is pinned to.
    pub shard_cores: Vec<Option<usize>>,
    pub shard_memory_bytes: usize,
    pub open_files_per_shard: usize,
    /// Clients never get the descriptors that storage needs.
    pub client_descriptors: usize,
    /// Links that peers dial. As many descriptors again are kept for those that this node dials.
    pub max_inbound_links: usize,
    /// Connections past `max.connections` that may yet be peers'. As many again may wait as clients.
    pub lobby_size: usize,
}

impl Resources {
    pub fn plan(
        config: &BrokerConfig,
        cores: &[usize],
        host_memory_bytes: u64,
        descriptors: usize,
    ) -> Result<Self, ServeError> {
        let shards = config.shards.unwrap_or(cores.len().min(MAX_SHARDS.into()));
        let memory_bytes =
            config.memory_bytes.unwrap_or((shards as u64 * DEFAULT_SHARD_MEMORY_BYTES).min(host_memory_bytes / 2));
        if memory_bytes / (shards as u64) < LEAST_SHARD_MEMORY_BYTES {
            return Err(ServeError::Resources(format!(
                "{} MiB of memory is too little for {shards} shards, which need 32 MiB each; raise \"penstock.memory\" or lower \"penstock.shards\"",
                memory_bytes >> 20
            )));
        }
        let open_files_per_shard = (descriptors / 4 / shards).clamp(8, 1024);
        // Peers get an eighth of the descriptors, in eight parts.
        let peer_part = if config.quorum.is_empty() { 0 } else { (descriptors / 64).clamp(2, 4096) };
        let reserved = NODE_DESCRIPTORS + 8 * peer_part + shards * (SHARD_DESCRIPTORS + open_files_per_shard);
        if descriptors < reserved + LEAST_CONNECTIONS {
            return Err(ServeError::Resources(format!(
                "{descriptors} descriptors are too few for {shards} shards; raise the limit with `ulimit -n` or systemd's LimitNOFILE, or lower \"penstock.shards\""
            )));
        }
        Ok(Self {
            shard_cores: cores.iter().cycle().take(shards).map(|core| config.pin_cores.then_some(*core)).collect(),
            shard_memory_bytes: (memory_bytes / shards as u64) as usize,
            open_files_per_shard,
            client_descriptors: descriptors - reserved,
            max_inbound_links: 3 * peer_part,
            lobby_size: peer_part,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::{Endpoint, Voter};

    #[test]
    fn defaults_take_every_core_and_at_most_half_the_memory() {
        let plan = |memory_bytes| Resources::plan(&BrokerConfig::default(), &[2, 5], memory_bytes, 1024).unwrap();
        let expected = Resources {
            shard_cores: vec![Some(2), Some(5)],
            shard_memory_bytes: 2 << 30,
            open_files_per_shard: 128,
            client_descriptors: 560,
            max_inbound_links: 0,
            lobby_size: 0,
        };
        assert_eq!(plan(64 << 30), expected);
        assert_eq!(plan(1 << 30).shard_memory_bytes, 256 << 20);
    }

    #[test]
    fn node_of_a_cluster_keeps_descriptors_from_clients_for_its_peers() {
        let mut config = BrokerConfig::default();
        config.quorum.push(Voter { id: None, endpoint: Endpoint { host: "controller".into(), port: 9093 } });
        let plan = Resources::plan(&config, &[2, 5], 1 << 30, 1024).unwrap();
        assert_eq!((plan.client_descriptors, plan.max_inbound_links, plan.lobby_size), (432, 48, 16));
    }

    #[test]
    fn too_little_of_anything_names_the_cure() {
        let refusal = |memory_bytes, descriptors| {
            Resources::plan(&BrokerConfig::default(), &[0, 1], memory_bytes, descriptors).unwrap_err().to_string()
        };
        assert!(refusal(100 << 20, 1024).contains("penstock.memory"));
        assert!(refusal(1 << 30, 100).contains("ulimit -n"));
    }
}
