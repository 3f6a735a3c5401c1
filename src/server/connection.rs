//! One client's connection. Produce requests overlap and are answered in order; any other request runs alone.

use std::cell::Cell;
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use async_channel::{Receiver, Sender};
use futures_lite::future;

use super::acceptor::Slots;
use super::alarm::Alarm;
use super::frames::{Frame, Frames, Lease};
use super::outbox::Outbox;
use super::request_budgets::RequestBudgets;
use crate::api::{Broker, Client, Hangup, PendingProduce, Request};
use crate::peer::Transport;
use crate::runtime::budget::Claim;
use crate::runtime::disk::{Disk, DiskError};
use crate::runtime::executor;
use crate::runtime::reply::{Answer, Reply};
use crate::runtime::socket::{SendFileError, Socket};
use crate::shard::ShardMetrics;

/// Requests of one connection that may await their responses.
const PIPELINE_DEPTH: usize = 64;
/// Idleness is checked this many times in `connections.max.idle.ms`, which spares a timer for each request.
const IDLE_CHECKS: u32 = 4;
/// A socket with unread bytes is always readable, so its reactor cannot wait for a hang-up. We look this often.
const HANG_UP_CHECK_INTERVAL: Duration = Duration::from_millis(500);

/// What the connections on one shard share.
pub(super) struct Services {
    pub broker: Rc<Broker>,
    pub disk: Rc<Disk>,
    pub metrics: ShardMetrics,
    pub budgets: RequestBudgets,
    pub max_idle: Option<Duration>,
    pub slots: Arc<Slots>,
    pub transport: Rc<Transport>,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Closed {
    #[error(transparent)]
    Socket(#[from] io::Error),
    #[error(transparent)]
    Protocol(#[from] Hangup),
    /// Part of a response has gone out, so no error code can follow.
    #[error(transparent)]
    Disk(DiskError),
    #[error("it is not reading its responses, and other clients need their memory")]
    NotReading,
}

impl From<SendFileError> for Closed {
    fn from(error: SendFileError) -> Self {
        match error {
            SendFileError::Socket(error) => Self::Socket(error),
            SendFileError::Disk(error) => Self::Disk(error),
        }
    }
}

enum Work {
    /// Its batches lie in the frame. Any other request is a copy.
    Produce(PendingProduce, Option<Rc<Lease>>),
    /// The reply lets the next request start.
    Other(Request, Claim, Reply<()>),
}

type Queued = Box<Work>;

struct Connection<'a> {
    services: &'a Services,
    socket: Socket,
    client: Rc<Client>,
    /// Checks for idleness since a request arrived or was answered. `None` while one is being handled.
    quiet_checks: Cell<Option<u32>>,
}

/// `first_bytes` have been read from the socket already.
pub(super) async fn serve(
    services: &Services,
    socket: Socket,
    peer: SocketAddr,
    client: Rc<Client>,
    first_bytes: &[u8],
) {
    let connection = Connection { services, socket, client, quiet_checks: Cell::new(Some(0)) };
    let (sender, queue) = async_channel::bounded(PIPELINE_DEPTH);
    match connection.run(first_bytes, sender, &queue).await {
        Ok(()) | Err(Closed::Protocol(Hangup::LoginRefused)) => {}
        Err(Closed::Socket(error)) if error.kind() != ErrorKind::InvalidData => {
            tracing::debug!("{peer} is gone: {error}")
        }
        Err(Closed::Disk(error)) => {
            services.metrics.report_read_error(&format_args!("{error}; closing the connection of {peer}"));
        }
        Err(cause) => tracing::warn!("closing the connection of {peer}: {cause}"),
    }
    // Batches that a shard still holds go on counting against the budget.
    let Connection { socket, client, .. } = connection;
    socket.close();
    while let Ok(mut queued) = queue.try_recv() {
        if let Work::Produce(pending, _) = &mut *queued {
            pending.wait(&client).await;
        }
    }
}

impl Connection<'_> {
    /// When reading ends, the writes that came before are still answered.
    async fn run(&self, first_bytes: &[u8], sender: Sender<Queued>, queue: &Receiver<Queued>) -> Result<(), Closed> {
        let read_error = Cell::new(None);
        let reading = async {
            read_error.set(self.read_requests(first_bytes, sender).await.err());
            future::pending().await
        };
        future::or(future::or(reading, self.write_responses(queue)), self.await_idleness()).await?;
        read_error.take().map_or(Ok(()), Err)
    }

    async fn read_requests(&self, first_bytes: &[u8], queue: Sender<Queued>) -> Result<(), Closed> {
        let mut frames = Frames::new(&self.socket, &self.services.budgets, first_bytes);
        let mut running = None::<Answer<()>>;
        loop {
            // Reading on during a long poll is what notices at once that the client has gone.
            let size_bytes = frames.next_size().await?;
            if !self.services.broker.ready.is_initialized() {
                self.unless_hung_up(self.services.broker.ready.wait()).await?;
            }
            if let Some(running) = running.take() {
                let _ = self.unless_hung_up(running).await?;
            }
            if let Some(pause) = self.client.take_pause() {
                // Not cut short by a hang-up: a client with acks=0 may have left writes, and they keep to its quota.
                executor::sleep(pause).await;
            }
            let Frame { bytes, claim, lease } = frames.read(size_bytes).await?;
            self.quiet_checks.update(|checks| checks.map(|_| 0));
            let request = Request::parse(bytes)?;
            let work = if request.is_produce() {
                Work::Produce(self.client.start_produce(request, claim).await?, lease)
            } else {
                let (reply, finished) = Reply::pair();
                running = Some(finished);
                Work::Other(request, claim, reply)
            };
            if queue.send(Box::new(work)).await.is_err() {
                return Ok(());
            }
            executor::yield_if_needed().await;
        }
    }

    /// For the waits that a client can make long, during which the socket is not read.
    async fn unless_hung_up<T>(&self, wait: impl Future<Output = T>) -> io::Result<T> {
        let hang_up = async {
            loop {
                executor::sleep(HANG_UP_CHECK_INTERVAL).await;
                if self.socket.has_hung_up() {
                    return Err(ErrorKind::UnexpectedEof.into());
                }
            }
        };
        future::or(async { Ok(wait.await) }, hang_up).await
    }

    async fn write_responses(&self, queue: &Receiver<Queued>) -> Result<(), Closed> {
        let mut outbox = Outbox::new(self.services, &self.socket);
        let written = self.answer_in_order(queue, &mut outbox).await;
        if matches!(written, Ok(()) | Err(Closed::Protocol(_))) {
            outbox.flush().await?;
        }
        written
    }

    /// Responses that are ready together leave in one write.
    async fn answer_in_order(&self, queue: &Receiver<Queued>, outbox: &mut Outbox<'_>) -> Result<(), Closed> {
        let mut alarm = Alarm::default();
        loop {
            if queue.is_empty() || outbox.is_full() {
                outbox.flush().await?;
            }
            let Ok(queued) = queue.recv().await else { return Ok(()) };
            match *queued {
                Work::Produce(mut pending, lease) => {
                    if future::poll_once(pending.wait(&self.client)).await.is_none() {
                        let flushed = outbox.flush().await;
                        if flushed.is_err() || !self.handle(self.settles_in_time(&mut pending, &mut alarm)).await {
                            let response = pending.time_out(&self.client);
                            self.leave_to_settle(pending, lease);
                            outbox.push(flushed.and(response.map_err(Closed::from))?);
                            continue;
                        }
                    }
                    pending.into_response(&self.client)?.into_iter().for_each(|response| outbox.push(response));
                }
                Work::Other(request, claim, mut finished) => {
                    outbox.flush().await?;
                    let abandoned = async {
                        finished.abandoned().await;
                        None
                    };
                    let answering = async { Some(self.client.answer(request, claim).await) };
                    let Some(response) = self.handle(future::or(answering, abandoned)).await else { return Ok(()) };
                    outbox.send(response?).await?;
                    self.client.session.check_not_refused()?;
                }
            }
        }
    }

    async fn settles_in_time(&self, pending: &mut PendingProduce, alarm: &mut Alarm) -> bool {
        let deadline = pending.deadline();
        let settling = async {
            pending.wait(&self.client).await;
            true
        };
        let expiry = async {
            let Some(deadline) = deadline else { return future::pending().await };
            alarm.until(deadline).await;
            false
        };
        future::or(settling, expiry).await
    }

    /// Batches that a shard still holds go on counting against the budget.
    fn leave_to_settle(&self, mut pending: PendingProduce, lease: Option<Rc<Lease>>) {
        let client = Rc::clone(&self.client);
        executor::spawn(async move {
            pending.wait(&client).await;
            drop(lease);
        });
    }

    /// The broker's own delay is not the client's idleness.
    async fn handle<T>(&self, work: impl Future<Output = T>) -> T {
        self.quiet_checks.set(None);
        let result = work.await;
        self.quiet_checks.set(Some(0));
        result
    }

    async fn await_idleness(&self) -> Result<(), Closed> {
        let Some(max_idle) = self.services.max_idle else { return future::pending().await };
        while self.quiet_checks.get().is_none_or(|checks| checks <= IDLE_CHECKS) {
            executor::sleep(max_idle / IDLE_CHECKS).await;
            self.quiet_checks.update(|checks| checks.map(|checks| checks + 1));
        }
        Err(io::Error::from(ErrorKind::TimedOut).into())
    }
}
