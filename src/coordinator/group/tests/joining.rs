use std::time::Duration;

use super::rig::*;

#[test]
fn member_id_is_the_client_id_and_a_uuid() {
    let (mut rig, mut client) = (Rig::new(), Client::new());
    rig.take_member_id(&mut client);
    let id = client.id();
    let lengths: Vec<_> = id.as_str().strip_prefix("client-").unwrap().split('-').map(str::len).collect();
    assert_eq!(lengths, [8, 4, 4, 4, 12]);
    assert_eq!(rig.join(&mut client).member_id, id);
}

#[test]
fn old_client_joins_without_taking_an_id_first() {
    let (mut rig, mut client) = (Rig::new(), Client::new());
    client.request.can_take_member_id_first = false;
    let answer = rig.send_join(&client);
    rig.advance(Duration::ZERO);
    let joined = client.finish_join(answer);
    assert_eq!((joined.generation, joined.leader), (Generation(1), Some(client.id())));
}

#[test]
fn only_the_leader_sees_the_members_and_followers_wait_for_its_assignments() {
    let mut rig = Rig::new();
    let mut clients = [Client::new(), Client::new(), Client::new()];
    let joined = rig.join_all(&mut clients);
    assert_eq!(joined.iter().map(|joined| joined.members.len()).collect::<Vec<_>>(), [3, 0, 0]);

    let mut held = rig.start_sync(&clients[1], &clients);
    assert!(is_held(&mut held));
    assert!(rig.log.is_empty());
    ready(rig.start_sync(&clients[0], &clients[..2])).unwrap();
    assert_eq!(ready(held).unwrap().assignment, clients[1].share());
    assert_eq!(rig.assignment(&clients[2]), Ok("".into()));
    assert_eq!(rig.log.len(), 2, "the group and its history");
}

#[test]
fn members_vote_among_the_protocols_that_all_offer() {
    let elect = |offers: &[&[&str]]| {
        let mut clients: Vec<_> = offers.iter().map(|names| Client::new().speaking(names)).collect();
        let joined = Rig::new().join_all(&mut clients).remove(0);
        let protocol = joined.protocol.unwrap();
        assert!(joined.members.iter().all(|member| member.metadata == protocol));
        protocol
    };
    assert_eq!(elect(&[&["new", "shared"], &["old", "shared"]]), "shared");
    assert_eq!(elect(&[&["a", "b"], &["b", "a"], &["b", "a"]]), "b");
    assert_eq!(elect(&[&["b", "a"], &["a", "b"]]), "b");
    assert_eq!(elect(&[&["a", "a", "b"], &["b"]]), "b");
}

#[test]
fn unfit_join_is_refused_and_leaves_the_group_alone() {
    let mut rig = Rig::new();
    let [resident] = rig.form([Client::new()]);
    let mut check = |code, change: fn(&mut JoinRequest)| {
        let mut client = Client::new();
        change(&mut client.request);
        assert_eq!(rig.refusal(&client), code);
        assert_eq!(rig.heartbeat(&resident), Ok(()));
    };
    check(ErrorCode::InconsistentGroupProtocol, |join| join.protocol_type = "connect".into());
    check(ErrorCode::InconsistentGroupProtocol, |join| join.profile.protocols[0].name = "sticky".into());
    check(ErrorCode::InconsistentGroupProtocol, |join| join.profile.protocols.clear());
    check(ErrorCode::InvalidSessionTimeout, |join| join.profile.session_timeout = TICK);
    check(ErrorCode::InvalidSessionTimeout, |join| join.profile.session_timeout = Duration::from_secs(86_400));
    check(ErrorCode::UnknownMemberId, |join| join.member_id = Some("stranger".into()));
    rig.group_id = "".into();
    assert_eq!(rig.refusal(&Client::new()), ErrorCode::InvalidGroupId);
}

