//! How bytes reach a node.

use bytes::Bytes;
use futures_util::future::LocalBoxFuture;

use super::{Broker, Result};
use crate::wire::NodeId;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Node {
    /// Whichever broker answers.
    Any,
    Broker(NodeId),
}

pub trait Transport {
    /// Sends one request, which begins with its four bytes of length, and returns the response without its length.
    ///
    /// Several may be under way at once, and the client drops one that takes too long. An error with the code
    /// `NetworkException` is tried again; `BrokerNotAvailable` and those of a login are final.
    fn exchange(&self, to: Node, frame: Bytes) -> LocalBoxFuture<'_, Result<Bytes>>;

    /// A response has given a broker's address. It comes before any request to that broker.
    fn learn(&self, _broker: &Broker) {}
}
