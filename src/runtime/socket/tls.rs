//! A TLS session over a non-blocking socket. An idle one holds no buffer.

use std::cell::RefCell;
use std::io::{self, BufRead, ErrorKind, IoSlice, Read, Write};
use std::net::TcpStream;
use std::os::fd::AsFd;

use bytes::{Buf, Bytes, BytesMut};
use rustls::Connection;
use smallvec::SmallVec;
use socket2::SockRef;

/// How much is encrypted ahead of the kernel, and so what a client that does not read can hold.
pub(super) const SEAL_BYTES: usize = 64 << 10;
const LEAST_READ_BYTES: usize = 4 << 10;
const SCRATCH_BYTES: usize = 128 << 10;

thread_local! {
    static SCRATCH: RefCell<Vec<u8>> = RefCell::new(vec![0; SCRATCH_BYTES]);
}

pub(super) struct Session {
    connection: Connection,
    /// Decrypted, with no room in the reader's buffer. It is at most a record and one least read.
    spill: BytesMut,
    /// Whatever ended the stream. It is reported once the bytes before it have been read.
    end: Option<(ErrorKind, String)>,
}

impl Session {
    /// `unread` came behind the handshake.
    pub fn new(mut connection: Connection, unread: &[u8]) -> Self {
        connection.set_buffer_limit(None);
        let mut session = Self { connection, spill: BytesMut::new(), end: None };
        session.open(unread, &mut BytesMut::new());
        session
    }

    pub fn spilt_bytes(&self) -> usize {
        self.spill.len()
    }

    /// Whether a read would give something without more from the kernel.
    pub fn has_news(&self) -> bool {
        !self.spill.is_empty() || self.end.is_some()
    }

    /// Fills the buffer's spare room, unless the kernel runs dry first.
    pub fn receive(&mut self, stream: &TcpStream, buffer: &mut BytesMut) -> io::Result<usize> {
        let earlier_bytes = buffer.len();
        let count = self.spill.len().min(spare_bytes(buffer));
        buffer.extend_from_slice(&self.spill[..count]);
        self.spill.advance(count);
        if self.spill.is_empty() {
            self.spill = BytesMut::new();
        }
        // A peer may send records that hold nothing, so the reads are counted.
        for _ in 0..=spare_bytes(buffer) / SCRATCH_BYTES + 1 {
            if self.has_news() || spare_bytes(buffer) == 0 || !self.read_once(stream, buffer) {
                break;
            }
        }
        match (buffer.len() - earlier_bytes, &self.end) {
            (0, Some((kind, cause))) if self.spill.is_empty() => Err(io::Error::new(*kind, cause.clone())),
            (count, _) => Ok(count),
        }
    }

    /// Decrypts a little of what waits in the kernel, unless some is decrypted already.
    pub fn look_ahead(&mut self, stream: &TcpStream) {
        if !self.has_news() {
            self.read_once(stream, &mut BytesMut::new());
        }
    }

    /// Returns whether the kernel may have more.
    fn read_once(&mut self, mut stream: &TcpStream, buffer: &mut BytesMut) -> bool {
        SCRATCH.with_borrow_mut(|scratch| {
            let scratch = &mut scratch[..spare_bytes(buffer).clamp(LEAST_READ_BYTES, SCRATCH_BYTES)];
            match stream.read(scratch) {
                Ok(0) => self.end_with(ErrorKind::UnexpectedEof.into()),
                Ok(count) => {
                    self.open(&scratch[..count], buffer);
                    return count == scratch.len();
                }
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                Err(error) => self.end_with(error),
            }
            false
        })
    }

    fn open(&mut self, mut sealed: &[u8], buffer: &mut BytesMut) {
        while self.take_plaintext(buffer) && !sealed.is_empty() {
            if let Err(error) = self.connection.read_tls(&mut sealed) {
                return self.end_with(io::Error::new(ErrorKind::InvalidData, error));
            }
        }
    }

