//! A message as a frame. The numbers are big-endian.
//!
//! | Bytes | Field |
//! |---|---|
//! | 4 | The length of all that follows |
//! | 2 | The format level |
//! | 4 | The header's length. A frame without a header only shows that the link works. |
//! | | The header, in rkyv's layout |
//! | | The payload |

use bytes::{Buf, BufMut, Bytes, BytesMut};
use rkyv::rancor::Failure;

use super::{Header, PeerMessage};

const LEVEL: u16 = 1;
const LENGTH_BYTES: usize = 4;
const PREFIX_BYTES: usize = 10;
pub(super) const KEEPALIVE: [u8; PREFIX_BYTES] = [0, 0, 0, 6, 0, LEVEL as u8, 0, 0, 0, 0];

/// Room for the largest request and a round, or for the largest metadata batch. The floor lets nodes whose
/// `socket.request.max.bytes` differ below it take each other's frames.
pub fn max_frame_bytes(request_max_bytes: usize) -> usize {
    request_max_bytes.max(128 << 20) + (64 << 20)
}

/// Bytes that no node of ours would send.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Nonsense {
    #[error("a frame of {size_bytes} bytes is over the limit of {limit_bytes}")]
    TooLarge { size_bytes: usize, limit_bytes: usize },
    #[error("a frame has format level {0}, which this version cannot read")]
    Level(u16),
    #[error("a frame has no valid header")]
    Header,
    #[error("its handshake is not that of a Penstock node")]
    Handshake,
}

/// The whole frame, with a copy of the payload. Links send the payload from where it is.
pub fn encode(message: &PeerMessage) -> BytesMut {
    let mut frame = BytesMut::from(&encode_head(message, Vec::new())[..]);
    message.payload.iter().for_each(|piece| frame.put_slice(piece));
    frame
}

/// All of the frame but its payload, written over what `head` held.
pub(super) fn encode_head(message: &PeerMessage, mut head: Vec<u8>) -> Vec<u8> {
    head.clear();
    head.resize(PREFIX_BYTES, 0);
    let mut head = rkyv::api::high::to_bytes_in::<_, Failure>(&message.header, head).expect("a header is under 2 GiB");
    let (length, header_bytes) = (head.len() - LENGTH_BYTES + message.payload_bytes(), head.len() - PREFIX_BYTES);
    let mut prefix = &mut head[..PREFIX_BYTES];
    prefix.put_u32(length as u32);
    prefix.put_u16(LEVEL);
    prefix.put_u32(header_bytes as u32);
    head
}

/// Takes the first message out of the buffer, if all of it is there. Its payload shares the buffer's memory.
pub fn decode(buffer: &mut BytesMut, limit_bytes: usize) -> Result<Option<PeerMessage>, Nonsense> {
    while let Some(sizes) = Sizes::read(buffer, limit_bytes)?.filter(|sizes| sizes.frame_bytes <= buffer.len()) {
        if sizes.frame_bytes == PREFIX_BYTES {
            buffer.advance(PREFIX_BYTES);
            continue;
        }
        let header = rkyv::from_bytes::<Header, Failure>(&buffer[PREFIX_BYTES..sizes.head_bytes]);
        let mut message = PeerMessage::from(header.map_err(|_| Nonsense::Header)?);
        buffer.advance(sizes.head_bytes);
        if sizes.frame_bytes > sizes.head_bytes {
            message.payload.push(Bytes::from(buffer.split_to(sizes.frame_bytes - sizes.head_bytes)));
        }
        return Ok(Some(message));
    }
    Ok(None)
}

pub(super) struct Sizes {
    pub frame_bytes: usize,
    head_bytes: usize,
}

