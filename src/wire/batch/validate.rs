//! From the bytes of a Produce request to a batch fit for the log.
//!
//! The checks run in Kafka's order, so that a batch with two faults gets the error that it would get there.

use bytes::Bytes;

use super::header::{EPOCH_AT, LENGTH_AT, MAGIC, MAGIC_AT, checksum_matches};
use super::record::RawRecord;
use super::record_checks::{Findings, check_records};
use super::{BATCH_HEADER_BYTES, BatchHeader, BatchRefusal, ValidBatch};
use crate::wire::codec::{self, ExpandError, MAX_EXPANDED_BYTES};
use crate::wire::{BatchRules, Codec, ErrorCode, Offset, TimestampType};

const FIRST_VERSION_WITH_ZSTD: i16 = 7;
/// The length of an empty message in the oldest format. Anything shorter is noise in every format.
const MIN_LENGTH: i32 = 14;
/// A batch may expand to this many times the topic's size limit, but see `expanded_limit_bytes`.
const EXPANSION_FACTOR: usize = 32;
const MIN_EXPANDED_LIMIT_BYTES: usize = 32 << 20;

type Checked<T> = Result<T, Box<BatchRefusal>>;

/// Checks one partition's `records` and puts them in the form that the topic stores.
///
/// A batch that needs no change is returned as the same bytes; if it is uncompressed, nothing is allocated.
/// Uncompressed, its records may take 32 times `rules.max_bytes`, but always 32 MiB and never more than 256 MiB.
pub fn validate(
    mut records: Bytes,
    rules: &BatchRules,
    produce_version: i16,
    now_ms: i64,
) -> Result<ValidBatch, Box<BatchRefusal>> {
    let header = sole_header(&records)?;
    records.truncate(header.size_bytes);
    let codec = check_codec(&header, produce_version)?;
    check_envelope(&records, &header, rules)?;
    check_header(&header)?;
    let limit_bytes = expanded_limit_bytes(rules);
    let rewritten = codec::with_expanded(codec, &records[BATCH_HEADER_BYTES..], limit_bytes, |payload| {
        let findings = check_records(payload, &header, rules, now_ms)?;
        let stored = stored_header(header, &findings, rules.codec.unwrap_or(codec), rules, now_ms);
        if !findings.numbered_in_order {
            repack(stored, &renumbered(payload), rules).map(Some)
        } else if stored.attributes.codec() != Some(codec) {
            repack(stored, payload, rules).map(Some)
        } else {
            Ok((stored != header).then(|| ValidBatch::seal(stored, records.to_vec())))
        }
    })
    .map_err(|error| unexpandable(error, codec, limit_bytes))??;
    Ok(rewritten.unwrap_or(ValidBatch { header, bytes: records }))
}

/// As in Kafka, a fragment behind the batch is dropped, and a second whole batch is refused.
fn sole_header(records: &[u8]) -> Checked<BatchHeader> {
    let Some(size_bytes) = whole_batch_bytes(records)? else {
        return Err(BatchRefusal::invalid("the partition's records hold no whole batch; send exactly one"));
    };
    if records[MAGIC_AT] != MAGIC {
        let format = records[MAGIC_AT];
        return Err(BatchRefusal::invalid(format!("the records are in format {format}; send format {MAGIC}")));
    }
    if whole_batch_bytes(&records[size_bytes..])?.is_some() {
        return Err(BatchRefusal::invalid("the partition's records hold more than one batch; send exactly one"));
    }
    BatchHeader::parse_fields(records)
        .ok_or_else(|| corrupt(format!("a batch of {size_bytes} bytes is shorter than its header")))
}

/// The size of the batch, in any format, at the front of `bytes`. `None` if it is cut short.
fn whole_batch_bytes(bytes: &[u8]) -> Checked<Option<usize>> {
    let Some(length) = bytes.get(LENGTH_AT..).and_then(<[u8]>::first_chunk) else { return Ok(None) };
    let length = i32::from_be_bytes(*length);
    if length < MIN_LENGTH {
        return Err(corrupt(format!("no batch can have the length {length}")));
    }
    if let Some(format) = bytes.get(MAGIC_AT).filter(|format| **format > MAGIC) {
        return Err(corrupt(format!("there is no record format {format}; send format {MAGIC}")));
    }
    Ok(Some(EPOCH_AT + length as usize).filter(|size_bytes| *size_bytes <= bytes.len()))
}

fn check_codec(header: &BatchHeader, produce_version: i16) -> Checked<Codec> {
    match header.attributes.codec() {
        None => Err(BatchRefusal::invalid("the batch names an unknown codec; use gzip, snappy, lz4, zstd or none")),
        Some(Codec::Zstd) if produce_version < FIRST_VERSION_WITH_ZSTD => Err(BatchRefusal::whole(
            ErrorCode::UnsupportedCompressionType,
            format!("zstd needs Produce version {FIRST_VERSION_WITH_ZSTD}; upgrade the client or use another codec"),
        )),
        Some(codec) => Ok(codec),
    }
}

