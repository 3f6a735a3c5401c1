//! Between the Raft library's messages and our own. Bytes from the network never reach its protobuf parser.

use bytes::Bytes;
use raft::eraftpb::{Entry, EntryType, Message, MessageType};
use smallvec::SmallVec;

use super::entries::{Body, Entries};
use crate::peer::{EntryHeader, EntryKind, Say};
use crate::storage::{EntryId, Store};
use crate::wire::{RaftIndex, ReplicaId, StoredBatches, Term};

/// Far beyond any log, and far from overflow.
pub(super) const MAX_INDEX: u64 = 1 << 62;

fn id(index: u64, term: u64) -> EntryId {
    EntryId { index: RaftIndex(index), term: Term(term) }
}

/// Whether an entry can exist in the log of a replica in this term. The library takes term 0 for "no such entry".
pub(super) fn is_possible(entry: EntryId, term: Term) -> bool {
    entry.index.0 < MAX_INDEX && entry.term <= term && (entry.index.0 == 0) == (entry.term.0 == 0)
}

pub(super) fn encode_round(round: u64) -> Vec<u8> {
    round.to_le_bytes().to_vec()
}

pub(super) fn decode_round(context: &[u8]) -> Option<u64> {
    context.try_into().ok().map(u64::from_le_bytes)
}

/// `None` for a message that is malformed, or is not the library's.
pub(super) fn to_raft((from, term): (ReplicaId, Term), to: ReplicaId, say: Say, payload: Bytes) -> Option<Message> {
    let of = |msg_type| Message { msg_type, from: from.0, to: to.0, term: term.0, ..Message::default() };
    let context = |round: Option<u64>| round.map(encode_round).unwrap_or_default().into();
    Some(match say {
        Say::Append { previous, commit, entries } => {
            let entries = to_raft_entries(previous, term, &entries, payload)?.into();
            Message {
                index: previous.index.0,
                log_term: previous.term.0,
                commit: commit.0,
                entries,
                ..of(MessageType::MsgAppend)
            }
        }
        Say::Appended { index, commit, hint } => {
            let EntryId { index: RaftIndex(reject_hint), term: Term(log_term) } = hint.unwrap_or_default();
            let reject_hint = reject_hint.min(index.0).min(MAX_INDEX);
            Message {
                index: index.0,
                commit: commit.0,
                reject: hint.is_some(),
                reject_hint,
                log_term,
                ..of(MessageType::MsgAppendResponse)
            }
        }
        Say::Ping { commit, round } => {
            Message { commit: commit.0, context: context(round), ..of(MessageType::MsgHeartbeat) }
        }
        Say::Pong { commit, round } => {
            Message { commit: commit.0, context: context(round), ..of(MessageType::MsgHeartbeatResponse) }
        }
        Say::AskVote { is_trial, is_handover, last, commit } => Message {
            index: last.index.0,
            log_term: last.term.0,
            commit: commit.index.0,
            commit_term: commit.term.0,
            context: Bytes::from_static(if is_handover { raft::CAMPAIGN_TRANSFER } else { &[] }),
            ..of(if is_trial { MessageType::MsgRequestPreVote } else { MessageType::MsgRequestVote })
        },
        Say::Vote { is_trial, is_granted, commit } => Message {
            reject: !is_granted,
            commit: commit.index.0,
            commit_term: commit.term.0,
            ..of(if is_trial { MessageType::MsgRequestPreVoteResponse } else { MessageType::MsgRequestVoteResponse })
        },
        Say::TakeOver => of(MessageType::MsgTimeoutNow),
        Say::Resign
        | Say::Ship { .. }
        | Say::StartOver { .. }
        | Say::Want { .. }
        | Say::Damaged
        | Say::Refill { .. } => return None,
    })
}

/// The library allows one change of members at a time, which it knows by its type. It leaves the context alone.
pub(super) fn entry_of(kind: EntryKind) -> Entry {
    match kind {
        EntryKind::Batches => Entry::default(),
        EntryKind::Members => Entry { entry_type: EntryType::EntryConfChange, ..Entry::default() },
        EntryKind::Command => Entry { context: Bytes::from_static(b"command"), ..Entry::default() },
    }
}

pub(super) fn kind_of(entry: &Entry) -> EntryKind {
    match entry.entry_type {
        EntryType::EntryNormal if entry.context.is_empty() => EntryKind::Batches,
        EntryType::EntryNormal => EntryKind::Command,
        _ => EntryKind::Members,
    }
}