#[test]
fn newcomer_starts_a_rebalance_that_fences_the_old_generation() {
    let mut rig = Rig::new();
    let [mut first] = rig.form([Client::new()]);
    let (stale, mut second) = (first.clone(), Client::new());
    let mut held = rig.start_join(&mut second);
    assert!(is_held(&mut held));
    assert_eq!(rig.heartbeat(&first), Err(ErrorCode::RebalanceInProgress));
    assert_eq!(rig.assignment(&first), Err(ErrorCode::RebalanceInProgress));

    assert_eq!(rig.join(&mut first).members.len(), 2);
    assert_eq!(second.finish_join(held).generation, Generation(2));
    assert_eq!(rig.heartbeat(&first), Ok(()));
    assert_eq!(rig.heartbeat(&stale), Err(ErrorCode::IllegalGeneration));
    assert_eq!(rig.assignment(&stale), Err(ErrorCode::IllegalGeneration));
}

#[test]
fn unchanged_rejoin_rebalances_only_if_it_is_the_leaders() {
    let mut rig = Rig::new();
    let [mut leader, mut follower] = rig.form([Client::new(), Client::new()]);
    assert_eq!(rig.join(&mut follower).generation, Generation(1));
    assert_eq!(rig.assignment(&follower), Ok(follower.share()));
    assert!(is_held(&mut rig.start_join(&mut leader)));
    assert_eq!(rig.heartbeat(&follower), Err(ErrorCode::RebalanceInProgress));
}

#[test]
fn cooperative_follower_starts_the_second_round_with_new_metadata() {
    let mut rig = Rig::new();
    let [mut leader, follower] = rig.form([Client::new(), Client::new()]);
    let mut follower = follower.with_metadata("owns less");
    let held = rig.start_join(&mut follower);
    assert!(rig.join(&mut leader).members.iter().any(|member| member.metadata == "owns less"));
    assert_eq!(follower.finish_join(held).generation, Generation(2));
}

#[test]
fn leader_that_missed_its_answer_is_shown_the_members_again() {
    let mut rig = Rig::new();
    let mut clients = [Client::new(), Client::new()];
    let joined = rig.join_all(&mut clients);
    assert_eq!(rig.join(&mut clients[0]), joined[0]);
}

#[test]
fn repeated_join_takes_the_place_of_the_held_one() {
    let mut rig = Rig::new();
    let [mut leader, mut follower] = rig.form([Client::new(), Client::new()]);
    let (first, mut second) = (rig.start_join(&mut leader), rig.start_join(&mut leader));
    assert_eq!(ready(first), Err(ErrorCode::RebalanceInProgress.into()));
    assert!(is_held(&mut second));
    rig.join(&mut follower);
    assert_eq!(leader.finish_join(second).members.len(), 2);
}

#[test]
fn follower_takes_over_when_the_leader_leaves_before_assigning() {
    let mut rig = Rig::new();
    let mut clients = [Client::new(), Client::new()];
    rig.join_all(&mut clients);
    let [leader, mut follower] = clients;
    let held = rig.start_sync(&follower, &[]);
    assert_eq!(rig.leave(&leader), ErrorCode::None);
    assert_eq!(ready(held), Err(ErrorCode::RebalanceInProgress));
    assert_eq!(rig.join(&mut follower).leader, Some(follower.id()));
    assert_eq!(rig.leave(&leader), ErrorCode::UnknownMemberId);
}

#[test]
fn sync_for_another_protocol_is_refused() {
    let mut rig = Rig::new();
    let [client] = rig.form([Client::new()]);
    let request = SyncRequest { protocol: Some("sticky".into()), ..client.sync_request(&[]) };
    let answer = rig.ask(|groups, group_id, now, reply| groups.sync(group_id, request, now, reply));
    assert_eq!(ready(answer), Err(ErrorCode::InconsistentGroupProtocol));
}

#[test]
fn emptied_group_can_change_its_protocol_type() {
    let mut rig = Rig::new();
    let [consumer] = rig.form([Client::new()]);
    rig.leave(&consumer);
    let mut worker = Client::new().speaking(&["sessioned"]);
    worker.request.protocol_type = "connect".into();
    let joined = rig.join(&mut worker);
    assert_eq!((joined.protocol_type.as_deref(), joined.generation), (Some("connect"), Generation(3)));
}
