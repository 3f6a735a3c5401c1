//! A non-blocking socket, in the clear or under TLS.

use std::collections::BTreeMap;
use std::io::{self, BufRead, ErrorKind, Write};
use std::net::TcpStream;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result};
use rustix::buffer::spare_capacity;
use rustls::{ClientConfig, ClientConnection};

use super::PATIENCE;

const SEALED_READ_BYTES: usize = 256 << 10;

/// Addresses come from Metadata in many places, so each is looked up here.
static SECURED: Mutex<BTreeMap<String, Option<Arc<ClientConfig>>>> = Mutex::new(BTreeMap::new());

thread_local! {
    static SEALED: std::cell::RefCell<Vec<u8>> = Vec::with_capacity(SEALED_READ_BYTES).into();
}

/// For later connections to this address. `None` makes them plain.
pub fn set_tls(address: &str, config: Option<Arc<ClientConfig>>) {
    SECURED.lock().unwrap_or_else(PoisonError::into_inner).insert(address.to_owned(), config);
}

pub(super) struct Stream {
    pub socket: TcpStream,
    tls: Option<Box<ClientConnection>>,
}

impl Stream {
    pub fn connect(address: &str) -> Result<Self> {
        let mut socket = TcpStream::connect(address).with_context(|| format!("cannot connect to {address:?}"))?;
        socket.set_nodelay(true)?;
        let config = SECURED.lock().unwrap_or_else(PoisonError::into_inner).get(address).cloned().flatten();
        let mut tls = None;
        if let Some(config) = config {
            let session = tls.insert(Box::new(ClientConnection::new(config, socket.peer_addr()?.ip().into())?));
            socket.set_read_timeout(Some(PATIENCE))?;
            session.complete_io(&mut socket).with_context(|| format!("the TLS handshake with {address:?} failed"))?;
        }
        socket.set_nonblocking(true)?;
        Ok(Self { socket, tls })
    }

    pub fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.flush()?;
        match &mut self.tls {
            Some(tls) => tls.writer().write(bytes),
            None => self.socket.write(bytes),
        }
    }

    pub fn has_unsent(&self) -> bool {
        self.tls.as_ref().is_some_and(|tls| tls.wants_write())
    }

    pub fn flush(&mut self) -> io::Result<()> {
        while let Some(tls) = self.tls.as_mut().filter(|tls| tls.wants_write()) {
            tls.write_tls(&mut self.socket)?;
        }
        Ok(())
    }

    /// One read, added to `inbox`, which has spare room.
    pub fn read(&mut self, inbox: &mut Vec<u8>) -> io::Result<()> {
        let read = |buffer: &mut Vec<u8>| match rustix::io::read(&self.socket, spare_capacity(buffer))? {
            0 => Err(io::Error::new(ErrorKind::UnexpectedEof, "the broker closed the connection")),
            _ => Ok(()),
        };
        let Some(tls) = &mut self.tls else { return read(inbox) };
        SEALED.with_borrow_mut(|sealed| {
            sealed.clear();
            read(sealed)?;
            let mut rest = &sealed[..];
            while !rest.is_empty() && tls.read_tls(&mut rest)? > 0 {
                tls.process_new_packets().map_err(io::Error::other)?;
                let mut reader = tls.reader();
                while let Ok(plain @ [_, ..]) = reader.fill_buf() {
                    let count = plain.len();
                    inbox.extend_from_slice(plain);
                    reader.consume(count);
                }
            }
            Ok(())
        })
    }
}
