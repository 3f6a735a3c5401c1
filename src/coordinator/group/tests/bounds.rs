use super::rig::*;
use crate::coordinator::group::limits::*;

#[test]
fn full_group_refuses_a_member_until_one_leaves_but_lets_a_static_one_restart() {
    let mut rig = Rig::with(|config| config.max_size = 2);
    let [mut leader, _] = rig.form([Client::new(), Client::new().instance("pod")]);
    assert_eq!(rig.refusal(&Client::new()), ErrorCode::GroupMaxSizeReached);
    let mut restarted = Client::new().instance("pod");
    assert_eq!(rig.join(&mut restarted).generation, Generation(1));
    rig.leave(&restarted);
    let _held = rig.start_join(&mut Client::new());
    assert_eq!(rig.join(&mut leader).members.len(), 2);
}

#[test]
fn group_that_is_loaded_above_the_maximum_size_keeps_the_first_to_rejoin() {
    let mut rig = Rig::new();
    let [late, mut prompt] = rig.form([Client::new(), Client::new()]);
    rig.config.max_size = 1;
    rig.restart();
    let held = rig.start_join(&mut prompt);
    assert_eq!(rig.refusal(&late), ErrorCode::GroupMaxSizeReached);
    assert_eq!(prompt.finish_join(held).members.len(), 1);
}

#[test]
fn metadata_of_a_groups_members_is_bounded_and_freed_when_they_leave() {
    let mut rig = Rig::new();
    let large = Client::new().with_metadata(vec![0; MEMBERS_MAX_BYTES / 2]);
    let [mut resident] = rig.form([large.clone()]);
    assert_eq!(rig.refusal(&large), ErrorCode::GroupMaxSizeReached);
    assert_eq!(rig.join(&mut resident).generation, Generation(2));
    rig.leave(&resident);
    assert_eq!(rig.join(&mut large.clone()).members.len(), 1);
}

#[test]
fn oversized_assignments_fail_the_round_and_are_not_stored() {
    let (mut rig, mut client) = (Rig::new(), Client::new());
    rig.join(&mut client);
    let assignments = [(client.id(), vec![0; ASSIGNMENTS_MAX_BYTES + 1].into())].into();
    let request = SyncRequest { assignments, ..client.sync_request(&[]) };
    let answer = rig.ask(|groups, group_id, now, reply| groups.sync(group_id, request, now, reply));
    assert_eq!(ready(answer), Err(ErrorCode::UnknownServerError));
    assert_eq!((rig.state_and_size(), rig.log.len()), ((State::PreparingRebalance, 1), 0));
}

#[test]
fn members_and_pending_members_are_bounded() {
    let mut rig = Rig::new();
    for _ in 0..MAX_PENDING_MEMBERS {
        rig.take_member_id(&mut Client::new());
    }
    assert_eq!(rig.refusal(&Client::new()), ErrorCode::CoordinatorLoadInProgress);
    let mut old = Client::new();
    old.request.can_take_member_id_first = false;
    for _ in 0..MAX_MEMBERS {
        assert!(is_held(&mut rig.send_join(&old)));
    }
    assert_eq!(rig.refusal(&old), ErrorCode::GroupMaxSizeReached);
}

#[test]
fn full_partition_refuses_new_groups_and_serves_the_old() {
    let mut rig = Rig::new();
    for number in 0..MAX_GROUPS {
        rig.group_id = number.to_string().as_str().into();
        rig.commit_as(Claim::default(), 1);
    }
    assert_eq!(rig.commit_as(Claim::default(), 2), ErrorCode::None);
    rig.group_id = "one more".into();
    assert_eq!(rig.commit_as(Claim::default(), 1), ErrorCode::GroupMaxSizeReached);
    assert_eq!(rig.refusal(&Client::new()), ErrorCode::GroupMaxSizeReached);
}

#[test]
fn text_that_a_record_cannot_hold_is_refused() {
    let mut rig = Rig::with(|config| config.offset_metadata_max_bytes = usize::MAX);
    let long = "x".repeat(TEXT_MAX_BYTES + 1);
    assert_eq!(rig.refusal(&Client::new().instance(&long)), ErrorCode::InvalidRequest);
    assert_eq!(rig.refusal(&Client::new().speaking(&[&long])), ErrorCode::InvalidRequest);
    assert_eq!(rig.refusal(&Client::new().speaking(&["p"; MAX_PROTOCOLS + 1])), ErrorCode::InvalidRequest);
    let noted = Commit { metadata: long.as_str().into(), ..commit("t", 0, 1) };
    assert_eq!(rig.commit(Claim::default(), vec![noted]), Ok(vec![ErrorCode::OffsetMetadataTooLarge]));
    rig.group_id = long.as_str().into();
    assert_eq!(rig.refusal(&Client::new()), ErrorCode::InvalidGroupId);
    assert_eq!(rig.commit_as(Claim::default(), 1), ErrorCode::InvalidGroupId);
}

#[test]
fn longest_instance_id_still_gives_a_member_id_that_can_be_stored() {
    let mut rig = Rig::new();
    let [client] = rig.form([Client::new().instance(&"é".repeat(TEXT_MAX_BYTES / 2))]);
    rig.restart();
    assert_eq!(rig.heartbeat(&client), Ok(()));
}

#[test]
fn commit_whose_records_are_too_large_stores_nothing() {
    let mut rig = Rig::new();
    rig.group_id = "g".repeat(TEXT_MAX_BYTES).as_str().into();
    let commits = vec![commit("t", 0, 1); COMMIT_MAX_BYTES / TEXT_MAX_BYTES];
    assert_eq!(rig.commit(Claim::default(), commits), Err(ErrorCode::InvalidCommitOffsetSize));
    assert!(rig.log.is_empty());
}

#[test]
fn thousand_members_rebalance_with_one_record_a_generation() {
    let mut rig = Rig::new();
    let mut clients = rig.form(vec![Client::new(); 1000]);
    rig.leave(&clients.pop().unwrap());
    let clients = rig.form(clients);
    // The history takes a record at each end, and one for the member that left.
    assert_eq!((rig.state_and_size(), rig.log.len()), ((State::Stable, 999), 2 + 3));
    assert_eq!(clients[998].generation, Some(Generation(2)));
}
