//! The frames that wait for one link.

use std::collections::VecDeque;

use bytes::{BufMut, Bytes, BytesMut};

use super::{PeerMessage, codec};
use crate::runtime::pool::PIECE_BYTES;

/// Room is given back a batch at a time.
const BATCH_BYTES: usize = 1 << 20;
/// A frame up to this size that has no payload is a note: an acknowledgement, a vote, a heartbeat.
const NOTE_BYTES: usize = 4096;
/// Notes have this part of the limit on top of it, so that none is dropped for the appends ahead of it.
const NOTE_SHARE: usize = 4;
/// A few bytes of the cache keep their whole chunk alive. The rest of those chunks has this part of the limit on top of it.
const SLACK_SHARE: usize = 4;

/// Frames for one vectored write.
#[derive(Default)]
pub(super) struct Batch {
    pub parts: Vec<Bytes>,
    pub messages: u64,
    bulk_bytes: usize,
    note_bytes: usize,
    slack_bytes: usize,
}

impl Batch {
    pub fn size_bytes(&self) -> usize {
        self.bulk_bytes + self.note_bytes
    }
}

pub(super) struct Queue {
    limit_bytes: usize,
    max_frame_bytes: usize,
    sealed: VecDeque<Batch>,
    open: Batch,
    /// What follows the open batch's parts. Heads and copied payloads make one part.
    heads: BytesMut,
    scratch: Vec<u8>,
    /// These three count a batch that is being written too.
    bulk_bytes: usize,
    note_bytes: usize,
    slack_bytes: usize,
}

