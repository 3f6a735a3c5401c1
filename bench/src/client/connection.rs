//! A non-blocking connection to a broker, with any number of requests in flight.

use std::collections::VecDeque;
use std::io::ErrorKind;
use std::mem;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bytes::{Buf, Bytes, BytesMut};
use kacrab_protocol::frame::{self, RequestFrameSpec};
use kacrab_protocol::generated::{ApiKey, ApiVersionsRequestData};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;

use super::api::{Request, Versions, succeeded};
use super::stream::Stream;
use crate::interrupt;

/// How long a broker may leave a request unanswered.
pub const PATIENCE: Duration = Duration::from_secs(60);

const CLIENT_ID: &str = "penstock-bench";
const LENGTH_BYTES: usize = 4;
const REQUEST_HEADER_ROOM_BYTES: usize = 64;
const SMALLEST_READ_BYTES: usize = 16 << 10;
const INBOX_MAX_BYTES: usize = frame::MAX_FRAME_LENGTH as usize;

pub struct Connection {
    stream: Stream,
    versions: Versions,
    unsent: VecDeque<BytesMut>,
    inbox: Vec<u8>,
    /// The correlation ids of the next request and of the next response.
    next_request: i32,
    next_response: i32,
}

impl Connection {
    /// Connects to `HOST:PORT` and learns which versions the broker speaks.
    pub fn open(address: &str) -> Result<Self> {
        let mut connection = Self {
            stream: Stream::connect(address)?,
            versions: Versions::default(),
            unsent: VecDeque::new(),
            inbox: Vec::new(),
            next_request: 0,
            next_response: 0,
        };
        let advertised = connection
            .call(&ApiVersionsRequestData::default())
            .with_context(|| format!("{address:?} does not answer as a broker's PLAINTEXT listener does"))?;
        succeeded(advertised.error_code).context("cannot list the broker's versions")?;
        connection.versions = Versions(advertised.api_keys);
        Ok(connection)
    }

    pub fn version(&self, key: ApiKey) -> Result<i16> {
        self.versions.of(key)
    }

    pub fn in_flight(&self) -> usize {
        self.next_request.wrapping_sub(self.next_response) as usize
    }

    /// Sends a request and waits for its response. Nothing else may be in flight.
    pub fn call<R: Request>(&mut self, request: &R) -> Result<R::Response> {
        self.queue(request)?;
        let deadline = Instant::now() + PATIENCE;
        loop {
            self.flush()?;
            if let Some(response) = self.take::<R>()? {
                return Ok(response);
            }
            ensure!(Instant::now() < deadline, "the broker did not answer {:?} in {PATIENCE:?}", R::KEY);
            Self::wait_for_any([&*self], interrupt::CHECK_INTERVAL)?;
        }
    }

    /// The response to the one request in flight, if it has come.
    pub fn take<R: Request>(&mut self) -> Result<Option<R::Response>> {
        let mut answer = None;
        self.receive::<R>(|response| {
            answer = Some(response);
            Ok(())
        })?;
        Ok(answer)
    }

    /// Encodes a request for [`Self::flush`] to send.
    pub fn queue<R: Request>(&mut self, request: &R) -> Result<()> {
        let api_version = self.version(R::KEY)?;
        let spec = RequestFrameSpec {
            api_key: R::KEY,
            api_version,
            correlation_id: self.next_request,
            client_id: CLIENT_ID,
            capacity_hint: REQUEST_HEADER_ROOM_BYTES + request.size_bytes(api_version)?,
        };
        self.unsent.push_back(frame::encode_request_frame(spec, |frame| request.encode(frame, api_version))?);
        self.next_request = self.next_request.wrapping_add(1);
        Ok(())
    }

    /// Writes until the socket is full. As with real clients, each request is a write of its own.
    pub fn flush(&mut self) -> Result<()> {
        while let Some(frame) = self.unsent.front_mut() {
            match self.stream.write(frame) {
                Ok(written) if written == frame.len() => drop(self.unsent.pop_front()),
                Ok(written) => frame.advance(written),
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(()),
                Err(error) => return Err(error).context("cannot write to the broker"),
            }
        }
        match self.stream.flush() {
            Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(()),
            flushed => flushed.context("cannot write to the broker"),
        }
    }

    /// Reads until the socket is empty, and hands over each whole response. All requests in flight must be `R`s.
    pub fn receive<R: Request>(&mut self, mut handle: impl FnMut(R::Response) -> Result<()>) -> Result<()> {
        self.fill_inbox()?;
        if whole_frame_bytes(&self.inbox)?.is_none() {
            return Ok(());
        }
        // Responses borrow the inbox instead of copying it. Once they are dropped, the allocation is ours again.
        let mut unread = Bytes::from(mem::take(&mut self.inbox));
        while let Some(frame_bytes) = whole_frame_bytes(&unread)? {
            let frame = unread.slice(LENGTH_BYTES..frame_bytes);
            unread.advance(frame_bytes);
            handle(self.decode::<R>(frame).with_context(|| format!("bad response to {:?}", R::KEY))?)?;
        }
        self.inbox = unread.into();
        Ok(())
    }

    fn fill_inbox(&mut self) -> Result<()> {
        loop {
            ensure!(self.inbox.len() <= INBOX_MAX_BYTES, "the broker sent more than was asked of it");
            self.inbox.reserve(SMALLEST_READ_BYTES);
            match self.stream.read(&mut self.inbox) {
                Ok(()) => {}
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(()),
                Err(error) => return Err(error).context("cannot read from the broker"),
            }
        }
    }

    fn decode<R: Request>(&mut self, frame: Bytes) -> Result<R::Response> {
        let version = self.version(R::KEY)?;
        let mut envelope = frame::decode_response_envelope(R::KEY, version, frame)?;
        ensure!(
            self.in_flight() > 0 && envelope.correlation_id == self.next_response,
            "correlation id {} is not that of the oldest request in flight",
            envelope.correlation_id
        );
        self.next_response = self.next_response.wrapping_add(1);
        Ok(R::decode_response(&mut envelope.body, version)?)
    }

    /// Waits until one of the connections has something to read, or room for what it has yet to send. Says which.
    pub fn wait_for_any<'a>(connections: impl IntoIterator<Item = &'a Self>, timeout: Duration) -> Result<Vec<usize>> {
        let watch = |connection: &'a Self| {
            let is_sent = connection.unsent.is_empty() && !connection.stream.has_unsent();
            let events = if is_sent { PollFlags::IN } else { PollFlags::IN | PollFlags::OUT };
            PollFd::new(&connection.stream.socket, events)
        };
        let mut watched: Vec<_> = connections.into_iter().map(watch).collect();
        match poll(&mut watched, Some(&timeout.try_into()?)) {
            Ok(_) | Err(Errno::INTR) => interrupt::check()?,
            Err(error) => return Err(error).context("cannot wait for the broker"),
        }
        Ok((0..watched.len()).filter(|&index| !watched[index].revents().is_empty()).collect())
    }
}

impl AsFd for Connection {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.stream.socket.as_fd()
    }
}

/// The size of the first frame, with its length field, if all of it has arrived.
fn whole_frame_bytes(unread: &[u8]) -> Result<Option<usize>> {
    let Some(length) = unread.first_chunk() else { return Ok(None) };
    let frame_bytes = LENGTH_BYTES + u32::from_be_bytes(*length) as usize;
    ensure!(frame_bytes <= INBOX_MAX_BYTES, "the broker announced a response of {frame_bytes} bytes");
    Ok((frame_bytes <= unread.len()).then_some(frame_bytes))
}
