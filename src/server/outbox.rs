//! Sends one connection's responses, and gives up on a client that does not read them while others need their memory.

use std::cell::Cell;
use std::time::Duration;

use bytes::Bytes;
use futures_lite::future;

use super::connection::{Closed, Services};
use crate::api::{Part, Response};
use crate::runtime::budget::Claim;
use crate::runtime::clock::{Moment, Now};
use crate::runtime::executor;
use crate::runtime::socket::{SendFileError, Socket};

/// The most responses that leave in one write.
const RESPONSES_PER_WRITE: usize = 64;
/// While its memory is wanted, a response must leave within this time, and a second more for each MB that has.
const PATIENCE: Duration = Duration::from_secs(5);
const CHECK_INTERVAL: Duration = Duration::from_millis(250);
/// For this long after one connection was given up, others get no patience. A crowd would else take it in turn.
const IMPATIENCE: Duration = Duration::from_secs(1);

thread_local! {
    static IMPATIENT_UNTIL: Cell<Moment> = Cell::default();
}

pub(super) struct Outbox<'a> {
    services: &'a Services,
    socket: &'a Socket,
    unsent: Vec<Bytes>,
    /// Of the responses in `unsent`.
    claims: Vec<Claim>,
}

impl<'a> Outbox<'a> {
    pub fn new(services: &'a Services, socket: &'a Socket) -> Self {
        Self { services, socket, unsent: Vec::new(), claims: Vec::new() }
    }

    /// For a response to Produce, which has no part in a file. It leaves with others at the next flush.
    pub fn push(&mut self, response: Response) {
        let bytes = |part| if let Part::Memory(bytes) = part { Some(bytes) } else { None };
        self.unsent.extend(response.parts.into_iter().filter_map(bytes));
        self.claims.extend(response.claims);
    }

    pub fn is_full(&self) -> bool {
        self.unsent.len() >= RESPONSES_PER_WRITE
    }

    /// The requests behind these responses keep their memory too while the socket takes nothing.
    pub async fn flush(&mut self) -> Result<(), Closed> {
        if self.unsent.is_empty() {
            return Ok(());
        }
        let (services, socket) = (self.services, self.socket);
        let is_wanted = || services.budgets.have_waiters() || services.broker.has_waiting_writes();
        future::or(write(socket, &mut self.unsent, false), stall(socket, is_wanted)).await?;
        self.claims.clear();
        Ok(())
    }

    /// For a response that leaves alone, after a flush.
    pub async fn send(&mut self, response: Response) -> Result<(), Closed> {
        let (socket, Response { parts, claims, is_unpaid }) = (self.socket, response);
        let giving_up = async {
            if is_unpaid {
                Err(Closed::NotReading)
            } else {
                stall(socket, || claims.iter().any(Claim::is_wanted)).await
            }
        };
        let ranges =
            parts.iter().filter_map(|part| if let Part::File(range) = part { Some(range.clone()) } else { None });
        self.services.disk.read_ahead(ranges.collect());
        future::or(self.write_parts(parts.into_iter()), giving_up).await
    }

    async fn write_parts(&mut self, parts: impl Iterator<Item = Part>) -> Result<(), Closed> {
        for part in parts {
            match part {
                Part::Memory(bytes) => self.unsent.push(bytes),
                Part::File(range) => {
                    write(self.socket, &mut self.unsent, true).await?;
                    match self.socket.send_file(&self.services.disk, &range).await {
                        // Its topic was deleted meanwhile, and the disk is not at fault.
                        Err(SendFileError::Disk(error)) if range.file.is_retired() => return Err(error.cause.into()),
                        sent => sent?,
                    }
                }
            }
        }
        write(self.socket, &mut self.unsent, false).await
    }
}

async fn write(socket: &Socket, unsent: &mut Vec<Bytes>, more_follows: bool) -> Result<(), Closed> {
    socket.send(unsent, more_follows).await?;
    unsent.clear();
    unsent.shrink_to(RESPONSES_PER_WRITE);
    Ok(())
}

/// It is first polled when a write has to wait, so one that the kernel takes at once costs no timer.
async fn stall(socket: &Socket, is_wanted: impl Fn() -> bool) -> Result<(), Closed> {
    let (start, earlier_bytes) = (Now::read().moment, socket.sent_bytes());
    loop {
        executor::sleep(CHECK_INTERVAL).await;
        let (now, earned) = (Now::read().moment, Duration::from_micros(socket.sent_bytes() - earlier_bytes));
        let patience = if now < IMPATIENT_UNTIL.get() { Duration::ZERO } else { PATIENCE };
        if now >= start + patience + earned && is_wanted() {
            IMPATIENT_UNTIL.set(now + IMPATIENCE);
            return Err(Closed::NotReading);
        }
    }
}
