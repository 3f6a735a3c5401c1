//! The memory that the coordinators of a shard share.

use super::consumer::rig::*;
use crate::coordinator::Room;
use crate::wire::ProducerId;

const LIMIT_BYTES: usize = 200 << 10;

fn within(room: &Room, mut rig: Rig) -> Rig {
    rig.groups.room = room.clone();
    rig
}

#[test]
fn coordinators_that_are_full_together_refuse_what_is_new_and_serve_what_is_there() {
    let room = Room::new(LIMIT_BYTES);
    let [mut old, mut greedy] = [Rig::new(), Rig::new()].map(|rig| within(&room, rig));
    assert_eq!(old.commit_as(Claim::default(), 1), ErrorCode::None);
    let refusal = (0..).find_map(|partition| greedy.commit(Claim::default(), vec![commit("t", partition, 1)]).err());
    assert_eq!(refusal, Some(ErrorCode::InvalidCommitOffsetSize));
    assert!((LIMIT_BYTES * 7 / 10..=LIMIT_BYTES * 3 / 4).contains(&room.used_bytes()));

    assert_eq!(old.commit_as(Claim::default(), 2), ErrorCode::None);
    old.form([Client::new(), Client::new()]);
    assert_eq!(old.refusal(&Client::new().with_metadata(vec![0; LIMIT_BYTES / 4])), ErrorCode::GroupMaxSizeReached);
    old.group_id = "new".into();
    assert_eq!(old.commit_as(Claim::default(), 1), ErrorCode::GroupMaxSizeReached);
    assert_eq!(old.refusal(&Client::new()), ErrorCode::GroupMaxSizeReached);

    drop(greedy);
    assert_eq!(old.commit_as(Claim::default(), 1), ErrorCode::None);
}

#[test]
fn assignments_that_do_not_fit_fail_their_round() {
    let mut rig = within(&Room::new(LIMIT_BYTES), Rig::new());
    let mut leader = Client::new();
    rig.join(&mut leader);
    let assignments = [(leader.id(), vec![0; LIMIT_BYTES].into())].into();
    let request = SyncRequest { assignments, ..leader.sync_request(&[]) };
    let synced = ready(rig.ask(|groups, group_id, now, reply| groups.sync(group_id, request, now, reply)));
    assert_eq!(synced.err(), Some(ErrorCode::UnknownServerError));
}

#[test]
fn consumer_group_is_given_no_more_partitions_or_members_than_fit() {
    let room = Room::new(LIMIT_BYTES);
    let mut rig = within(&room, Rig::for_consumers(&[]));
    let (mut a, _) = rig.pair();
    rig.add_partitions("t2", 5000);
    for _ in 0..3 {
        rig.advance(INTERVAL);
        rig.accept(&mut a);
    }
    assert_eq!(a.assigned.len(), 2);
    let refusal = (0..).find_map(|number: i32| rig.send(&join_request(&number.to_string(), &["t2"])).err());
    assert_eq!(refusal, Some(ErrorCode::GroupMaxSizeReached));
    assert!((LIMIT_BYTES * 9 / 10..=LIMIT_BYTES).contains(&room.used_bytes()));
}

#[test]
fn all_is_given_back_once_members_offsets_and_groups_are_gone() {
    let room = Room::new(LIMIT_BYTES);
    let mut rig = within(&room, Rig::for_consumers(&[]));
    let [client] = rig.form([Client::new()]);
    assert_eq!(rig.commit_as(client.claim(), 1), ErrorCode::None);
    let unstaged_bytes = room.used_bytes();
    let key = OffsetKey { group_id: rig.group_id.clone(), topic: "other".into(), partition: PartitionIndex(0) };
    let staged = rig.groups.fetch_offsets(&rig.group_id, None).remove(0).partitions.remove(0).1;
    rig.groups.replay_pending(ProducerId(1), GroupRecord::Offset(key, staged));
    assert!(room.used_bytes() > unstaged_bytes);
    rig.groups.replay_marker(ProducerId(1), false);
    assert_eq!(room.used_bytes(), unstaged_bytes);

    rig.leave(&client);
    let (a, b) = rig.pair();
    [a, b].iter().for_each(|consumer| rig.depart(consumer, Intent::Leave));
    ready(rig.ask(|groups, group_id, now, reply| groups.delete(group_id, now, reply))).unwrap();
    assert_eq!(room.used_bytes(), 0);
}
