//! Non-blocking TCP on a shard's reactor, in the clear or under TLS.
//!
//! It may use the rest of `runtime`. Its users see the same stream of bytes either way.

#![allow(unsafe_code)]

mod handshake;
mod tls;

use std::cell::{Cell, RefCell};
use std::io::{self, ErrorKind, IoSlice};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::time::Duration;

use bytes::{Buf, Bytes, BytesMut};
use glommio::io::PollableFd;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use smallvec::SmallVec;
use socket2::{Domain, SockRef, TcpKeepalive, Type};
use tls::Session;

use super::disk::{Disk, DiskError, FileRange};
use super::executor;

/// Linux's limit on the parts of one vectored write.
const PARTS_PER_SEND: usize = 1024;

pub struct ListenOptions {
    pub backlog: i32,
    pub send_buffer_bytes: Option<usize>,
    pub receive_buffer_bytes: Option<usize>,
}

/// Binds a port, for blocking accepts. There is no `SO_REUSEPORT`, with which a second broker would share it in silence.
pub fn listen(address: SocketAddr, options: &ListenOptions) -> io::Result<TcpListener> {
    let socket = socket2::Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    socket.set_reuse_address(true)?;
    if address.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    if let Some(size) = options.send_buffer_bytes {
        socket.set_send_buffer_size(size)?;
    }
    if let Some(size) = options.receive_buffer_bytes {
        socket.set_recv_buffer_size(size)?;
    }
    socket.bind(&address.into())?;
    socket.listen(options.backlog)?;
    Ok(socket.into())
}

#[derive(Debug, thiserror::Error)]
pub enum SendFileError {
    #[error(transparent)]
    Socket(#[from] io::Error),
    #[error(transparent)]
    Disk(DiskError),
}

pub struct Socket {
    stream: PollableFd<TcpStream>,
    tls: Option<Box<RefCell<Session>>>,
    sent_bytes: Cell<u64>,
}

/// A socket on its way to another shard.
pub struct Detached {
    stream: TcpStream,
    tls: Option<Box<RefCell<Session>>>,
}

impl Detached {
    pub fn attach(self) -> io::Result<Socket> {
        Ok(Socket { tls: self.tls, ..Socket::new(self.stream)? })
    }
}

impl Socket {
    pub fn new(stream: TcpStream) -> io::Result<Self> {
        stream.set_nonblocking(true)?;
        stream.set_nodelay(true)?;
        SockRef::from(&stream).set_keepalive(true)?;
        Ok(Self { stream: PollableFd::new(stream)?, tls: None, sent_bytes: Cell::new(0) })
    }

    pub async fn connect(address: SocketAddr) -> io::Result<Self> {
        let socket = socket2::Socket::new(Domain::for_address(address), Type::STREAM, None)?;
        let socket = Self::new(socket.into())?;
        match SockRef::from(socket.stream.get_ref()).connect(&address.into()) {
            Err(error) if error.raw_os_error() == Some(libc::EINPROGRESS) => socket.stream.writable().await?,
            connected => connected?,
        }
        let stream = socket.stream.get_ref();
        if let Some(error) = stream.take_error()? {
            return Err(error);
        }
        // The kernel may pick the very port that was dialed, if nothing listens there, and connect it to itself.
        if stream.local_addr()? == address {
            SockRef::from(stream).set_linger(Some(Duration::ZERO))?;
            return Err(ErrorKind::ConnectionRefused.into());
        }
        Ok(socket)
    }

    pub fn detach(self) -> Detached {
        Detached { stream: self.stream.into_inner(), tls: self.tls }
    }

    /// Without this, a TLS client reports the close as an error.
    pub fn close(self) {
        if let Some(tls) = &self.tls {
            tls.borrow_mut().say_goodbye(self.stream.get_ref());
        }
    }

    /// Has the kernel end the connection when data, or its own probes of an idle one, go untaken for this long.
    pub fn give_up_after(&self, limit: Duration) -> io::Result<()> {
        let socket = SockRef::from(self.stream.get_ref());
        socket.set_tcp_keepalive(&TcpKeepalive::new().with_time(limit).with_interval(limit / 2))?;
        socket.set_tcp_user_timeout(Some(limit))
    }

    /// Reads no further, so what follows stays in the socket.
    pub async fn receive_exactly(&self, size_bytes: usize) -> io::Result<Bytes> {
        let mut buffer = BytesMut::with_capacity(size_bytes);
        drop(buffer.split_off(size_bytes));
        while buffer.len() < size_bytes {
            if self.try_receive(&mut buffer)? == 0 {
                self.readable().await?;
            }
        }
        Ok(buffer.freeze())
    }

    pub async fn readable(&self) -> io::Result<()> {
        if self.tls.as_ref().is_some_and(|tls| tls.borrow().has_news()) {
            return Ok(());
        }
        Ok(executor::renewing(|| self.stream.readable()).await?)
    }

    /// How much can be read with no more from the peer. What TLS has not decrypted may be padding, so it counts only
    /// after a hang-up, when no reader can be kept waiting.
    pub fn unread_bytes(&self) -> io::Result<usize> {
        let in_kernel = || rustix::io::ioctl_fionread(self.stream.get_ref()).map(|count| count as usize);
        let Some(tls) = &self.tls else { return Ok(in_kernel()?) };
        tls.borrow_mut().look_ahead(self.stream.get_ref());
        // The session holds back a record that is not whole.
        let sealed_bytes = if self.has_hung_up() { in_kernel()? + tls::SEAL_BYTES } else { 0 };
        Ok(tls.borrow().spilt_bytes() + sealed_bytes)
    }

