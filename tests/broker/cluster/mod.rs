//! Clusters of real processes.

mod failover;
mod joining;
mod load;
mod recovery;
mod starts;
mod strangers;
mod throttle;
mod timeouts;
