use std::time::Duration;

use super::rig::*;

#[test]
fn restarted_member_inherits_its_assignment_and_fences_its_old_process() {
    let mut rig = Rig::new();
    let [leader, old] = rig.form([Client::new(), Client::new().instance("pod")]);
    let mut restarted = Client::new().instance("pod");
    assert_eq!(rig.join(&mut restarted).generation, Generation(1));
    assert!(restarted.id() != old.id() && restarted.id().as_str().starts_with("pod-"));

    for _ in 0..2 {
        assert_eq!(rig.assignment(&restarted), Ok(old.share()));
        assert_eq!(rig.heartbeat(&leader), Ok(()));
        assert_eq!(rig.heartbeat(&old), Err(ErrorCode::FencedInstanceId));
        assert_eq!(rig.assignment(&old), Err(ErrorCode::FencedInstanceId));
        assert_eq!(rig.commit_as(old.claim(), 1), ErrorCode::FencedInstanceId);
        assert_eq!(rig.refusal(&old), ErrorCode::FencedInstanceId);
        assert_eq!(rig.leave(&old), ErrorCode::FencedInstanceId);
        rig.restart();
    }
}

#[test]
fn restarted_leader_is_kept_from_assigning() {
    let mut rig = Rig::new();
    rig.form([Client::new().instance("pod"), Client::new()]);
    let mut modern = Client::new().instance("pod");
    let joined = rig.join(&mut modern);
    assert_eq!((joined.leader, joined.skip_assignment, joined.members.len()), (Some(modern.id()), true, 2));

    let mut older = Client::new().instance("pod");
    older.request.can_skip_assignment = false;
    let joined = rig.join(&mut older);
    assert_eq!((joined.leader, joined.skip_assignment, joined.members.len()), (Some(modern.id()), false, 0));
}

#[test]
fn restart_that_changes_the_elected_protocol_rebalances() {
    let mut rig = Rig::new();
    let [leader, _] = rig.form([Client::new().speaking(&["sticky", "range"]), Client::new().instance("pod")]);
    assert!(is_held(&mut rig.start_join(&mut Client::new().instance("pod").speaking(&["sticky", "range"]))));
    assert_eq!(rig.heartbeat(&leader), Err(ErrorCode::RebalanceInProgress));
}

#[test]
fn restart_during_a_rebalance_fences_the_held_requests() {
    let mut rig = Rig::new();
    let mut clients = [Client::new(), Client::new().instance("pod")];
    rig.join_all(&mut clients);
    let held_sync = rig.start_sync(&clients[1], &[]);
    let held_join = rig.start_join(&mut Client::new().instance("pod"));
    assert_eq!(ready(held_sync), Err(ErrorCode::FencedInstanceId));
    let last_join = rig.start_join(&mut Client::new().instance("pod"));
    assert_eq!(ready(held_join), Err(ErrorCode::FencedInstanceId.into()));
    assert_eq!(rig.join(&mut clients[0]).members.len(), 2);
    assert_eq!(ready(last_join).unwrap().generation, Generation(2));
}

#[test]
fn absent_member_keeps_its_place_past_the_rebalance_timeout_but_not_the_lead() {
    let mut rig = Rig::new();
    let [absent] = rig.form([Client::new().instance("pod")]);
    let mut newcomer = Client::new();
    let held = rig.start_join(&mut newcomer);
    rig.advance_with_heartbeats(REBALANCE, &[&absent]);
    let joined = newcomer.finish_join(held);
    assert_eq!((joined.leader, joined.members.len()), (Some(newcomer.id()), 2));
}

#[test]
fn round_that_nobody_joins_stays_open_until_the_sessions_end() {
    let mut rig = Rig::new();
    let [leaver, mut absent] = [Client::new(), Client::new().instance("pod")];
    absent.request.profile.rebalance_timeout = Duration::ZERO;
    let [leaver, _] = rig.form([leaver, absent]);
    rig.leave(&leaver);
    rig.advance(SESSION - TICK);
    assert_eq!(rig.state_and_size(), (State::PreparingRebalance, 1));
    rig.advance(TICK);
    assert_eq!(rig.state_and_size(), (State::Empty, 0));
}

#[test]
fn administrator_removes_a_member_by_its_instance_id() {
    let mut rig = Rig::new();
    rig.form([Client::new().instance("kept"), Client::new().instance("removed")]);
    let leavers =
        ["removed", "unheard-of"].map(|name| Leaver { member_id: None, instance_id: Some(name.into()), reason: None });
    assert_eq!(rig.remove(&leavers), [ErrorCode::None, ErrorCode::UnknownMemberId]);
    assert_eq!(rig.state_and_size(), (State::PreparingRebalance, 1));
    assert_eq!(rig.describe().unwrap().members[0].instance_id, Some("kept".into()));
}
