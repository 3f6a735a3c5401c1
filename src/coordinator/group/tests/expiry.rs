use std::time::Duration;

use super::rig::*;

const CHECK: Duration = Duration::from_secs(1);
const RETENTION: Duration = Duration::from_secs(100);

fn rig() -> Rig {
    Rig::with(|config| (config.offsets_retention, config.offsets_retention_check_interval) = (RETENTION, CHECK))
}

fn reader() -> Client {
    Client::new().with_metadata(&b"\0\0\0\0\0\x01\0\x04read\xff\xff\xff\xff"[..])
}

fn commit_for(rig: &mut Rig, retention: Duration, commit: Commit) {
    let retention_ms = Some(retention.as_millis() as i64);
    let request =
        CommitRequest { kind: CommitKind::BeforeEpochs, claim: Claim::default(), retention_ms, commits: vec![commit] };
    ready(rig.ask(|groups, group_id, now, reply| groups.commit_offsets(group_id, request, now, reply))).unwrap();
}

#[test]
fn offsets_of_a_group_without_members_expire_one_by_one_and_the_group_goes_with_the_last() {
    let mut rig = rig();
    rig.commit(Claim::default(), vec![commit("t", 0, 1)]).unwrap();
    rig.advance(RETENTION - CHECK);
    rig.commit(Claim::default(), vec![commit("t", 1, 2)]).unwrap();
    assert_eq!(rig.committed(), ["t/0=1", "t/1=2"]);
    rig.advance(CHECK);
    assert_eq!(rig.committed(), ["t/1=2"]);
    rig.advance(RETENTION - CHECK);
    assert_eq!((rig.committed().len(), rig.describe()), (0, None));
    rig.restart();
    assert_eq!((rig.committed().len(), rig.describe()), (0, None));
}

#[test]
fn stable_group_keeps_only_the_offsets_of_topics_that_it_reads() {
    let mut rig = rig();
    let [client] = rig.form([reader()]);
    rig.commit(client.claim(), vec![commit("read", 0, 1), commit("old", 0, 2)]).unwrap();
    rig.advance_with_heartbeats(RETENTION * 2, &[&client]);
    assert_eq!(rig.committed(), ["read/0=1"]);
}

#[test]
fn retention_runs_from_when_the_last_member_left_also_after_a_restart() {
    let mut rig = rig();
    let [client] = rig.form([reader()]);
    rig.commit(client.claim(), vec![commit("read", 0, 1)]).unwrap();
    rig.advance_with_heartbeats(RETENTION * 2, &[&client]);
    rig.leave(&client);
    rig.advance(RETENTION / 2);
    rig.restart();
    rig.commit(Claim::default(), vec![commit("reset", 0, 2)]).unwrap();
    rig.advance(RETENTION / 2 - CHECK);
    assert_eq!(rig.committed(), ["read/0=1", "reset/0=2"]);
    rig.advance(CHECK);
    assert_eq!(rig.committed(), ["reset/0=2"]);
}

#[test]
fn nothing_expires_while_it_is_unknown_what_the_members_read() {
    let mut worker = reader();
    worker.request.protocol_type = "connect".into();
    for client in [worker, Client::new().with_metadata("garbled")] {
        let mut rig = rig();
        let [client] = rig.form([client]);
        rig.commit_as(client.claim(), 1);
        rig.advance_with_heartbeats(RETENTION * 2, &[&client]);
        assert_eq!(rig.committed(), ["t/0=1"]);
    }
}

#[test]
fn nothing_expires_during_a_rebalance() {
    let mut rig = rig();
    rig.commit_as(Claim::default(), 1);
    rig.advance(RETENTION - CHECK);
    let mut client = reader();
    rig.join(&mut client);
    rig.advance(CHECK * 2);
    assert_eq!(rig.committed(), ["t/0=1"]);
    rig.assignment(&client).unwrap();
    rig.advance(CHECK);
    assert!(rig.committed().is_empty());
}

#[test]
fn commit_with_its_own_retention_is_kept_for_that_long() {
    let mut rig = rig();
    commit_for(&mut rig, CHECK, commit("brief", 0, 1));
    commit_for(&mut rig, RETENTION * 2, commit("long", 0, 2));
    rig.advance(CHECK);
    assert_eq!(rig.committed(), ["long/0=2"]);
    rig.advance(RETENTION * 2 - CHECK * 2);
    assert_eq!(rig.committed(), ["long/0=2"]);
    rig.advance(CHECK);
    assert_eq!(rig.describe(), None);
}

#[test]
fn empty_group_without_offsets_goes_at_the_next_check_unless_a_member_is_on_its_way() {
    let mut rig = rig();
    let [client] = rig.form([reader()]);
    rig.leave(&client);
    let mut next = reader();
    rig.take_member_id(&mut next);
    rig.advance(CHECK);
    rig.join(&mut next);
    rig.leave(&next);
    rig.advance(CHECK);
    assert_eq!(rig.describe(), None);
}

#[test]
fn sweep_of_many_offsets_goes_in_small_steps_and_misses_none() {
    let mut rig = rig();
    for (group_id, count) in [("a", 3), ("b", 10_000), ("c", 2_048), ("d", 1)] {
        rig.group_id = group_id.into();
        let commits = (0..count).map(|index| commit(["t", "u"][index as usize % 2], index, 1)).collect();
        rig.commit(Claim::default(), commits).unwrap();
    }
    rig.now = rig.now + RETENTION;
    let mut steps = Vec::new();
    while let Some(due) = rig.groups.poll_timeout() {
        rig.now = rig.now + due.since(rig.now.moment);
        let outcome = rig.groups.handle_timeout(rig.now);
        steps.push(outcome.records.len());
        rig.apply(outcome);
    }
    assert_eq!(steps.iter().sum::<usize>(), 12_052 + 4);
    assert!(steps.len() < 8 && steps.iter().all(|records| *records < 2_100), "{steps:?}");
}
