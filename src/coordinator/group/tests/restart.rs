use super::rig::*;

#[test]
fn stable_group_survives_without_a_rebalance() {
    let mut rig = Rig::new();
    let [mut leader, follower] = rig.form([Client::new(), Client::new().instance("pod")]);
    let before = rig.describe();
    rig.advance(SESSION - TICK);
    rig.restart();
    rig.advance(SESSION - TICK);
    assert_eq!(rig.describe(), before);
    assert_eq!(rig.heartbeat(&leader), Ok(()));
    assert_eq!(rig.assignment(&leader), Ok(leader.share()));

    rig.advance(TICK);
    assert_eq!(rig.heartbeat(&follower), Err(ErrorCode::UnknownMemberId));
    assert_eq!(rig.join(&mut leader).generation, Generation(2));
}

#[test]
fn rebalance_that_is_cut_short_falls_back_to_the_last_stable_generation() {
    let mut rig = Rig::new();
    let [resident] = rig.form([Client::new()]);
    let mut newcomer = Client::new();
    let mut held = rig.start_join(&mut newcomer);
    rig.restart();
    assert!(held.try_recv().is_err());
    assert_eq!(rig.heartbeat(&resident), Ok(()));
    assert_eq!(rig.refusal(&newcomer), ErrorCode::UnknownMemberId);
}

#[test]
fn storing_a_group_does_not_make_it_forget_its_members_other_protocols() {
    let mut rig = Rig::new();
    let [mut leader, follower] = rig.form([Client::new().speaking(&["sticky", "range"]), Client::new()]);
    rig.leave(&follower);
    let _held = rig.start_join(&mut Client::new().speaking(&["sticky"]));
    assert_eq!(rig.join(&mut leader).protocol.as_deref(), Some("sticky"));
}

#[test]
fn sessions_start_again_in_every_one_of_many_groups() {
    let mut rig = Rig::new();
    for number in 0..2_500 {
        rig.group_id = number.to_string().as_str().into();
        rig.form([Client::new()]);
    }
    rig.restart();
    let stable = |rig: &Rig| rig.groups.list(&ListFilter::new(&["stable"], &[])).len();
    rig.advance(SESSION - TICK);
    assert_eq!(stable(&rig), 2_500);
    rig.advance(TICK);
    assert_eq!(stable(&rig), 0);
}