impl Queue {
    pub fn new(limit_bytes: usize, max_frame_bytes: usize) -> Self {
        Self {
            limit_bytes,
            max_frame_bytes,
            sealed: VecDeque::new(),
            open: Batch::default(),
            heads: BytesMut::new(),
            scratch: Vec::new(),
            bulk_bytes: 0,
            note_bytes: 0,
            slack_bytes: 0,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.sealed.is_empty() && self.open.size_bytes() == 0
    }

    /// Whether it can take what is not urgent, and still have room for what is.
    pub fn has_room_to_spare(&self) -> bool {
        self.bulk_bytes <= self.limit_bytes / 2
    }

    /// Returns whether there was room. A message above the whole limit has room when no other bulk waits.
    pub fn push(&mut self, message: PeerMessage) -> bool {
        let head = codec::encode_head(&message, std::mem::take(&mut self.scratch));
        let has_room = self.charge(head.len(), message.payload_bytes());
        if has_room {
            self.open.messages += 1;
            self.append(&head, message.payload);
        }
        if head.capacity() <= BATCH_BYTES {
            self.scratch = head;
        }
        has_room
    }

    pub fn push_keepalive(&mut self) {
        if self.charge(codec::KEEPALIVE.len(), 0) {
            self.append(&codec::KEEPALIVE, []);
        }
    }

    fn charge(&mut self, head_bytes: usize, payload_bytes: usize) -> bool {
        let size_bytes = head_bytes + payload_bytes;
        let (limit_bytes, in_all, in_batch) = if payload_bytes == 0 && size_bytes <= NOTE_BYTES {
            (self.limit_bytes / NOTE_SHARE, &mut self.note_bytes, &mut self.open.note_bytes)
        } else {
            (self.limit_bytes, &mut self.bulk_bytes, &mut self.open.bulk_bytes)
        };
        let has_room = size_bytes <= self.max_frame_bytes && (*in_all == 0 || *in_all + size_bytes <= limit_bytes);
        if has_room {
            *in_all += size_bytes;
            *in_batch += size_bytes;
        }
        has_room
    }

    fn append(&mut self, head: &[u8], payload: impl IntoIterator<Item = Bytes>) {
        self.copy(head);
        for piece in payload {
            let slack_bytes = PIECE_BYTES.saturating_sub(piece.len());
            if self.slack_bytes + slack_bytes > self.limit_bytes / SLACK_SHARE {
                self.copy(&piece);
                continue;
            }
            self.slack_bytes += slack_bytes;
            self.open.slack_bytes += slack_bytes;
            self.close_heads();
            self.open.parts.push(piece);
        }
        if self.open.size_bytes() >= BATCH_BYTES {
            self.seal();
            self.heads = BytesMut::new();
        }
    }

    /// It fills each buffer to its end, so copies take no more than they are charged.
    fn copy(&mut self, bytes: &[u8]) {
        let (fitting, rest) = bytes.split_at(bytes.len().min(self.heads.capacity() - self.heads.len()));
        self.heads.put_slice(fitting);
        if !rest.is_empty() {
            self.close_heads();
            self.heads.reserve(rest.len().max(NOTE_BYTES));
            self.heads.put_slice(rest);
        }
    }

    fn close_heads(&mut self) {
        if !self.heads.is_empty() {
            self.open.parts.push(self.heads.split().freeze());
        }
    }

    fn seal(&mut self) {
        self.close_heads();
        self.sealed.push_back(std::mem::take(&mut self.open));
    }

    /// The oldest frames. They keep their room until they are released.
    pub fn take(&mut self) -> Option<Batch> {
        if self.sealed.is_empty() && !self.is_empty() {
            self.seal();
        }
        self.sealed.pop_front()
    }

    pub fn release(&mut self, batch: &Batch) {
        self.bulk_bytes -= batch.bulk_bytes;
        self.note_bytes -= batch.note_bytes;
        self.slack_bytes -= batch.slack_bytes;
    }

    /// Returns how many messages it dropped.
    pub fn clear(&mut self) -> u64 {
        let mut messages = 0;
        while let Some(batch) = self.take() {
            self.release(&batch);
            messages += batch.messages;
        }
        messages
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::peer::Header;
    use crate::wire::Offset;

    fn message(payload_bytes: usize) -> PeerMessage {
        let payload = (payload_bytes > 0).then(|| Bytes::from(vec![7; payload_bytes])).into_iter().collect();
        PeerMessage { header: Header::Metadata { from: Offset(0) }, payload }
    }

    #[test]
    fn full_queue_drops_bulk_and_still_takes_notes_up_to_their_own_bound() {
        let mut queue = Queue::new(100_000, 1 << 20);
        assert_eq!([40_000; 3].map(|size| queue.push(message(size))), [true, true, false]);
        let notes = (0..100_000).take_while(|_| queue.push(message(0))).count();
        assert_eq!(notes, 25_000 / codec::encode(&message(0)).len());
        assert_eq!(queue.clear(), 2 + notes as u64);
    }

    #[test]
    fn message_above_the_limit_passes_alone_and_holds_its_room_until_written() {
        let mut queue = Queue::new(1000, 1 << 20);
        assert!(!queue.push(message(1 << 20)), "no peer would take it");
        assert!(queue.push(message(0)) && queue.push(message(5000)));
        let batch = queue.take().unwrap();
        assert!(!queue.push(message(1)));
        queue.release(&batch);
        assert!(queue.push(message(5000)));
    }

    #[test]
    fn batch_holds_the_frames_in_order_and_shares_their_payloads() {
        let (mut queue, messages) = (Queue::new(1 << 20, 1 << 20), [0, 0, 300, 0].map(message));
        assert!(messages.iter().all(|message| queue.push(message.clone())));
        let parts = queue.take().unwrap().parts;
        assert_eq!(parts.concat(), messages.iter().flat_map(codec::encode).collect::<Vec<_>>());
        assert_eq!((parts.len(), parts[1].as_ptr()), (3, messages[2].payload[0].as_ptr()));
        assert!(queue.is_empty());
    }

    #[test]
    fn small_payloads_are_copied_while_their_chunks_have_no_room() {
        let mut queue = Queue::new(SLACK_SHARE * 3 * PIECE_BYTES, 1 << 20);
        let messages = [100, 100, 100, 100, 5000, PIECE_BYTES, 100].map(message);
        for _ in 0..2 {
            assert!(messages.iter().all(|message| queue.push(message.clone())));
            let is_shared = messages.each_ref().map(|message| !message.payload[0].is_unique());
            assert_eq!(is_shared, [true, true, true, false, false, true, false]);
            let batch = queue.take().unwrap();
            assert_eq!(batch.parts.concat(), messages.iter().flat_map(codec::encode).collect::<Vec<_>>());
            queue.release(&batch);
        }
    }

    #[test]
    fn copies_of_any_size_keep_the_order_of_the_bytes_and_fill_their_buffers() {
        let numbered = |size_bytes: usize| {
            let payload = (0..size_bytes).map(|at| (at % 251) as u8).collect::<Bytes>();
            PeerMessage { payload: [payload].into_iter().collect(), ..message(0) }
        };
        let messages: Vec<_> = (1..9000).step_by(211).map(numbered).collect();
        let mut queue = Queue::new(SLACK_SHARE * (PIECE_BYTES - 9000), 1 << 20);
        assert!(messages.iter().all(|message| queue.push(message.clone())));
        let parts = queue.take().unwrap().parts;
        assert_eq!(parts.concat(), messages.iter().flat_map(codec::encode).collect::<Vec<_>>());
        assert!(parts[..parts.len() - 1].iter().all(|part| part.len() >= NOTE_BYTES));
    }
}