fn check_envelope(batch: &[u8], header: &BatchHeader, rules: &BatchRules) -> Checked<()> {
    if header.base_offset != Offset(0) {
        let offset = header.base_offset;
        return Err(BatchRefusal::invalid(format!("the batch has base offset {offset}; a producer must send 0")));
    }
    check_size("as sent", batch.len(), rules)?;
    if !checksum_matches(batch) {
        return Err(corrupt("the batch does not match its checksum; send it again".into()));
    }
    Ok(())
}

fn check_size(form: &str, size_bytes: usize, rules: &BatchRules) -> Checked<()> {
    let max_bytes = rules.max_bytes;
    if size_bytes <= max_bytes {
        return Ok(());
    }
    Err(too_large(format!(
        "the batch takes {size_bytes} bytes {form} and the topic allows {max_bytes}; \
         send smaller batches or raise max.message.bytes"
    )))
}

fn check_header(header: &BatchHeader) -> Checked<()> {
    let (count, offsets) = (header.record_count, i64::from(header.last_offset_delta) + 1);
    if count <= 0 || i64::from(count) != offsets {
        return Err(BatchRefusal::invalid(format!(
            "the batch declares {count} records and {offsets} offsets; they must be equal and at least 1"
        )));
    }
    if header.is_control() {
        return Err(BatchRefusal::invalid("the batch is marked as control records, which only a broker may write"));
    }
    if let Some(stamp) = header.producer.filter(|stamp| stamp.first_sequence < 0 || stamp.epoch < 0) {
        return Err(BatchRefusal::invalid(format!(
            "producer {} sent epoch {} and sequence {}; neither may be negative",
            stamp.id, stamp.epoch, stamp.first_sequence
        )));
    }
    if header.is_transactional() && header.producer.is_none() {
        return Err(BatchRefusal::invalid("the batch is marked as part of a transaction, but names no producer"));
    }
    Ok(())
}

fn expanded_limit_bytes(rules: &BatchRules) -> usize {
    rules.max_bytes.saturating_mul(EXPANSION_FACTOR).clamp(MIN_EXPANDED_LIMIT_BYTES, MAX_EXPANDED_BYTES)
}

fn stored_header(sent: BatchHeader, findings: &Findings, codec: Codec, rules: &BatchRules, now_ms: i64) -> BatchHeader {
    let max_timestamp_ms = match rules.timestamp_type {
        TimestampType::CreateTime => findings.max_timestamp_ms,
        TimestampType::LogAppendTime => now_ms,
    };
    BatchHeader { max_timestamp_ms, attributes: sent.attributes.with(codec, rules.timestamp_type), ..sent }
}

/// Consumers take a record's offset from its delta, so a wrong one would show them offsets out of order.
fn renumbered(mut payload: &[u8]) -> Vec<u8> {
    let mut output = Vec::with_capacity(payload.len());
    for (record, offset_delta) in std::iter::from_fn(|| RawRecord::take(&mut payload)).zip(0..) {
        RawRecord { offset_delta, ..record }.write(&mut output);
    }
    output
}

/// Builds the batch anew around `payload`, in the codec that `header` names.
fn repack(header: BatchHeader, payload: &[u8], rules: &BatchRules) -> Checked<ValidBatch> {
    let codec = header.attributes.codec().expect("the stored header names the topic's codec or the producer's");
    if payload.len() > MAX_EXPANDED_BYTES {
        // We could store it, but never read it back.
        return Err(unexpandable(ExpandError::TooLarge, codec, MAX_EXPANDED_BYTES));
    }
    let mut batch = vec![0; BATCH_HEADER_BYTES];
    codec::compress(codec, payload, rules, &mut batch).map_err(|error| {
        BatchRefusal::whole(ErrorCode::UnknownServerError, format!("cannot compress the batch as {codec:?}: {error}"))
    })?;
    check_size("in the form that the topic stores", batch.len(), rules)?;
    Ok(ValidBatch::seal(header, batch))
}

#[cold]
fn unexpandable(error: ExpandError, codec: Codec, limit_bytes: usize) -> Box<BatchRefusal> {
    match error {
        ExpandError::TooLarge => {
            too_large(format!("uncompressed, the batch takes more than {limit_bytes} bytes; send smaller batches"))
        }
        ExpandError::Malformed(error) => BatchRefusal::invalid(format!("the batch is not valid {codec:?}: {error}")),
    }
}

fn corrupt(message: String) -> Box<BatchRefusal> {
    BatchRefusal::whole(ErrorCode::CorruptMessage, message)
}

fn too_large(message: String) -> Box<BatchRefusal> {
    BatchRefusal::whole(ErrorCode::MessageTooLarge, message)
}
