//! What a node is sent by a peer. The options choose whether the parts are handshakes, a stream of frames, commands
//! for the controller, or messages for one of three replicas.

use bytes::{BufMut, BytesMut};
use penstock::cluster::{self, DirectoryState, FormatLevels, Leadership};
use penstock::peer::{
    self, Announcements, Call, CallId, CommandId, Enlistment, Greeting, Header, Heartbeat, Hello, Incarnation, Lane,
    PeerMessage, Question, Verdict as Welcome,
};
use penstock::storage::{ShardKey, Sharding};
use penstock::wire::{DirectoryId, LeaderEpoch, NodeId, Offset, PartitionIndex, ProducerId, ReplicaId, TopicId};

use super::records::metadata;
use super::rig::{CONVERSATION, Speaker, reseal_batches};
use super::{Verdict, memory, parts};

const HANDSHAKE: u8 = 0;
const STREAM: u8 = 4;
const COMMANDS: u8 = 5;
const LIMIT_BYTES: usize = 1 << 20;
const PREFIX_BYTES: usize = 10;

pub fn seeds() -> Vec<Vec<u8>> {
    let frame = |message: &PeerMessage| peer::encode(message).to_vec();
    let seed = |kind: u8, parts: Vec<Vec<u8>>| parts::join(&[vec![vec![kind]], parts].concat());
    let greeting = Greeting {
        node: NodeId(2),
        directory: DirectoryId(2),
        incarnation: Incarnation(2),
        is_controller: true,
        cluster_id: Some("a-long-cluster-id".into()),
        founding_id: Some(4),
        levels: FormatLevels::OURS,
    };
    let hello = Hello { greeting, lane: Lane::Data, shard: 1, meant: Some(NodeId(1)) };
    let mut seeds = vec![
        seed(HANDSHAKE, vec![hello.frame().split_off(6)]),
        seed(STREAM, other_messages().iter().chain(&CONVERSATION[1].0[..4]).map(frame).collect()),
        seed(COMMANDS, metadata::commands()),
    ];
    seeds.extend((1..).zip(&*CONVERSATION).map(|(node, (heard, _))| seed(node, heard.iter().map(frame).collect())));
    seeds
}

fn other_messages() -> Vec<PeerMessage> {
    let (incarnation, topic, partition, offset) = (Incarnation(2), TopicId(7), PartitionIndex(1), Offset(9));
    let (key, id) = (ShardKey::new("orders", partition), CallId { incarnation, shard: 1, number: 3 });
    let heartbeat = Heartbeat {
        incarnation,
        number: 1,
        founding: Some(metadata::founding()),
        hears: Some(incarnation),
        is_serving: true,
        is_leaving: false,
        directories: [DirectoryState { id: DirectoryId(2), is_full: true }].into(),
        controller_epoch: Some(LeaderEpoch(1)),
        metadata_next: offset,
        removed_below: offset,
        announcements_taken: 1,
        wants_announcements: false,
    };
    let (leader, isr) = (Some(NodeId(1)), (1..6).map(NodeId).collect());
    let leadership = Leadership {
        leader,
        replica: ReplicaId(1),
        epoch: LeaderEpoch(3),
        isr,
        settled_epoch: Some(2),
        survivor: None,
    };
    let leaders = vec![(topic, partition, leadership)];
    let enlistment = Enlistment {
        transactional_id: "a-long-transactional-id".into(),
        producer: ProducerId(7),
        epoch: 1,
        adds: true,
        partitions: vec![("orders".into(), topic, partition)],
    };
    let headers = [
        Header::Heartbeat(Box::new(heartbeat)),
        Header::Announcements(Announcements { incarnation, after: 1, through: 2, metadata_next: offset, leaders }),
        Header::Call(Box::new(Call { id, key, topic, partition, question: Question::Enlist(enlistment) })),
        Header::Return { id, codes: vec![0, 6] },
        Header::Prefer { key, leader: ReplicaId(1) },
        Header::Answer { id: CommandId { incarnation, number: 1 }, end: offset },
    ];
    headers.map(PeerMessage::from).into()
}

pub fn check(input: &[u8]) -> Verdict {
    let ([kind], parts) = parts::with_options(input);
    match kind % 6 {
        HANDSHAKE => check_handshake(&parts.concat()),
        STREAM => check_stream(&parts.concat()),
        COMMANDS => memory::within(1 << 30, || metadata::execute(&parts)),
        node => memory::within(256 << 20, || check_replica(node.into(), &parts)),
    }
}

fn check_handshake(body: &[u8]) -> Verdict {
    let read = || (cluster::open::<Welcome>(body), cluster::open::<Hello>(body));
    let hello = memory::within((64 << 10) + 8 * body.len(), read).1.map_err(|_| "it is no handshake")?;
    assert_eq!(cluster::open::<Hello>(&hello.frame()[6..]).unwrap(), hello);
    Ok(())
}

/// Lengths are left as they are. Where the stream is cut must make no difference.
fn check_stream(stream: &[u8]) -> Verdict {
    let read = |piece_bytes| {
        let (mut buffer, mut messages) = (BytesMut::new(), Vec::new());
        let ended = stream.chunks(piece_bytes).try_for_each(|piece| {
            buffer.put_slice(piece);
            while let Some(message) = peer::decode(&mut buffer, LIMIT_BYTES)? {
                messages.push(message);
            }
            Ok::<_, peer::Nonsense>(())
        });
        (messages, ended)
    };
    let (messages, ended) = memory::within((64 << 10) + 32 * stream.len(), || read(usize::MAX));
    for message in &messages {
        assert!(message.shard(Sharding { shard_count: 3 }).0 < 3);
        assert_eq!(peer::decode(&mut peer::encode(message), LIMIT_BYTES), Ok(Some(message.clone())));
    }
    assert_eq!(read(7), (messages, ended));
    Ok(ended?)
}

fn check_replica(node: i32, frames: &[&[u8]]) -> Verdict {
    let (mut speaker, mut verdict): (_, Verdict) = (Speaker::new(node)?, Ok(()));
    for frame in frames {
        match peer::decode(&mut repaired(frame), LIMIT_BYTES) {
            Ok(Some(message)) => {
                if !speaker.hear(message).expect("a message causes no fault in storage") {
                    verdict = Err("no sound peer sends that".into());
                }
            }
            Ok(None) => {}
            Err(nonsense) => verdict = Err(nonsense.into()),
        }
    }
    _ = speaker.node.answers(speaker.replica);
    speaker.node.restart().expect("a message causes no fault in storage");
    verdict
}

fn repaired(frame: &[u8]) -> BytesMut {
    let mut frame = BytesMut::from(frame);
    if let Some(&[.., a, b, c, d]) = frame.first_chunk::<PREFIX_BYTES>() {
        let (length, head_bytes) = (frame.len() as u32 - 4, PREFIX_BYTES + u32::from_be_bytes([a, b, c, d]) as usize);
        frame[..4].copy_from_slice(&length.to_be_bytes());
        reseal_batches(frame.get_mut(head_bytes..).unwrap_or_default());
    }
    frame
}
