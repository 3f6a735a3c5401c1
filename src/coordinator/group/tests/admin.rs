use super::rig::*;

fn delete(rig: &mut Rig) -> Result<(), ErrorCode> {
    ready(rig.ask(|groups, group_id, now, reply| groups.delete(group_id, now, reply)))
}

#[test]
fn protocol_metadata_and_assignments_are_described_only_while_stable() {
    let mut rig = Rig::new();
    let [client] = rig.form([Client::new()]);
    let shown = |rig: &Rig| {
        let Description { protocol, members, .. } = rig.describe().unwrap();
        let member = members.into_iter().find(|member| member.id == client.id()).unwrap();
        (protocol, member.metadata, member.assignment)
    };
    assert_eq!(shown(&rig), (Some("range".into()), "range".into(), client.share()));
    let _held = rig.start_join(&mut Client::new());
    assert_eq!(shown(&rig), (None, "".into(), "".into()));
}

#[test]
fn listing_filters_by_state_and_type_in_any_case() {
    let mut rig = Rig::new();
    rig.form([Client::new()]);
    rig.group_id = "simple".into();
    rig.commit_as(Claim::default(), 1);
    let list = |states, types| -> Vec<_> {
        let listed = rig.groups.list(&ListFilter::new(states, types));
        listed.into_iter().map(|group| (group.state, group.protocol_type)).collect()
    };
    assert_eq!(list(&[], &[]), [("Stable", Some("consumer".into())), ("Empty", None)]);
    assert_eq!(list(&["EMPTY"], &["Classic", "share"]), [("Empty", None)]);
    assert_eq!(list(&["NoSuchState"], &[]), []);
    assert_eq!(list(&[], &["consumer"]), []);
}

#[test]
fn only_an_empty_group_can_be_deleted_and_its_offsets_go_with_it() {
    let mut rig = Rig::new();
    assert_eq!(delete(&mut rig), Err(ErrorCode::GroupIdNotFound));
    let [client] = rig.form([Client::new()]);
    rig.commit_as(client.claim(), 5);
    assert_eq!(delete(&mut rig), Err(ErrorCode::NonEmptyGroup));
    rig.leave(&client);
    rig.take_member_id(&mut Client::new());
    assert_eq!(delete(&mut rig), Ok(()));
    for _ in 0..2 {
        assert_eq!((rig.describe(), rig.committed(), rig.groups.poll_timeout()), (None, vec![], None));
        rig.restart();
    }
}

#[test]
fn group_that_never_had_a_member_or_an_offset_leaves_no_trace() {
    let mut rig = Rig::new();
    assert_eq!(rig.refusal(&Client::new().speaking(&[])), ErrorCode::InconsistentGroupProtocol);
    assert_eq!(rig.heartbeat(&Client::new()), Err(ErrorCode::UnknownMemberId));
    assert_eq!(rig.describe(), None);
    rig.take_member_id(&mut Client::new());
    assert_eq!(rig.state_and_size(), (State::Empty, 0));
    rig.advance(SESSION);
    assert_eq!((rig.describe(), rig.log.len()), (None, 0));
}
