//! Cuts a socket's bytes into request frames, within the shard's memory budgets.
//!
//! While memory is plentiful, small frames are read several at a time and a large one gets its whole buffer at once.
//! Otherwise a buffer grows with the bytes that have come, and what finds no room stays in the kernel.

use std::cell::Cell;
use std::io::{self, ErrorKind};
use std::rc::{Rc, Weak};
use std::time::Duration;

use async_lock::MutexGuard;
use bytes::{Buf, Bytes, BytesMut};
use futures_lite::future;

use super::request_budgets::RequestBudgets;
use crate::runtime::budget::Claim;
use crate::runtime::clock::{Moment, Now};
use crate::runtime::executor;
use crate::runtime::socket::Socket;

const LENGTH_BYTES: usize = 4;
/// Frames up to this size share a buffer.
const BUFFER_BYTES: usize = 128 << 10;
/// Its size once many connections have one.
const SMALL_BUFFER_BYTES: usize = 32 << 10;
/// A frame must arrive within this time, and a second more for each MiB that it has brought.
const PATIENCE: Duration = Duration::from_secs(30);
/// What is left of that at least, after the frame has waited for memory.
const LEAST_PATIENCE: Duration = Duration::from_secs(5);
/// A frame that waits for memory looks again after a pause that doubles within these bounds.
const FIRST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);

/// What pays for the buffer of a frame that is read alone.
enum Room<'a> {
    /// A claim on the budget for arriving frames.
    Part {
        _claim: Claim,
        capacity_bytes: usize,
    },
    Overdraft {
        _turn: MutexGuard<'a, ()>,
    },
    /// The rest is in the kernel, so the frame has its claim as a request.
    Whole(Claim),
}

/// Pays for a buffer that frames share. Any one of them keeps all of it alive, so its request must keep this too.
pub(super) struct Lease {
    _claim: Claim,
    capacity_bytes: usize,
    /// The unused end of the buffer while the connection is idle, to be filled further unless its requests end first.
    rest: Cell<BytesMut>,
}

pub(super) struct Frame {
    pub bytes: Bytes,
    pub claim: Claim,
    /// `None` if it has a buffer of its own.
    pub lease: Option<Rc<Lease>>,
}

pub(super) struct Frames<'a> {
    socket: &'a Socket,
    budgets: &'a RequestBudgets,
    buffer: BytesMut,
    /// Without one, no more than a frame's length is read ahead.
    lease: Option<Rc<Lease>>,
    /// The last read emptied the socket, so another would only fail.
    is_drained: bool,
    /// Set when a frame first waits.
    deadline: Option<Moment>,
}

impl<'a> Frames<'a> {
    pub fn new(socket: &'a Socket, budgets: &'a RequestBudgets, first_bytes: &[u8]) -> Self {
        Self { socket, budgets, buffer: first_bytes.into(), lease: None, is_drained: false, deadline: None }
    }

    /// The size of the next frame. One that is out of bounds is `InvalidData`.
    pub async fn next_size(&mut self) -> io::Result<usize> {
        while self.buffer.len() < LENGTH_BYTES {
            if self.is_drained {
                self.await_next_frame().await?;
            }
            if !self.try_share_buffer(LENGTH_BYTES) {
                self.move_to_buffer_of(LENGTH_BYTES);
                self.lease = None;
            }
            self.receive()?;
        }
        let (length, limit) = (self.buffer.get_i32(), self.budgets.max_frame_bytes);
        usize::try_from(length).ok().filter(|size| *size <= limit).ok_or_else(|| {
            let cause = format!("a frame of {length} bytes is not within socket.request.max.bytes, {limit}");
            io::Error::new(ErrorKind::InvalidData, cause)
        })
    }

    /// The frame whose size was just given. A client that has hung up still gets its whole frames read: it may have
    /// written with acks=0.
    pub async fn read(&mut self, size_bytes: usize) -> io::Result<Frame> {
        self.deadline = None;
        while self.buffer.len() < size_bytes {
            if size_bytes > BUFFER_BYTES || !self.try_share_buffer(size_bytes) {
                return self.read_alone(size_bytes).await;
            }
            self.await_more().await?;
            self.receive()?;
        }
        let claim = self.budgets.reserve_whole(size_bytes).await;
        Ok(Frame { bytes: self.buffer.split_to(size_bytes).freeze(), claim, lease: self.lease.clone() })
    }

    /// An idle connection holds no buffer, but for what its unanswered requests do.
    async fn await_next_frame(&mut self) -> io::Result<()> {
        let parked = self.park();
        self.socket.readable().await?;
        if let Some(lease) = parked.upgrade() {
            (self.buffer, self.lease) = (lease.rest.take(), Some(lease));
        }
        Ok(())
    }

    fn park(&mut self) -> Weak<Lease> {
        match self.lease.take() {
            Some(lease) if self.buffer.is_empty() => {
                lease.rest.set(std::mem::take(&mut self.buffer));
                Rc::downgrade(&lease)
            }
            _ => {
                self.move_to_buffer_of(0);
                Weak::new()
            }
        }
    }

