//! The bound on the connections from each address.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::net::{IpAddr, ToSocketAddrs};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::config::ConnectionConfig;

/// Admits nobody until it has its limits.
#[derive(Default)]
pub(super) struct Addresses(Mutex<Table>);

#[derive(Default)]
struct Table {
    usual_limit: usize,
    limits: BTreeMap<IpAddr, usize>,
    /// It holds no zero.
    open: BTreeMap<IpAddr, usize>,
    refusals: u64,
}

/// Counts against its address until it is dropped.
pub(super) struct Visit {
    addresses: Arc<Addresses>,
    address: IpAddr,
}

impl Addresses {
    /// Blocks while host names are looked up. As in Kafka, a lower limit closes nothing.
    pub fn set_limits(&self, config: &ConnectionConfig) {
        let mut limits = BTreeMap::new();
        for (host, limit) in &config.max_per_host {
            match (host.as_str(), 0).to_socket_addrs() {
                Ok(found) => limits.extend(found.map(|address| (address.ip().to_canonical(), *limit))),
                Err(error) => tracing::warn!(
                    "{host:?} in max.connections.per.ip.overrides is not in force: {error}; correct it, or use an address"
                ),
            }
        }
        let mut table = self.table();
        (table.usual_limit, table.limits) = (config.max_per_address, limits);
    }

    pub fn try_enter(self: &Arc<Self>, address: IpAddr) -> Option<Visit> {
        let (mut table, address) = (self.table(), address.to_canonical());
        let open = table.open.get(&address).copied().unwrap_or(0);
        (open < table.limit_of(address)).then(|| {
            table.open.insert(address, open + 1);
            Visit { addresses: Arc::clone(self), address }
        })
    }

    /// Clients decide how many there are, so the log gets the 1st, 2nd, 4th and so on.
    pub fn report_refusal(&self, address: IpAddr) {
        let (mut table, address) = (self.table(), address.to_canonical());
        table.refusals += 1;
        let (count, limit) = (table.refusals, table.limit_of(address));
        drop(table);
        if count.is_power_of_two() {
            tracing::warn!(
                "closing a connection of {address}, which may have {limit} (refusal {count}); \
                 raise max.connections.per.ip or its overrides"
            );
        }
    }

    fn table(&self) -> MutexGuard<'_, Table> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Table {
    fn limit_of(&self, address: IpAddr) -> usize {
        self.limits.get(&address).copied().unwrap_or(self.usual_limit)
    }
}

impl Drop for Visit {
    fn drop(&mut self) {
        if let Entry::Occupied(mut open) = self.addresses.table().open.entry(self.address) {
            *open.get_mut() -= 1;
            if *open.get() == 0 {
                open.remove();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_address_has_its_own_count_however_it_is_spelt() {
        let (addresses, max_per_host) = (Arc::new(Addresses::default()), [("192.0.2.2".into(), 3)].into());
        addresses.set_limits(&ConnectionConfig { max_per_address: 1, max_per_host, max_per_second: 1 });
        let enter = |text: &str| [(); 5].map(|()| addresses.try_enter(text.parse().unwrap()));
        let visits = ["192.0.2.1", "::ffff:192.0.2.1", "::ffff:192.0.2.2", "::1"].map(enter);
        assert_eq!(visits.each_ref().map(|tries| tries.iter().flatten().count()), [1, 0, 3, 1]);
        drop(visits);
        assert!(addresses.table().open.is_empty());
    }
}
