//! The layout of one record inside a batch.

use bytes::Bytes;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Header {
    pub name: Bytes,
    pub value: Option<Bytes>,
}

/// A record's headers, checked and still encoded. Decoded all at once, they could take 32 times the memory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Headers(pub(super) Bytes);

impl Headers {
    pub fn iter(&self) -> impl Iterator<Item = Header> {
        let mut encoded = &self.0[..];
        let count = take_int(&mut encoded).unwrap_or(0);
        let mut field = move || take_field(&mut encoded).flatten().map(|bytes| self.0.slice_ref(bytes));
        (0..count).map_while(move |_| Some(Header { name: field()?, value: field() }))
    }

    pub fn size_bytes(&self) -> usize {
        self.0.len()
    }
}

impl Header {
    pub(super) fn write_all(headers: &[Self]) -> Vec<u8> {
        let mut encoded = Vec::new();
        put_number(&mut encoded, headers.len() as i64);
        for field in headers.iter().flat_map(|header| [Some(&header.name[..]), header.value.as_deref()]) {
            put_number(&mut encoded, field_length(field));
            encoded.extend_from_slice(field.unwrap_or_default());
        }
        encoded
    }
}

/// A record, as slices of its batch's uncompressed payload.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct RawRecord<'a> {
    pub timestamp_delta_ms: i64,
    pub offset_delta: i32,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    /// Still encoded, behind their count.
    pub headers: &'a [u8],
}

impl<'a> RawRecord<'a> {
    pub const NO_HEADERS: &'static [u8] = &[0];

    /// Takes one record off the front of `payload`. `None` unless its fields fill its stated length exactly.
    #[inline(always)]
    pub fn take(payload: &mut &'a [u8]) -> Option<Self> {
        let mut body = take_field(payload)??;
        let _attributes = body.split_off_first()?;
        let timestamp_delta_ms = signed(take_unsigned::<10>(&mut body)?);
        let offset_delta = take_int(&mut body)?;
        let key = take_field(&mut body)?;
        let value = take_field(&mut body)?;
        let record = Self { timestamp_delta_ms, offset_delta, key, value, headers: body };
        (matches!(body, [0]) || are_headers(body)).then_some(record)
    }

    pub fn write(&self, output: &mut Vec<u8>) {
        let body_bytes = 1
            + number_bytes(self.timestamp_delta_ms)
            + number_bytes(self.offset_delta.into())
            + field_bytes(self.key)
            + field_bytes(self.value)
            + self.headers.len();
        put_number(output, body_bytes as i64);
        output.push(0);
        put_number(output, self.timestamp_delta_ms);
        put_number(output, self.offset_delta.into());
        for field in [self.key, self.value] {
            put_number(output, field_length(field));
            output.extend_from_slice(field.unwrap_or_default());
        }
        output.extend_from_slice(self.headers);
    }
}

fn are_headers(mut bytes: &[u8]) -> bool {
    let Some(count @ 0..) = take_int(&mut bytes) else { return false };
    // A header's name cannot be null; its value can.
    (0..count).all(|_| matches!(take_field(&mut bytes), Some(Some(_))) && take_field(&mut bytes).is_some())
        && bytes.is_empty()
}

/// Bytes behind their length. The outer `None` is a malformed field, the inner one a null.
#[inline(always)]
fn take_field<'a>(input: &mut &'a [u8]) -> Option<Option<&'a [u8]>> {
    match take_int(input)? {
        -1 => Some(None),
        length => input.split_off(..usize::try_from(length).ok()?).map(Some),
    }
}

#[inline(always)]
fn take_int(input: &mut &[u8]) -> Option<i32> {
    signed(take_unsigned::<5>(input)?).try_into().ok()
}

#[inline(always)]
fn take_unsigned<const MAX_BYTES: usize>(input: &mut &[u8]) -> Option<u64> {
    let mut value = 0;
    for index in 0..MAX_BYTES {
        let byte = *input.split_off_first()?;
        value |= u64::from(byte & 0x7f) << (7 * index);
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}

#[inline(always)]
fn signed(zigzag: u64) -> i64 {
    (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64)
}

fn zigzag(number: i64) -> u64 {
    ((number << 1) ^ (number >> 63)) as u64
}

fn put_number(output: &mut Vec<u8>, number: i64) {
    let mut rest = zigzag(number);
    while rest >= 0x80 {
        output.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    output.push(rest as u8);
}

fn number_bytes(number: i64) -> usize {
    (zigzag(number) | 1).ilog2() as usize / 7 + 1
}

fn field_length(field: Option<&[u8]>) -> i64 {
    field.map_or(-1, |bytes| bytes.len() as i64)
}

fn field_bytes(field: Option<&[u8]>) -> usize {
    number_bytes(field_length(field)) + field.map_or(0, <[u8]>::len)
}
