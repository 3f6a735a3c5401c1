use Operation::{All, Describe, Read, Write};
use PatternKind::{Literal, Prefixed};
use Permission::{Allow, Deny};
use ResourceKind::Topic;

use super::*;
use crate::cluster::PatternFilter;

fn acl(permission: Permission, user: &str, operation: Operation, pattern: PatternKind, name: &str) -> Acl {
    let rule = Rule { principal: format!("User:{user}"), host: "*".into(), operation, permission };
    Acl { kind: Topic, pattern, name: name.into(), rule }
}

fn acls(entries: &[Acl]) -> Acls {
    let mut acls = Acls::default();
    entries.iter().for_each(|entry| acls.add(entry));
    acls
}

fn alice() -> Requester {
    Requester::new("alice", "::ffff:192.0.2.1".parse().unwrap())
}

#[test]
fn grant_implies_describe_and_denial_does_not() {
    let acls = acls(&[acl(Allow, "alice", Read, Literal, "a"), acl(Deny, "*", Read, Prefixed, "a")]);
    let verdict = |operation, name| acls.verdict(&alice(), operation, Topic, name);
    assert_eq!([Read, Describe, Write].map(|it| verdict(it, "a")), [Some(false), Some(true), Some(false)]);
    assert_eq!(verdict(Read, "b"), None);
}

#[test]
fn host_is_compared_as_an_address() {
    for (host, expected) in [("192.0.2.1", true), ("0:0:0:0:0:ffff:c000:201", true), ("192.0.2.10", false)] {
        let mut entry = acl(Allow, "alice", All, Literal, "*");
        entry.rule.host = host.into();
        assert_eq!(acls(&[entry]).verdict(&alice(), Write, Topic, "a"), Some(expected), "{host}");
    }
}

#[test]
fn grant_counts_for_the_kind_unless_a_denial_covers_all_of_it() {
    let grant = acl(Allow, "alice", Write, Prefixed, "ab");
    for (pattern, name, expected) in [
        (Prefixed, "a", false),
        (Prefixed, "ab", false),
        (Literal, "*", false),
        (Literal, "ab", true),
        (Prefixed, "abc", true),
    ] {
        let acls = acls(&[grant.clone(), acl(Deny, "alice", Write, pattern, name)]);
        assert_eq!(acls.grants_any(&alice(), Write, Topic), expected, "{pattern:?} {name}");
    }
}

#[test]
fn index_agrees_with_a_walk_through_every_entry() {
    let mut random = fastrand::Rng::with_seed(9092);
    let name = |random: &mut fastrand::Rng| -> String {
        (0..random.usize(1..5)).map(|_| random.choice(['a', 'é', 'è', '*']).unwrap()).collect()
    };
    let (mut acls, mut entries) = (Acls::default(), std::collections::BTreeSet::new());
    for _ in 0..3000 {
        let (permission, user) = (random.choice([Allow, Allow, Allow, Deny]), random.choice(["alice", "alicia", "*"]));
        let (operation, pattern) = (random.choice([Read, Write, All]), random.choice([Literal, Prefixed]));
        let entry = acl(permission.unwrap(), user.unwrap(), operation.unwrap(), pattern.unwrap(), &name(&mut random));
        acls.add(&entry);
        entries.insert(entry);
        if entries.len() > 12 {
            let leaving = random.choice(&entries).unwrap().clone();
            acls.remove(&leaving);
            entries.remove(&leaving);
        }
        let asked = name(&mut random);
        let applies = |acl: &&Acl| match acl.pattern {
            Literal => acl.name == asked || acl.name == "*",
            Prefixed => asked.starts_with(&acl.name),
        };
        let applying: Vec<_> = entries.iter().filter(applies).cloned().collect();
        let says = |permission| {
            let rules = applying.iter().map(|acl| &acl.rule);
            rules
                .filter(|it| it.principal != "User:alicia" && it.operation != Write)
                .any(|it| it.permission == permission)
        };
        let expected = (!applying.is_empty()).then(|| says(Allow) && !says(Deny));
        assert_eq!(acls.verdict(&alice(), Read, Topic, &asked), expected, "{asked} in {entries:?}");

        let (kind, principal, host, operation, permission) = Default::default();
        let (pattern, name) = (PatternFilter::Applying, Some(asked));
        let filter = AclFilter { kind, pattern, name, principal, host, operation, permission };
        assert_eq!((acls.matching(&filter, &mut 0), acls.count()), (applying, entries.len()));
    }
    assert!(acls.into_entries().eq(entries));
}
