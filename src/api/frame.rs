//! A request's header, and a response's frame.

use bytes::{BufMut, Bytes, BytesMut};
use kacrab_protocol::ProtocolError;
use kacrab_protocol::generated::{ApiKey, RequestHeaderData};
use kacrab_protocol::version::{request_header_version, response_header_version};
use smallvec::{SmallVec, smallvec};

use super::bounds;
use crate::runtime::budget::Claim;
use crate::runtime::disk::FileRange;

/// Why a connection is closed instead of answered. The protocol has no other way to say these.
#[derive(Debug, thiserror::Error)]
pub enum Hangup {
    #[error("the request is malformed: {0}")]
    Malformed(#[from] ProtocolError),
    #[error("the request is cut short")]
    CutShort,
    #[error("its {key:?} request has more than {limit} bytes; send less at a time")]
    TooLarge { key: ApiKey, limit: usize },
    #[error("its {key:?} request has more than {limit} elements; send fewer at a time, or raise penstock.memory")]
    TooMany { key: ApiKey, limit: usize },
    #[error("API {key} version {version} is not served on this listener")]
    Unsupported { key: i16, version: i16 },
    #[error("the response cannot be encoded: {0}")]
    Unencodable(ProtocolError),
    #[error("a write with acks=0 was refused")]
    RefusedWithoutAcks,
    /// The log has its cause already.
    #[error("its login was refused")]
    LoginRefused,
}

#[derive(Clone)]
pub struct Request {
    pub(super) key: ApiKey,
    pub(super) version: i16,
    correlation_id: i32,
    pub(super) client_id: Bytes,
    pub(super) body: Bytes,
}

impl Request {
    /// `frame` is without its length.
    pub fn parse(mut frame: Bytes) -> Result<Self, Hangup> {
        let [a, b, c, d] = *frame.first_chunk().ok_or(Hangup::CutShort)?;
        let (number, version) = (i16::from_be_bytes([a, b]), i16::from_be_bytes([c, d]));
        let key = ApiKey::from_i16(number).ok_or(Hangup::Unsupported { key: number, version })?;
        bounds::check_frame(key, version, &frame)?;
        let header = RequestHeaderData::read(&mut frame, request_header_version(number, version))?;
        let client_id = header.client_id.map(|id| Bytes::copy_from_slice(id.as_bytes())).unwrap_or_default();
        // Other requests may wait for long, and must not keep the connection's read buffer alive meanwhile.
        let body = if key == ApiKey::Produce { frame } else { Bytes::copy_from_slice(&frame) };
        Ok(Self { key, version, correlation_id: header.correlation_id, client_id, body })
    }

    pub fn key(&self) -> ApiKey {
        self.key
    }

    /// Produce requests may overlap each other. Any other request runs alone.
    pub fn is_produce(&self) -> bool {
        self.key == ApiKey::Produce
    }

    pub(super) fn unsupported(&self) -> Hangup {
        Hangup::Unsupported { key: self.key as i16, version: self.version }
    }

    pub(super) fn response_header(&self) -> ResponseHeader {
        ResponseHeader {
            correlation_id: self.correlation_id,
            has_tags: response_header_version(self.key as i16, self.version) > 0,
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct ResponseHeader {
    correlation_id: i32,
    has_tags: bool,
}

impl ResponseHeader {
    /// The frame's length and the header, for a body of this size.
    pub fn encode(self, body_bytes: usize, capacity_bytes: usize) -> BytesMut {
        let mut frame = BytesMut::with_capacity(capacity_bytes);
        frame.put_u32((4 + usize::from(self.has_tags) + body_bytes) as u32);
        frame.put_i32(self.correlation_id);
        frame.put_bytes(0, usize::from(self.has_tags));
        frame
    }

    pub fn respond(
        self,
        write_body: impl FnOnce(&mut BytesMut) -> Result<(), ProtocolError>,
    ) -> Result<Response, Hangup> {
        let mut frame = self.encode(0, 1024);
        write_body(&mut frame).map_err(Hangup::Unencodable)?;
        let length = (frame.len() as u32 - 4).to_be_bytes();
        frame[..4].copy_from_slice(&length);
        Ok(Response { parts: smallvec![Part::Memory(frame.freeze())], claims: SmallVec::new(), is_unpaid: false })
    }
}

pub enum Part {
    Memory(Bytes),
    File(FileRange),
}

/// A whole frame, in the pieces that it is sent in.
pub struct Response {
    pub parts: SmallVec<[Part; 1]>,
    /// They pay for what the parts keep alive. Hold them until those are sent.
    pub claims: SmallVec<[Claim; 3]>,
    /// It found no room, so it must not wait for its client to read.
    pub is_unpaid: bool,
}

impl Response {
    pub(super) fn memory_bytes(&self) -> usize {
        self.parts.iter().map(|part| if let Part::Memory(bytes) = part { bytes.len() } else { 0 }).sum()
    }
}
