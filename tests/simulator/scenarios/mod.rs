//! The tests: what is done to a node or a cluster, seed after seed.

mod bulk;
mod clocks;
mod cluster;
mod compaction;
mod congestion;
mod crashes;
mod damage;
mod direct;
mod faults;
mod folders;
mod full_disk;
mod growth;
mod journal;
mod moves;
mod races;
mod recovery;
mod refill;
mod repair;
mod replaced;
mod rescue;
mod transactions;
mod upgrade;
