//! The tests: what is done to a node or a cluster, seed after seed.

mod bulk;
mod cluster;
mod compaction;
mod congestion;
mod crashes;
mod cuts;
mod damage;
mod faults;
mod races;
mod rescue;
mod transactions;