fn to_raft_entries(
    mut previous: EntryId,
    term: Term,
    headers: &[EntryHeader],
    mut payload: Bytes,
) -> Option<Vec<Entry>> {
    is_possible(previous, term).then_some(())?;
    let mut entries = Vec::with_capacity(headers.len());
    for header in headers {
        let size_bytes = Some(header.size_bytes as usize).filter(|size_bytes| *size_bytes <= payload.len())?;
        let data = payload.split_to(size_bytes);
        let is_whole = Body::decode(header.kind, &data).is_some()
            || (header.kind == EntryKind::Batches
                && StoredBatches::parse(&data).is_some_and(|batches| batches.checksums_match()));
        previous = Some(EntryId { index: previous.index.next(), term: header.term })
            .filter(|entry| is_whole && entry.term >= previous.term && is_possible(*entry, term))?;
        entries.push(Entry { index: previous.index.0, term: previous.term.0, data, ..entry_of(header.kind) });
    }
    Some(entries)
}

/// For any message but an append. `None` for those that no peer needs.
pub(super) fn from_raft(message: &Message) -> Option<Say> {
    let (commit, round) = (RaftIndex(message.commit), decode_round(&message.context));
    let (kind, committed) = (message.msg_type, id(message.commit, message.commit_term));
    Some(match kind {
        MessageType::MsgAppendResponse => Say::Appended {
            index: RaftIndex(message.index),
            commit,
            hint: message.reject.then(|| id(message.reject_hint, message.log_term)),
        },
        MessageType::MsgHeartbeat => Say::Ping { commit, round },
        MessageType::MsgHeartbeatResponse => Say::Pong { commit, round },
        MessageType::MsgRequestPreVote | MessageType::MsgRequestVote => Say::AskVote {
            is_trial: kind == MessageType::MsgRequestPreVote,
            is_handover: message.context == raft::CAMPAIGN_TRANSFER,
            last: id(message.index, message.log_term),
            commit: committed,
        },
        MessageType::MsgRequestPreVoteResponse | MessageType::MsgRequestVoteResponse => Say::Vote {
            is_trial: kind == MessageType::MsgRequestPreVoteResponse,
            is_granted: !message.reject,
            commit: committed,
        },
        MessageType::MsgTimeoutNow => Say::TakeOver,
        _ => return None,
    })
}

/// An append with its entries' bodies, which are shared with the log and not copied. The error is the first entry whose
/// batches have left memory.
pub(super) fn append_from_raft(
    message: &Message,
    entries: &Entries,
    store: &Store,
    with_batches: bool,
) -> Result<(Say, SmallVec<[Bytes; 2]>), RaftIndex> {
    let (mut headers, mut payload) = (Vec::with_capacity(message.entries.len()), SmallVec::new());
    for entry in &message.entries {
        let index = RaftIndex(entry.index);
        let held = entries.get(index).ok_or(index)?;
        let mut push = |encoded: Vec<u8>| {
            let size_bytes = encoded.len() as u32;
            payload.push(encoded.into());
            size_bytes
        };
        let size_bytes = match &held.body {
            Body::Batches(span) if with_batches => {
                payload.extend(store.share(ReplicaId(message.from), *span).ok_or(index)?);
                span.size_bytes() as u32
            }
            Body::Members(members) => push(members.encode()),
            Body::Command(command) => push(command.encode()),
            Body::Batches(_) | Body::Empty => 0,
        };
        headers.push(EntryHeader { term: held.id.term, kind: held.body.kind(), size_bytes });
    }
    Ok((
        Say::Append {
            previous: id(message.index, message.log_term),
            commit: RaftIndex(message.commit),
            entries: headers,
        },
        payload,
    ))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::BatchBuilder;

    #[test]
    fn append_with_a_flipped_bit_is_not_taken() {
        let mut builder = BatchBuilder::new(0);
        builder.push(None, Some(b"value"));
        let sound = builder.finish().unwrap().bytes().to_vec();
        let headers = [EntryHeader { term: Term(1), kind: EntryKind::Batches, size_bytes: sound.len() as u32 }];
        let is_taken = |batch: Vec<u8>| to_raft_entries(id(1, 1), Term(1), &headers, batch.into()).is_some();
        let mut flipped = sound.clone();
        flipped[sound.len() - 2] ^= 1;
        assert!(is_taken(sound) && !is_taken(flipped));
    }
}
