//! Measures a request before it is decoded, since an element of a few bytes decodes to a hundred.
//!
//! It may use `layouts` and the protocol library. It allocates nothing.

mod layouts;
#[cfg(test)]
mod tests;

use bytes::{Buf, Bytes};
use kacrab_protocol::ProtocolError;
use kacrab_protocol::generated::ApiKey;
use kacrab_protocol::primitives::{read_compact_array_length, read_i8, read_i16, read_i32, read_unsigned_varint};
use kacrab_protocol::version::request_header_version;
use layouts::Field;

use super::{Hangup, Request};

/// About what an element costs while its request is handled: decoded, on its way to a shard, and in the response.
pub(super) const ELEMENT_BYTES: usize = 512;
/// A name may be copied, quoted in an error, and encoded again. So this much text counts as one more element.
pub(super) const TEXT_BYTES_PER_ELEMENT: usize = 128;

const LEAST_ELEMENT_LIMIT: usize = 16_384;
/// Enough for every topic and partition that a cluster can hold.
const GREATEST_ELEMENT_LIMIT: usize = 500_000;

/// The API's key and version, and the correlation id.
const FIXED_HEADER_BYTES: usize = 8;
/// A tagged field may hold others, each of three bytes or more.
const TAGGED_BYTES_PER_ELEMENT: usize = 16;

/// One request may take an eighth of its shard's memory.
pub(super) fn element_limit(shard_memory_bytes: usize) -> usize {
    (shard_memory_bytes / 8 / ELEMENT_BYTES).clamp(LEAST_ELEMENT_LIMIT, GREATEST_ELEMENT_LIMIT)
}

/// Checks the size and the header. `frame` is without its length.
pub(super) fn check_frame(key: ApiKey, version: i16, frame: &Bytes) -> Result<(), Hangup> {
    let limit = max_frame_bytes(key);
    if frame.len() > limit {
        return Err(Hangup::TooLarge { key, limit });
    }
    if frame.len() <= LEAST_ELEMENT_LIMIT {
        return Ok(());
    }
    let mut walk = Walk::new(key, version, frame, LEAST_ELEMENT_LIMIT);
    walk.skip(FIXED_HEADER_BYTES)?;
    let client_id_bytes = walk.short_length()?;
    walk.skip(client_id_bytes)?;
    walk.tagged_fields()
}

fn max_frame_bytes(key: ApiKey) -> usize {
    match key {
        ApiKey::Produce => usize::MAX,
        // These can name every partition of the cluster, or carry a group's assignments.
        ApiKey::Fetch
        | ApiKey::ListOffsets
        | ApiKey::OffsetForLeaderEpoch
        | ApiKey::OffsetCommit
        | ApiKey::TxnOffsetCommit
        | ApiKey::SyncGroup
        | ApiKey::JoinGroup => 16 << 20,
        _ => 8 << 20,
    }
}

/// For Produce and Fetch, which count what they have decoded. An element takes a byte at least, so most need no walk.
pub(super) fn check_elements(request: &Request, limit: usize) -> Result<(), Hangup> {
    if request.body.len() <= limit { Ok(()) } else { count_elements(request, limit).map(drop) }
}

/// The items of all its lists, its tagged fields, and its long texts.
pub(super) fn count_elements(request: &Request, limit: usize) -> Result<usize, Hangup> {
    let mut walk = Walk::new(request.key, request.version, &request.body, limit);
    match layouts::of(request.key) {
        Some(fields) => walk.structure(fields)?,
        None => walk.count(request.body.len())?,
    }
    Ok(walk.elements)
}

struct Walk {
    key: ApiKey,
    version: i16,
    is_flexible: bool,
    rest: Bytes,
    limit: usize,
    elements: usize,
}

impl Walk {
    fn new(key: ApiKey, version: i16, bytes: &Bytes, limit: usize) -> Self {
        let is_flexible = request_header_version(key as i16, version) >= 2;
        Self { key, version, is_flexible, rest: bytes.clone(), limit, elements: 0 }
    }

    fn structure(&mut self, fields: &[Field]) -> Result<(), Hangup> {
        fields.iter().try_for_each(|field| self.field(field))?;
        self.tagged_fields()
    }

    fn field(&mut self, field: &Field) -> Result<(), Hangup> {
        match *field {
            Field::Fixed(size_bytes) => self.skip(size_bytes),
            Field::Text => {
                let size_bytes = if self.is_flexible { self.length()? } else { self.short_length()? };
                self.skip(size_bytes)?;
                self.count(size_bytes / TEXT_BYTES_PER_ELEMENT)
            }
            Field::Blob => self.length().and_then(|size_bytes| self.skip(size_bytes)),
            Field::Values(value) => (0..self.list_length()?).try_for_each(|_| self.field(value)),
            Field::List(fields) => (0..self.list_length()?).try_for_each(|_| self.structure(fields)),
            Field::Optional(fields) => match read_i8(&mut self.rest).map_err(ProtocolError::from)? {
                ..0 => Ok(()),
                _ => self.structure(fields),
            },
            Field::Since(first, fields) if self.version >= first => fields.iter().try_for_each(|it| self.field(it)),
            Field::Until(last, fields) if self.version <= last => fields.iter().try_for_each(|it| self.field(it)),
            Field::Since(..) | Field::Until(..) => Ok(()),
        }
    }

    fn tagged_fields(&mut self) -> Result<(), Hangup> {
        let count = if self.is_flexible { self.varint()? } else { 0 };
        self.count(count)?;
        for _ in 0..count {
            let (_tag, size_bytes) = (self.varint()?, self.varint()?);
            self.skip(size_bytes)?;
            self.count(size_bytes.saturating_sub(1) / TAGGED_BYTES_PER_ELEMENT)?;
        }
        Ok(())
    }

    fn list_length(&mut self) -> Result<usize, Hangup> {
        let length = self.length()?;
        self.count(length).map(|()| length)
    }

    /// Of an array or of bytes. Null counts as empty.
    fn length(&mut self) -> Result<usize, Hangup> {
        let length =
            if self.is_flexible { read_compact_array_length(&mut self.rest) } else { read_i32(&mut self.rest) };
        Ok(length.map_err(ProtocolError::from)?.max(0) as usize)
    }

    fn short_length(&mut self) -> Result<usize, ProtocolError> {
        Ok(read_i16(&mut self.rest)?.max(0) as usize)
    }

    fn varint(&mut self) -> Result<usize, ProtocolError> {
        Ok(read_unsigned_varint(&mut self.rest)? as usize)
    }

    fn skip(&mut self, size_bytes: usize) -> Result<(), Hangup> {
        (size_bytes <= self.rest.len()).then(|| self.rest.advance(size_bytes)).ok_or(Hangup::CutShort)
    }

    fn count(&mut self, elements: usize) -> Result<(), Hangup> {
        self.elements += elements;
        if self.elements <= self.limit { Ok(()) } else { Err(Hangup::TooMany { key: self.key, limit: self.limit }) }
    }
}
