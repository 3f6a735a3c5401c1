//! Cuts a socket's bytes into request frames, within the shard's memory budgets.

use std::io::{self, ErrorKind};
use std::rc::Rc;
use std::time::Duration;

use bytes::{Buf, Bytes, BytesMut};

use crate::runtime::budget::{Budget, Claim};
use crate::runtime::executor;
use crate::runtime::socket::Socket;

const LENGTH_BYTES: usize = 4;
/// Smaller frames are read several at a time, and claim memory only once they are whole.
const BUFFER_BYTES: usize = 128 << 10;
const LEAST_READ_BYTES: usize = 16 << 10;
/// A frame that has claimed memory may pause this long, and no longer.
const STALL_LIMIT: Duration = Duration::from_secs(30);
const HUGE_FRAME_BYTES: usize = 2 << 20;
/// What a request costs besides its bytes.
const REQUEST_OVERHEAD_BYTES: usize = 1024;

/// Memory for requests between their arrival and their response. When it is spent, sockets are not read.
pub(super) struct RequestBudgets {
    max_frame_bytes: usize,
    ordinary: Rc<Budget>,
    /// Apart, so that a few clients that announce huge frames and then stall hold up nobody else.
    huge: Rc<Budget>,
}

impl RequestBudgets {
    pub fn new(shard_memory_bytes: usize, max_frame_bytes: usize) -> Self {
        Self {
            max_frame_bytes,
            ordinary: Budget::new(shard_memory_bytes / 8),
            huge: Budget::new(shard_memory_bytes / 16),
        }
    }

    async fn reserve(&self, size_bytes: usize) -> Claim {
        let budget = if size_bytes >= HUGE_FRAME_BYTES { &self.huge } else { &self.ordinary };
        budget.reserve(size_bytes + REQUEST_OVERHEAD_BYTES).await
    }
}

pub(super) struct Frames<'a> {
    socket: &'a Socket,
    budgets: &'a RequestBudgets,
    buffer: BytesMut,
    /// The last read emptied the socket, so another would only fail.
    is_drained: bool,
}

impl<'a> Frames<'a> {
    pub fn new(socket: &'a Socket, budgets: &'a RequestBudgets, first_bytes: &[u8]) -> Self {
        Self { socket, budgets, buffer: first_bytes.into(), is_drained: false }
    }

    /// Reads ahead, as far as one buffer goes, to notice a client that gives up. It returns only an error.
    pub async fn await_close(&mut self) -> io::Result<()> {
        self.fill(BUFFER_BYTES).await?;
        std::future::pending().await
    }

    /// The next frame, without its length. A length that is out of bounds is `InvalidData`.
    pub async fn next(&mut self) -> io::Result<(Bytes, Claim)> {
        self.fill(LENGTH_BYTES).await?;
        let length = self.buffer.get_i32();
        let size_bytes =
            usize::try_from(length).ok().filter(|size| *size <= self.budgets.max_frame_bytes).ok_or_else(|| {
                let limit = self.budgets.max_frame_bytes;
                io::Error::new(
                    ErrorKind::InvalidData,
                    format!("a frame of {length} bytes is not within socket.request.max.bytes, {limit}"),
                )
            })?;
        if size_bytes > BUFFER_BYTES {
            let claim = self.budgets.reserve(size_bytes).await;
            return Ok((self.read_large(size_bytes).await?, claim));
        }
        self.fill(size_bytes).await?;
        let claim = self.budgets.reserve(size_bytes).await;
        Ok((self.buffer.split_to(size_bytes).freeze(), claim))
    }

    async fn fill(&mut self, wanted_bytes: usize) -> io::Result<()> {
        while self.buffer.len() < wanted_bytes {
            if self.is_drained {
                // An idle connection holds no buffer. One that queued requests still share is kept, and filled further.
                if self.buffer.is_empty() && self.buffer.try_reclaim(BUFFER_BYTES) {
                    self.buffer = BytesMut::new();
                }
                self.socket.readable().await?;
            }
            let room_bytes =
                (wanted_bytes - self.buffer.len()).max(LEAST_READ_BYTES.min(BUFFER_BYTES - self.buffer.len()));
            if !self.buffer.try_reclaim(room_bytes) {
                self.move_to_buffer_of(BUFFER_BYTES);
            }
            self.receive()?;
        }
        Ok(())
    }

    /// Into a buffer of its own, with room for the next frame's length.
    async fn read_large(&mut self, size_bytes: usize) -> io::Result<Bytes> {
        self.move_to_buffer_of(size_bytes + LENGTH_BYTES);
        while self.buffer.len() < size_bytes {
            if self.is_drained {
                executor::timeout(STALL_LIMIT, self.socket.readable()).await.ok_or(ErrorKind::TimedOut)??;
            }
            self.receive()?;
            executor::yield_if_needed().await;
        }
        let frame = self.buffer.split_to(size_bytes).freeze();
        self.move_to_buffer_of(0);
        Ok(frame)
    }

    fn move_to_buffer_of(&mut self, capacity_bytes: usize) {
        let unread = std::mem::replace(&mut self.buffer, BytesMut::with_capacity(capacity_bytes));
        self.buffer.extend_from_slice(&unread);
    }

    fn receive(&mut self) -> io::Result<()> {
        self.socket.try_receive(&mut self.buffer)?;
        self.is_drained = self.buffer.len() < self.buffer.capacity();
        Ok(())
    }
}
