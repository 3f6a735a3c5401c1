use super::snapshots::{restored, snapshot};
use super::*;
use crate::cluster::{
    Acl, AclFilter, Credential, Operation, PatternFilter, PatternKind, Permission, QuotaEntity, QuotaKind, QuotaName,
    ResourceKind, Rule,
};
use crate::wire::ScramHash;

fn acl(kind: ResourceKind, name: &str, principal: &str) -> Acl {
    let (operation, permission) = (Operation::Read, Permission::Allow);
    let rule = Rule { principal: principal.into(), host: "*".into(), operation, permission };
    Acl { kind, pattern: PatternKind::Literal, name: name.into(), rule }
}

fn named(name: Option<&str>) -> AclFilter {
    let (kind, principal, host, operation, permission) = Default::default();
    AclFilter { kind, pattern: PatternFilter::Any, name: name.map(Into::into), principal, host, operation, permission }
}

fn credential(iterations: u32) -> Credential {
    Credential { salt: vec![1], iterations, stored_key: vec![2], server_key: vec![3] }
}

fn alter(rig: &mut Rig, user: &str, edit: CredentialEdit) -> Result<(), ErrorCode> {
    only(rig.ask(AlterCredentials(vec![CredentialChange { user: user.into(), hash: ScramHash::Sha256, edit }])))
}

#[test]
fn acl_is_stored_once_and_a_malformed_one_not_at_all() {
    let (mut rig, good) = (Rig::with_brokers(1), acl(ResourceKind::Topic, "a", "User:a"));
    let bad = [
        acl(ResourceKind::Topic, "", "User:a"),
        acl(ResourceKind::Topic, "a", "a"),
        acl(ResourceKind::Cluster, "mine", "User:a"),
        acl(ResourceKind::Group, &"a".repeat(2000), "User:a"),
    ];
    let verdicts = rig.ask(AddAcls([good.clone(), good.clone()].into_iter().chain(bad).collect()));
    assert!(verdicts.iter().map(Result::is_ok).eq([true, true, false, false, false, false]));
    assert_eq!(rig.ask(RemoveAcls(vec![named(None), named(Some("a"))])), [Ok(vec![good.clone()]), Ok(vec![good])]);
    assert_eq!(rig.view.acls().count(), 0);
}

#[test]
fn filter_that_matches_more_than_one_request_may_remove_removes_nothing() {
    let mut rig = Rig::with_brokers(1);
    for round in 0..2 {
        let acls = (0..6000).map(|number| acl(ResourceKind::Topic, &format!("{round}-{number}"), "User:a"));
        assert!(rig.ask(AddAcls(acls.collect())).iter().all(Result::is_ok));
    }
    assert_eq!(only(rig.ask(RemoveAcls(vec![named(None)]))), Err(ErrorCode::PolicyViolation));
    assert_eq!(rig.view.acls().count(), 12_000);
}

#[test]
fn seed_never_replaces_a_credential() {
    let mut rig = Rig::with_brokers(1);
    assert_eq!(alter(&mut rig, "a", CredentialEdit::Delete), Err(ErrorCode::ResourceNotFound));
    for (user, iterations) in [("a", 4095), ("a", 16_385), ("", 4096)] {
        assert_eq!(
            alter(&mut rig, user, CredentialEdit::Set(credential(iterations))),
            Err(ErrorCode::UnacceptableCredential)
        );
    }
    alter(&mut rig, "a", CredentialEdit::Set(credential(5000))).unwrap();
    alter(&mut rig, "a", CredentialEdit::Seed(credential(4096))).unwrap();
    assert_eq!(rig.view.credential("a", ScramHash::Sha256), Some(&credential(5000)));
}

#[test]
fn snapshot_holds_the_acls_users_and_quotas_that_are_left() {
    let (mut rig, kept) = (Rig::with_brokers(1), acl(ResourceKind::Topic, "kept", "User:a"));
    rig.ask(AddAcls(vec![kept.clone(), acl(ResourceKind::Topic, "gone", "User:a")]));
    rig.ask(RemoveAcls(vec![named(Some("gone"))]));
    for (user, edit) in [
        ("kept", CredentialEdit::Set(credential(4096))),
        ("gone", CredentialEdit::Seed(credential(4096))),
        ("gone", CredentialEdit::Delete),
    ] {
        alter(&mut rig, user, edit).unwrap();
    }
    for (user, rate, is_dry_run) in
        [("kept", Some(5.0), false), ("gone", Some(5.0), false), ("gone", None, false), ("kept", None, true)]
    {
        let entity = QuotaEntity { user: QuotaName::Named(user.into()), client_id: QuotaName::Absent };
        let changes = vec![QuotaChange { entity, edits: vec![(QuotaKind::Fetch, rate)] }];
        only(rig.ask(AlterQuotas { changes, is_dry_run })).unwrap();
    }
    snapshot(&mut rig);
    let image = restored(&rig).image;
    assert_eq!(image.acls().matching(&named(None), &mut 0), [kept]);
    assert!(image.credentials().map(|(user, ..)| user).eq(["kept"]));
    assert_eq!((image.quotas().count(), image.quotas().find(QuotaKind::Fetch, "kept", "").unwrap().rate), (1, 5.0));
}
