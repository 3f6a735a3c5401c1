//! Tests the broker's binary from outside, through librdkafka. It shares no code with the broker.
//!
//! Each module uses only those after it: `trial`, `options`, `schedule`, `load`, `rig`, `judge`, `wait`.
//! A trial that checked too little fails.

mod judge;
mod load;
mod options;
mod rig;
mod schedule;
mod trial;
mod wait;

pub use options::Options;
pub use trial::run;