    /// Makes room for `wanted_bytes` in all, and some more, if memory is plentiful.
    fn try_share_buffer(&mut self, wanted_bytes: usize) -> bool {
        if let Some(capacity_bytes) = self.lease.as_ref().map(|lease| lease.capacity_bytes) {
            let worth_a_read_bytes = (capacity_bytes / 8).min(capacity_bytes - self.buffer.len());
            if self.buffer.try_reclaim(worth_a_read_bytes.max(wanted_bytes - self.buffer.len())) {
                return true;
            }
        }
        let large = self.budgets.try_large_buffer(BUFFER_BYTES).map(|claim| (claim, BUFFER_BYTES));
        let small = || self.budgets.try_small_buffer(SMALL_BUFFER_BYTES).map(|claim| (claim, SMALL_BUFFER_BYTES));
        let Some((claim, capacity_bytes)) = large.or_else(|| (wanted_bytes <= SMALL_BUFFER_BYTES).then(small)?) else {
            return false;
        };
        self.move_to_buffer_of(capacity_bytes);
        self.lease = Some(Rc::new(Lease { _claim: claim, capacity_bytes, rest: Cell::default() }));
        true
    }

    /// Into a buffer of its own, with room for the next frame's length.
    async fn read_alone(&mut self, size_bytes: usize) -> io::Result<Frame> {
        let full_bytes = size_bytes + LENGTH_BYTES;
        let mut room =
            self.budgets.try_advance(full_bytes).map(|claim| Room::Part { _claim: claim, capacity_bytes: full_bytes });
        self.move_to_buffer_of(if room.is_some() { full_bytes } else { 0 });
        // It pays for what was read ahead, until there is other room.
        self.lease.take_if(|_| room.is_some());
        while self.buffer.len() < size_bytes {
            self.await_more().await?;
            if self.buffer.len() == self.buffer.capacity() {
                let found = self.find_room(size_bytes).await?;
                self.move_to_buffer_of(if let Room::Part { capacity_bytes, .. } = found {
                    capacity_bytes
                } else {
                    full_bytes
                });
                (room, self.lease) = (Some(found), None);
            }
            self.receive()?;
            executor::yield_if_needed().await;
        }
        let claim = match room {
            Some(Room::Whole(claim)) => claim,
            _ => self.budgets.reserve_whole(size_bytes).await,
        };
        let bytes = self.buffer.split_to(size_bytes).freeze();
        self.move_to_buffer_of(0);
        Ok(Frame { bytes, claim, lease: None })
    }

    async fn find_room(&mut self, size_bytes: usize) -> io::Result<Room<'a>> {
        let (budgets, deadline) = (self.budgets, self.deadline());
        let mut overdraft = std::pin::pin!(budgets.overdraft());
        let mut pause = FIRST_PAUSE;
        let room = loop {
            // Asked first, since bytes may come between the two questions but not after a hang-up.
            let has_hung_up = self.socket.has_hung_up();
            let arrived_bytes = self.buffer.len() + self.socket.unread_bytes()?;
            if arrived_bytes >= size_bytes {
                break Room::Whole(budgets.reserve_whole(size_bytes).await);
            }
            if has_hung_up {
                return Err(ErrorKind::UnexpectedEof.into());
            }
            let capacity_bytes = (2 * arrived_bytes + LENGTH_BYTES).min(size_bytes + LENGTH_BYTES);
            if let Some(claim) = budgets.try_arriving(capacity_bytes) {
                break Room::Part { _claim: claim, capacity_bytes };
            }
            if let Some(turn) = executor::timeout(pause, &mut overdraft).await {
                break Room::Overdraft { _turn: turn };
            }
            pause = LONGEST_PAUSE.min(2 * pause);
        };
        if pause > FIRST_PAUSE {
            self.deadline = Some(deadline.max(Now::read().moment + LEAST_PATIENCE));
        }
        Ok(room)
    }

    /// Waits for more of a frame that has begun.
    async fn await_more(&mut self) -> io::Result<()> {
        if !self.is_drained {
            return Ok(());
        }
        let left = time_left(self.deadline(), self.buffer.len(), Now::read().moment);
        let too_slow = async {
            executor::sleep(left).await;
            Err(io::Error::new(ErrorKind::InvalidData, "its request is arriving too slowly"))
        };
        future::or(self.socket.readable(), too_slow).await
    }

    fn deadline(&mut self) -> Moment {
        *self.deadline.get_or_insert_with(|| Now::read().moment + PATIENCE)
    }

    fn move_to_buffer_of(&mut self, capacity_bytes: usize) {
        let capacity_bytes = capacity_bytes.max(self.buffer.len());
        let unread = std::mem::replace(&mut self.buffer, BytesMut::with_capacity(capacity_bytes));
        self.buffer.extend_from_slice(&unread);
    }

    fn receive(&mut self) -> io::Result<()> {
        self.socket.try_receive(&mut self.buffer)?;
        self.is_drained = self.buffer.len() < self.buffer.capacity();
        Ok(())
    }
}

fn time_left(deadline: Moment, received_bytes: usize, now: Moment) -> Duration {
    (deadline + Duration::from_secs(received_bytes as u64 >> 20)).since(now)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn trickle_earns_a_frame_no_time_and_a_mebibyte_earns_a_second() {
        let deadline = Moment::default() + PATIENCE;
        assert_eq!(time_left(deadline, 1000, deadline), Duration::ZERO);
        assert_eq!(time_left(deadline, 3 << 20, deadline), Duration::from_secs(3));
    }
}
