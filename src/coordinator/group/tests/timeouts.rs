use std::time::Duration;

use super::rig::*;
use crate::runtime::clock::Now;

const DELAY: Duration = Duration::from_secs(3);

#[test]
fn member_lives_while_it_heartbeats_and_is_removed_once_silent() {
    let mut rig = Rig::new();
    let [watcher, mortal] = rig.form([Client::new(), Client::new()]);
    rig.advance_with_heartbeats(REBALANCE * 2, &[&watcher, &mortal]);
    assert_eq!(rig.heartbeat(&mortal), Ok(()));
    rig.advance_with_heartbeats(SESSION - TICK, &[&watcher]);
    assert_eq!(rig.state_and_size(), (State::Stable, 2));
    rig.advance(TICK);
    assert_eq!(rig.state_and_size(), (State::PreparingRebalance, 1));
    rig.advance(SESSION);
    assert_eq!(rig.state_and_size(), (State::Empty, 0));
    assert_eq!(rig.groups.poll_timeout(), Some(Now::default().moment + rig.config.offsets_retention_check_interval));
}

#[test]
fn member_that_never_rejoins_is_dropped_while_those_that_wait_outlive_their_sessions() {
    let mut rig = Rig::new();
    let [slow, prompt] = rig.form([Client::new(), Client::new()]);
    let mut prompt = prompt.with_metadata("changed");
    let mut held = rig.start_join(&mut prompt);
    rig.advance_with_heartbeats(REBALANCE - TICK, &[&slow]);
    assert!(is_held(&mut held));
    rig.advance(TICK);
    assert_eq!(prompt.finish_join(held).leader, Some(prompt.id()));
    assert_eq!(rig.heartbeat(&slow), Err(ErrorCode::UnknownMemberId));
    rig.advance(SESSION);
    assert_eq!(rig.state_and_size(), (State::Empty, 0));
}

#[test]
fn leader_that_never_assigns_is_dropped_at_the_rebalance_timeout() {
    let mut rig = Rig::new();
    let mut clients = [Client::new(), Client::new()];
    rig.join_all(&mut clients);
    let mut held = rig.start_sync(&clients[1], &[]);
    rig.advance_with_heartbeats(REBALANCE - TICK, &[&clients[0]]);
    assert!(is_held(&mut held));
    rig.advance(TICK);
    assert_eq!(ready(held), Err(ErrorCode::RebalanceInProgress));
    assert_eq!(rig.join(&mut clients[1]).members.len(), 1);
}

#[test]
fn follower_that_never_asks_for_its_assignment_is_dropped_from_a_stable_group() {
    let mut rig = Rig::new();
    let mut clients = [Client::new(), Client::new()];
    rig.join_all(&mut clients);
    ready(rig.start_sync(&clients[0], &clients)).unwrap();
    rig.advance_with_heartbeats(REBALANCE, &[&clients[0], &clients[1]]);
    assert_eq!(rig.heartbeat(&clients[0]), Err(ErrorCode::RebalanceInProgress));
    assert_eq!(rig.heartbeat(&clients[1]), Err(ErrorCode::UnknownMemberId));
}

#[test]
fn initial_delay_is_repeated_while_members_keep_coming() {
    let mut rig = Rig::with(|config| config.initial_rebalance_delay = DELAY);
    let mut early = Client::new();
    let mut held = rig.start_join(&mut early);
    rig.advance(DELAY - TICK);
    let late = rig.start_join(&mut Client::new());
    rig.advance(DELAY);
    assert!(is_held(&mut held));
    rig.advance(TICK);
    assert_eq!(early.finish_join(held).members.len(), 2);
    assert_eq!(ready(late).unwrap().generation, Generation(1));
}

#[test]
fn initial_delay_ends_at_the_rebalance_timeout() {
    let mut rig = Rig::with(|config| config.initial_rebalance_delay = DELAY);
    for _ in 0..REBALANCE.as_secs() {
        drop(rig.start_join(&mut Client::new()));
        assert_eq!(rig.state_and_size().0, State::PreparingRebalance);
        rig.advance(Duration::from_secs(1));
    }
    assert_eq!(rig.state_and_size(), (State::CompletingRebalance, 60));
}

#[test]
fn round_waits_for_a_pending_member_until_its_id_lapses() {
    let mut rig = Rig::new();
    let [mut leader] = rig.form([Client::new()]);
    let mut ghost = Client::new();
    rig.take_member_id(&mut ghost);
    let mut held = rig.start_join(&mut leader);
    rig.advance(SESSION - TICK);
    assert!(is_held(&mut held));
    rig.advance(TICK);
    assert_eq!(leader.finish_join(held).members.len(), 1);
    assert_eq!(rig.refusal(&ghost), ErrorCode::UnknownMemberId);
}

#[test]
fn first_join_is_held_for_five_minutes_at_most() {
    let mut rig = Rig::new();
    let mut slow = Client::new();
    slow.request.profile.rebalance_timeout = Duration::from_secs(3600);
    let [slow] = rig.form([slow]);
    let mut held = rig.start_join(&mut Client::new());
    rig.advance_with_heartbeats(Duration::from_secs(300) - TICK, &[&slow]);
    assert!(is_held(&mut held));
    rig.advance(TICK);
    assert_eq!(ready(held), Err(ErrorCode::UnknownMemberId.into()));
}

#[test]
fn each_group_keeps_its_own_time() {
    let mut rig = Rig::new();
    rig.form([Client::new()]);
    rig.advance(SESSION / 2);
    rig.group_id = "later".into();
    rig.form([Client::new()]);
    rig.advance(SESSION / 2);
    assert_eq!(rig.groups.describe(&"g".into()).unwrap().state, State::Empty);
    assert_eq!(rig.groups.poll_timeout(), Some(rig.now.moment + SESSION / 2));
}
