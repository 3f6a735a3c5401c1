//! The tests: what is done to a node, seed after seed.

mod crashes;
mod damage;
