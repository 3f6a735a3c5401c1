//! A Kafka client for the command line and the console. It works on Kafka 3.0 and later as on Penstock.
//!
//! It may use `security` and the folders below. It runs on a tokio current-thread runtime, never on a shard, and its
//! futures are not `Send`. Every wait has a deadline, and any future may be dropped at any point.

mod calls;
mod consumer;
mod error;
mod metadata;
mod offsets;
mod producer;
mod requests;
mod retry;
mod routing;
mod tcp;
mod transport;

pub use calls::{Client, Settings};
pub use consumer::{Consumer, Delivery, Isolation, Span};
pub use error::{Error, Result, about, check, is_denied, unanswered};
pub use metadata::{Broker, Metadata, Partition, Topic, TopicPartition, by_topic};
pub use offsets::{Bounds, PerPartition, all_of};
pub use producer::{Outgoing, Producer};
pub use requests::{Request, text};
pub use retry::Retry;
pub use tcp::Tcp;
pub use transport::{Node, Transport};
