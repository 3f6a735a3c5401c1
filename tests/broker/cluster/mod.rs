//! Clusters of real processes.

mod failover;
mod joining;
mod load;
mod recovery;
mod strangers;
mod throttle;
