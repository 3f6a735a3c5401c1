use std::time::Duration;

use super::topics::codes;
use super::*;

const SESSION: &str = "consumer.session.timeout.ms";

fn set(resource: Resource, name: &str, value: &str) -> ResourceEdits {
    ResourceEdits { resource, edits: vec![(name.into(), Edit::Set(value.into()))], is_replacement: false }
}

fn clear(resource: Resource) -> ResourceEdits {
    ResourceEdits { resource, edits: Vec::new(), is_replacement: true }
}

fn group(id: impl ToString) -> Resource {
    Resource::Group(id.to_string())
}

impl Rig {
    fn reconfigure(&mut self, resources: impl IntoIterator<Item = ResourceEdits>) -> Verdicts<()> {
        self.ask(Reconfigure { resources: resources.into_iter().collect(), is_dry_run: false })
    }
}

#[test]
fn groups_keys_survive_a_load_and_their_removal_is_a_tombstone() {
    let mut rig = Rig::with_brokers(1);
    only(rig.reconfigure([set(group("billing"), SESSION, "50000")])).unwrap();
    let mut rig = Rig::load(rig.log);
    let sessions = ["billing", "other"].map(|id| rig.view.group_config(id).session_timeout);
    assert_eq!(sessions, [50, 45].map(Duration::from_secs));

    only(rig.reconfigure([clear(group("billing"))])).unwrap();
    assert_eq!(rig.log.last().unwrap().1, None);
    assert_eq!(Rig::load(rig.log).view.configured_groups().len(), 0);
}

#[test]
fn groups_with_keys_are_limited_in_number_and_in_the_length_of_their_ids() {
    let mut rig = Rig::with_brokers(1);
    let overrides = Overrides::from([(SESSION.into(), "50000".into())]);
    let record = |id: u32| MetadataRecord::GroupReconfigured { group: id.to_string(), overrides: overrides.clone() };
    rig.commit((1..20_000).map(record).collect());

    let asked = ["x".repeat(1001), "last".into(), "too many".into(), "1".into()];
    let refused = Some(ErrorCode::PolicyViolation);
    assert_eq!(
        codes(rig.reconfigure(asked.map(|id| set(group(id), SESSION, "55000")))),
        [refused, None, refused, None]
    );
    only(rig.reconfigure([clear(group(1))])).unwrap();
    only(rig.reconfigure([set(group("too many"), SESSION, "55000")])).unwrap();
}

#[test]
fn shared_key_must_suit_the_keys_of_every_broker() {
    let (min, max) = ("log.cleaner.min.compaction.lag.ms", "log.cleaner.max.compaction.lag.ms");
    let (all, second) = (Resource::Broker(None), Resource::Broker(Some(NodeId(2))));
    let mut rig = Rig::with_brokers(2);
    only(rig.reconfigure([set(second.clone(), min, "10")])).unwrap();
    let refusal = rig.reconfigure([set(all.clone(), max, "9")]).remove(0).unwrap_err();
    assert!(refusal.message.contains(&format!("{min}=\"10\" (set at run time)")), "{refusal}");
    only(rig.reconfigure([set(all, max, "10")])).unwrap();
    assert_eq!(only(rig.reconfigure([set(second, min, "11")])), Err(ErrorCode::InvalidRequest));
}
