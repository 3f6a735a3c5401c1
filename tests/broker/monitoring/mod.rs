//! What an operator sees of a node from outside: probes, metrics and logs.

mod logs;
mod prometheus;
mod values;