    /// Returns whether the stream goes on.
    fn take_plaintext(&mut self, buffer: &mut BytesMut) -> bool {
        let state = self.connection.process_new_packets();
        let mut reader = self.connection.reader();
        while let Ok(plain @ [_, ..]) = reader.fill_buf() {
            let (size_bytes, (fitting, rest)) = (plain.len(), plain.split_at(plain.len().min(spare_bytes(buffer))));
            buffer.extend_from_slice(fitting);
            self.spill.extend_from_slice(rest);
            reader.consume(size_bytes);
        }
        match state {
            Ok(state) if state.peer_has_closed() => self.end_with(ErrorKind::UnexpectedEof.into()),
            Ok(_) => {}
            Err(error) => self.end_with(io::Error::new(ErrorKind::InvalidData, format!("TLS failed: {error}"))),
        }
        self.end.is_none()
    }

    fn end_with(&mut self, error: io::Error) {
        self.end.get_or_insert((error.kind(), error.to_string()));
    }

    /// Encrypts the start of `parts`, and returns the rest.
    pub fn seal<'a>(&mut self, parts: &'a mut [Bytes]) -> io::Result<&'a mut [Bytes]> {
        let (mut room_bytes, mut slices) = (SEAL_BYTES, SmallVec::<[IoSlice; 16]>::new());
        for part in parts.iter() {
            slices.push(IoSlice::new(&part[..part.len().min(room_bytes)]));
            room_bytes -= part.len().min(room_bytes);
            if room_bytes == 0 {
                break;
            }
        }
        let (last, last_bytes) = (slices.len().saturating_sub(1), slices.last().map_or(0, |slice| slice.len()));
        self.seal_slices(&slices)?;
        drop(slices);
        let Some(part) = parts.get_mut(last) else { return Ok(parts) };
        part.advance(last_bytes);
        let done = last + usize::from(part.is_empty());
        Ok(&mut parts[done..])
    }

    /// Encrypts up to `size_bytes` of a file's resident pages, and says how many.
    pub fn seal_file(&mut self, file: impl AsFd, position: u64, size_bytes: usize) -> io::Result<io::Result<usize>> {
        SCRATCH.with_borrow_mut(|scratch| {
            match rustix::io::pread(file, &mut scratch[..size_bytes.min(SEAL_BYTES)], position) {
                Ok(count) => self.seal_slices(&[IoSlice::new(&scratch[..count])]).map(|()| Ok(count)),
                Err(error) => Ok(Err(error.into())),
            }
        })
    }

    fn seal_slices(&mut self, slices: &[IoSlice]) -> io::Result<()> {
        let size_bytes: usize = slices.iter().map(|slice| slice.len()).sum();
        let taken_bytes = self.connection.writer().write_vectored(slices)?;
        if taken_bytes == size_bytes { Ok(()) } else { Err(ErrorKind::WriteZero.into()) }
    }

    pub fn has_unsent(&self) -> bool {
        self.connection.wants_write()
    }

    /// Hands the kernel what it will take, and says how much that was.
    pub fn flush(&mut self, stream: &TcpStream, more_follows: bool) -> io::Result<usize> {
        let mut sent_bytes = 0;
        while self.has_unsent() {
            match self.connection.write_tls(&mut Sender { stream, more_follows }) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                sent => sent_bytes += sent?,
            }
        }
        Ok(sent_bytes)
    }

    pub fn say_goodbye(&mut self, stream: &TcpStream) {
        self.connection.send_close_notify();
        drop(self.flush(stream, false));
    }
}

fn spare_bytes(buffer: &BytesMut) -> usize {
    buffer.capacity() - buffer.len()
}

struct Sender<'a> {
    stream: &'a TcpStream,
    more_follows: bool,
}

impl Write for Sender<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_vectored(&[IoSlice::new(bytes)])
    }

    fn write_vectored(&mut self, slices: &[IoSlice]) -> io::Result<usize> {
        SockRef::from(self.stream).send_vectored_with_flags(slices, super::send_flags(self.more_follows))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
