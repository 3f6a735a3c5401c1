//! What broker keys ask of each other.

use super::connections;
use super::error::ConfigError;
use super::groups::{BOUNDED, HEARTBEAT_INTERVAL, SESSION_TIMEOUT};
use super::values::Values;

pub(super) fn check_together(values: &Values) -> Result<(), ConfigError> {
    check_order(values, "group.min.session.timeout.ms", "group.max.session.timeout.ms")?;
    check_order(values, "log.cleaner.min.compaction.lag.ms", "log.cleaner.max.compaction.lag.ms")?;
    check_retention(values)?;
    connections::check(values)?;
    check_consumer_protocol(values)
}

fn check_order(values: &Values, low: &str, high: &str) -> Result<(), ConfigError> {
    if values.typed::<i64>(low) > values.typed(high) {
        return Err(values.error(low, format!("above {}; lower the one or raise the other", values.cite(high))));
    }
    Ok(())
}

fn check_retention(values: &Values) -> Result<(), ConfigError> {
    let names = ["log.retention.ms", "log.retention.minutes", "log.retention.hours"];
    match names.into_iter().find(|name| values.get(name).is_some()) {
        Some(name) if values.get(name) == Some("0") => {
            Err(values.error(name, "no record would be kept; set it to 1 or more, or to -1 for no limit"))
        }
        _ => Ok(()),
    }
}

fn check_consumer_protocol(values: &Values) -> Result<(), ConfigError> {
    const PROTOCOLS: &str = "group.coordinator.rebalance.protocols";
    const ASSIGNORS: &str = "group.consumer.assignors";
    if !values.list(PROTOCOLS).contains(&"classic") {
        return Err(values.error(PROTOCOLS, "the classic protocol cannot be turned off; add classic"));
    }
    if values.list(ASSIGNORS).is_empty() {
        return Err(values.error(ASSIGNORS, "no group could be given partitions; name uniform, range or both"));
    }
    for time in BOUNDED {
        check_order(values, time.min, time.default)?;
        check_order(values, time.default, time.max)?;
    }
    let (heartbeat, session) = (HEARTBEAT_INTERVAL.default, SESSION_TIMEOUT.default);
    if values.duration(heartbeat) >= values.duration(session) {
        let problem = format!("not below {}; lower the one or raise the other", values.cite(session));
        return Err(values.error(heartbeat, problem));
    }
    Ok(())
}
