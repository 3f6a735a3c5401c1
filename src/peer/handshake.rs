//! The first frame each way. Both are laid out like a Kafka request: a length, an API key, and a body.

use std::io;

use bytes::Buf;
use rkyv::rancor::Failure;
use rkyv::{Archive, Deserialize, Serialize};

use super::stream::LinkError;
use super::{Greeting, Lane, Nonsense};
use crate::runtime::socket::Socket;
use crate::wire::NodeId;

/// Kafka counts its keys up from zero, and has used under a hundred.
const API_KEY: [u8; 2] = *b"PS";
const MAX_BYTES: usize = 64 << 10;

/// From the node that dials.
#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Hello {
    pub greeting: Greeting,
    pub lane: Lane,
    pub shard: u16,
    /// The node that it expects at this address.
    pub meant: Option<NodeId>,
}

/// From the node that was dialed.
#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub enum Verdict {
    Welcome(Greeting),
    Refused(String),
}

/// What the first bytes on a connection show.
pub enum Opening {
    Peer {
        body_bytes: usize,
    },
    /// Not a peer. These bytes have been read.
    Other(Vec<u8>),
}

impl Opening {
    pub async fn read(socket: &Socket) -> io::Result<Self> {
        let length = socket.receive_exactly(4).await?;
        let size_bytes = length.clone().get_u32() as usize;
        if !(API_KEY.len()..=MAX_BYTES).contains(&size_bytes) {
            return Ok(Self::Other(length.into()));
        }
        let key = socket.receive_exactly(API_KEY.len()).await?;
        Ok(match key[..] == API_KEY {
            true => Self::Peer { body_bytes: size_bytes - key.len() },
            false => Self::Other([length, key].concat()),
        })
    }
}

impl Hello {
    pub fn frame(&self) -> Vec<u8> {
        frame(&rkyv::to_bytes::<Failure>(self).expect("a greeting is small"))
    }

    pub(super) async fn read(socket: &Socket, body_bytes: usize) -> Result<Self, LinkError> {
        Ok(rkyv::from_bytes::<_, Failure>(&socket.receive_exactly(body_bytes).await?)
            .map_err(|_| Nonsense::Handshake)?)
    }
}

impl Verdict {
    pub(super) fn frame(&self) -> Vec<u8> {
        frame(&rkyv::to_bytes::<Failure>(self).expect("a greeting is small"))
    }

    pub(super) async fn read(socket: &Socket) -> Result<Self, LinkError> {
        let Opening::Peer { body_bytes } = Opening::read(socket).await? else { return Err(Nonsense::Handshake.into()) };
        Ok(rkyv::from_bytes::<_, Failure>(&socket.receive_exactly(body_bytes).await?)
            .map_err(|_| Nonsense::Handshake)?)
    }
}

fn frame(body: &[u8]) -> Vec<u8> {
    [&((API_KEY.len() + body.len()) as u32).to_be_bytes()[..], &API_KEY, body].concat()
}
