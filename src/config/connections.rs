//! The limits on clients' connections, but for their number in all.

use std::collections::BTreeMap;

use super::error::ConfigError;
use super::key::items;
use super::values::Values;

const PER_ADDRESS: &str = "max.connections.per.ip";
const OVERRIDES: &str = "max.connections.per.ip.overrides";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConnectionConfig {
    pub max_per_address: usize,
    /// By address or host name.
    pub max_per_host: BTreeMap<String, usize>,
    pub max_per_second: u32,
}

impl ConnectionConfig {
    pub(super) fn build(values: &Values) -> Self {
        Self {
            max_per_address: values.typed(PER_ADDRESS),
            max_per_host: overrides(values).flatten().collect(),
            max_per_second: values.typed("max.connection.creation.rate"),
        }
    }
}

pub(super) fn check(values: &Values) -> Result<(), ConfigError> {
    if overrides(values).any(|pair| pair.is_none()) {
        return Err(values.error(OVERRIDES, "not a valid value; write host:count for each, with commas between"));
    }
    if values.typed::<usize>(PER_ADDRESS) == 0 && overrides(values).flatten().all(|(_, count)| count == 0) {
        return Err(values.error(PER_ADDRESS, format!("no client could connect; raise it, or set {OVERRIDES}")));
    }
    Ok(())
}

fn overrides(values: &Values) -> impl Iterator<Item = Option<(String, usize)>> {
    items(values.text(OVERRIDES).unwrap_or_default()).map(|item| {
        // The last colon, since an IPv6 address needs no brackets here.
        let (host, count) = item.rsplit_once(':')?;
        let host = host.trim().trim_matches(['[', ']']);
        let is_host = !host.is_empty() && host.bytes().all(|it| it.is_ascii_alphanumeric() || b"-._:%".contains(&it));
        Some((host.to_owned(), count.trim().parse().ok().filter(|_| is_host)?))
    })
}