impl Sizes {
    /// Those of the frame that the bytes begin, once its prefix is there.
    pub fn read(bytes: &[u8], limit_bytes: usize) -> Result<Option<Self>, Nonsense> {
        let Some(mut prefix) = bytes.get(..PREFIX_BYTES) else { return Ok(None) };
        let (frame_bytes, level) = (LENGTH_BYTES + prefix.get_u32() as usize, prefix.get_u16());
        let head_bytes = PREFIX_BYTES + prefix.get_u32() as usize;
        if frame_bytes > limit_bytes {
            Err(Nonsense::TooLarge { size_bytes: frame_bytes, limit_bytes })
        } else if level != LEVEL {
            Err(Nonsense::Level(level))
        } else if head_bytes > frame_bytes {
            Err(Nonsense::Header)
        } else {
            Ok(Some(Self { frame_bytes, head_bytes }))
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use smallvec::smallvec;

    use super::*;
    use crate::cluster::Leadership;
    use crate::peer::{Announcements, Incarnation};
    use crate::wire::{LeaderEpoch, NodeId, Offset, PartitionIndex, TopicId};

    const LIMIT_BYTES: usize = 1 << 20;

    fn samples() -> Vec<PeerMessage> {
        let isr = (1..6).map(NodeId).collect();
        let leadership = Leadership {
            replica: crate::wire::ReplicaId(1),
            survivor: None,
            leader: Some(NodeId(1)),
            epoch: LeaderEpoch(3),
            isr,
            settled_epoch: Some(2),
        };
        let leaders = vec![(TopicId(9), PartitionIndex(4), leadership); 2];
        let announcements =
            Announcements { incarnation: Incarnation(7), after: 1, through: 3, metadata_next: Offset(5), leaders };
        let header = Header::Metadata { from: Offset(1) };
        vec![Header::Announcements(announcements).into(), PeerMessage { header, payload: smallvec!["batches".into()] }]
    }

    fn stream() -> Vec<u8> {
        samples().iter().flat_map(|message| [&KEEPALIVE[..], &encode(message)].concat()).collect()
    }

    #[test]
    fn messages_come_back_wherever_the_stream_is_cut() {
        for piece_bytes in 1..=stream().len() {
            let (mut buffer, mut messages) = (BytesMut::new(), Vec::new());
            for piece in stream().chunks(piece_bytes) {
                buffer.put_slice(piece);
                messages.extend(std::iter::from_fn(|| decode(&mut buffer, LIMIT_BYTES).unwrap()));
            }
            assert_eq!((messages, buffer.len()), (samples(), 0));
        }
    }

    #[test]
    fn received_payload_is_a_slice_of_the_buffer() {
        let mut buffer = encode(&samples()[1]);
        let end = buffer.as_ptr_range().end;
        assert_eq!(decode(&mut buffer, LIMIT_BYTES).unwrap().unwrap().payload[0].as_ptr_range().end, end);
    }

    #[test]
    fn bad_prefix_is_refused_before_the_rest_arrives() {
        let refusal = |prefix: [u8; PREFIX_BYTES]| decode(&mut prefix[..].into(), LIMIT_BYTES).unwrap_err();
        assert!(matches!(refusal([1, 0, 0, 0, 0, 1, 0, 0, 0, 9]), Nonsense::TooLarge { .. }));
        assert_eq!(refusal([0, 0, 1, 0, 0, 2, 0, 0, 0, 9]), Nonsense::Level(2));
        assert_eq!(refusal([0, 0, 1, 0, 0, 1, 0, 0, 9, 0]), Nonsense::Header);
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn damaged_stream_is_refused_or_gives_messages_that_can_be_sent_on(
            damage in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 1..40),
        ) {
            let mut buffer = BytesMut::from(&stream()[..]);
            damage.into_iter().for_each(|(place, byte)| *place.get_mut(&mut buffer) = byte);
            while let Ok(Some(message)) = decode(&mut buffer, LIMIT_BYTES) {
                prop_assert_eq!(decode(&mut encode(&message), LIMIT_BYTES), Ok(Some(message)));
            }
        }
    }
}