    /// Whether the peer will send no more, even if what it did send is unread.
    pub fn has_hung_up(&self) -> bool {
        let mut watched = [PollFd::new(self.stream.get_ref(), PollFlags::RDHUP)];
        poll(&mut watched, Some(&Timespec::default())).is_ok_and(|ready| ready > 0)
    }

    /// Reads what has arrived into the buffer's spare room. The peer's close is `UnexpectedEof`.
    pub fn try_receive(&self, buffer: &mut BytesMut) -> io::Result<usize> {
        if let Some(tls) = &self.tls {
            return tls.borrow_mut().receive(self.stream.get_ref(), buffer);
        }
        match SockRef::from(self.stream.get_ref()).recv(buffer.spare_capacity_mut()) {
            Ok(0) => Err(ErrorKind::UnexpectedEof.into()),
            Ok(count) => {
                // SAFETY: the kernel has written that many bytes of the spare room.
                unsafe { buffer.set_len(buffer.len() + count) }
                Ok(count)
            }
            Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(0),
            Err(error) => Err(error),
        }
    }

    /// All that the kernel has taken.
    pub fn sent_bytes(&self) -> u64 {
        self.sent_bytes.get()
    }

    /// Sends all the parts with vectored writes. `more_follows` keeps a short last packet back.
    pub async fn send(&self, mut parts: &mut [Bytes], more_follows: bool) -> io::Result<()> {
        if let Some(tls) = &self.tls {
            return self.send_sealed(tls, parts, more_follows).await;
        }
        let flags = send_flags(more_follows);
        while !parts.is_empty() {
            let (sent, offered) = {
                let slices: SmallVec<[_; 16]> =
                    parts.iter().take(PARTS_PER_SEND).map(|part| IoSlice::new(part)).collect();
                (SockRef::from(self.stream.get_ref()).send_vectored_with_flags(&slices, flags), slices.len())
            };
            let mut sent = match sent {
                Err(error) if error.kind() == ErrorKind::WouldBlock => 0,
                sent => sent?,
            };
            self.sent_bytes.update(|total| total + sent as u64);
            let mut whole = 0;
            while whole < offered && sent >= parts[whole].len() {
                sent -= parts[whole].len();
                whole += 1;
            }
            parts = &mut parts[whole..];
            if whole < offered {
                parts[0].advance(sent);
                self.writable().await?;
            }
        }
        Ok(())
    }

    async fn send_sealed(&self, tls: &RefCell<Session>, mut parts: &mut [Bytes], more_follows: bool) -> io::Result<()> {
        while !parts.is_empty() {
            parts = tls.borrow_mut().seal(parts)?;
            self.flush(tls, more_follows || !parts.is_empty()).await?;
        }
        Ok(())
    }

    async fn flush(&self, tls: &RefCell<Session>, more_follows: bool) -> io::Result<()> {
        while !self.try_flush(tls, more_follows)? {
            self.writable().await?;
        }
        executor::yield_if_needed().await;
        Ok(())
    }

    /// Returns whether the kernel took it all.
    fn try_flush(&self, tls: &RefCell<Session>, more_follows: bool) -> io::Result<bool> {
        let sent_bytes = tls.borrow_mut().flush(self.stream.get_ref(), more_follows)?;
        self.sent_bytes.update(|total| total + sent_bytes as u64);
        Ok(!tls.borrow().has_unsent())
    }

    /// Sends part of a file, in the clear without copying it. Only resident pages are handed to `sendfile`, so it never waits for
    /// the disk, and no descriptor is held while the peer is slow to read.
    pub async fn send_file(&self, disk: &Disk, range: &FileRange) -> Result<(), SendFileError> {
        let unreadable = |cause| {
            range.file.suspect();
            SendFileError::Disk(DiskError { action: "read", path: range.file.path().into(), cause, repeat: None })
        };
        let cut_short =
            |position| unreadable(io::Error::other(format!("the file is cut short before byte {position}")));
        let mut position = range.bytes.start;
        while position < range.bytes.end {
            let (file, resident_bytes) = disk.load(range, position).await.map_err(unreadable)?;
            if let Some(tls) = &self.tls {
                let resident_end = position + resident_bytes as u64;
                while position < resident_end && self.try_flush(tls, true)? {
                    let sealed = tls.borrow_mut().seal_file(&*file, position, (resident_end - position) as usize)?;
                    match sealed.map_err(unreadable)? {
                        0 => return Err(cut_short(position)),
                        count => position += count as u64,
                    }
                }
                drop(file);
                self.flush(tls, position < range.bytes.end).await?;
                continue;
            }
            let sent = rustix::fs::sendfile(self.stream.get_ref(), &*file, Some(&mut position), resident_bytes);
            drop(file);
            self.sent_bytes.update(|total| total + sent.unwrap_or(0) as u64);
            match sent {
                Ok(0) => return Err(cut_short(position)),
                Ok(count) if count == resident_bytes => executor::yield_if_needed().await,
                Ok(_) | Err(Errno::AGAIN) => self.writable().await?,
                // The call does not say which side failed, but no socket fails in these ways.
                Err(error @ (Errno::IO | Errno::BADMSG | Errno::UCLEAN | Errno::STALE | Errno::INVAL)) => {
                    return Err(unreadable(error.into()));
                }
                Err(error) => return Err(SendFileError::Socket(error.into())),
            }
        }
        Ok(())
    }

    async fn writable(&self) -> io::Result<()> {
        Ok(executor::renewing(|| self.stream.writable()).await?)
    }
}

fn send_flags(more_follows: bool) -> i32 {
    libc::MSG_NOSIGNAL | if more_follows { libc::MSG_MORE } else { 0 }
}
