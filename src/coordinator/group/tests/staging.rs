use std::collections::BTreeMap;

use super::rig::*;
use crate::runtime::reply::Reply;
use crate::wire::ProducerId;

/// A rig that keeps its log as transactions see it.
struct Stage {
    rig: Rig,
    log: Vec<Entry>,
}

#[derive(Clone)]
enum Entry {
    Record(Option<ProducerId>, GroupRecord),
    Marker(ProducerId, bool),
}

impl Stage {
    fn new() -> Self {
        Self { rig: Rig::new(), log: Vec::new() }
    }

    fn write(&mut self, entry: Entry) {
        self.log.push(entry.clone());
        match entry {
            Entry::Record(None, record) => self.rig.groups.replay(record),
            Entry::Record(Some(producer), record) => self.rig.groups.replay_pending(producer, record),
            Entry::Marker(producer, is_commit) => self.rig.groups.replay_marker(producer, is_commit),
        }
    }

    fn apply(&mut self, outcome: Outcome<GroupRecord>) {
        let producer = outcome.transaction.map(|(producer, _)| producer);
        outcome.records.into_iter().for_each(|record| self.write(Entry::Record(producer, record)));
        outcome.replies.into_iter().for_each(|send| send());
    }

    /// To a partition of topic `t`, in a transaction if there is a producer.
    fn commit_as(&mut self, claim: Claim, producer: Option<i64>, partition: i32, offset: i64) -> ErrorCode {
        let (Rig { groups, group_id, now, .. }, (reply, answer)) = (&mut self.rig, Reply::pair());
        let kind = producer.map_or(CommitKind::Plain, |_| CommitKind::Transactional);
        let request = CommitRequest { kind, claim, retention_ms: None, commits: vec![commit("t", partition, offset)] };
        let outcome = match producer {
            Some(producer) => groups.stage_offsets(group_id, (ProducerId(producer), 0), request, *now, reply),
            None => groups.commit_offsets(group_id, request, *now, reply),
        };
        self.apply(outcome);
        ready(answer).map_or_else(|code| code, |codes| codes[0])
    }

    fn commit(&mut self, producer: Option<i64>, partition: i32, offset: i64) {
        assert_eq!(self.commit_as(Claim::default(), producer, partition, offset), ErrorCode::None);
    }

    fn end(&mut self, producer: i64, is_commit: bool) {
        self.write(Entry::Marker(ProducerId(producer), is_commit));
    }

    fn delete(&mut self, partition: i32) {
        let partitions = vec![("t".into(), PartitionIndex(partition))];
        let outcome = self.rig.groups.delete_offsets(&self.rig.group_id, partitions, Reply::pair().0);
        self.apply(outcome);
    }

    /// The committed offset, and whether it is stable.
    fn fetch(&self, partition: i32) -> (Option<i64>, bool) {
        let wanted = WantedTopic { name: "t".into(), id: None, partitions: vec![PartitionIndex(partition)] };
        let topic = self.rig.groups.fetch_offsets(&self.rig.group_id, Some(vec![wanted])).remove(0);
        (topic.partitions[0].1.as_ref().map(|committed| committed.offset.0), topic.unstable.is_empty())
    }
}

#[test]
fn staged_offset_is_unstable_until_its_marker_and_counts_only_after_a_commit() {
    let mut stage = Stage::new();
    stage.commit(Some(7), 0, 5);
    assert_eq!([stage.fetch(0), stage.fetch(1)], [(None, false), (None, true)]);
    assert!(stage.rig.committed().is_empty());
    stage.end(8, true);
    assert_eq!(stage.fetch(0), (None, false));
    stage.end(7, true);
    stage.commit(Some(7), 0, 6);
    assert_eq!(stage.fetch(0), (Some(5), false));
    stage.end(7, false);
    assert_eq!(stage.fetch(0), (Some(5), true));
}

#[test]
fn producer_needs_the_current_generation_unless_it_names_no_member() {
    let mut stage = Stage::new();
    let unknown = Claim { generation: Some(Generation(1)), ..Claim::default() };
    assert_eq!(stage.commit_as(unknown, Some(7), 0, 1), ErrorCode::IllegalGeneration);
    let [mut client] = stage.rig.form([Client::new()]);
    let stale = client.claim();
    stage.rig.join(&mut client);
    let stranger = Claim { member_id: Some("stranger".into()), ..client.claim() };
    let codes = [stale, stranger, client.claim(), Claim::default()].map(|claim| stage.commit_as(claim, Some(7), 0, 1));
    assert_eq!(codes, [ErrorCode::IllegalGeneration, ErrorCode::UnknownMemberId, ErrorCode::None, ErrorCode::None]);
}

#[test]
fn open_transaction_keeps_its_offset_and_its_group_from_expiring() {
    let mut stage = Stage::new();
    stage.commit(None, 0, 1);
    stage.commit(None, 1, 2);
    stage.commit(Some(7), 0, 3);
    stage.rig.advance(stage.rig.config.offsets_retention * 2);
    assert_eq!(stage.rig.committed(), ["t/0=1"]);
    stage.end(7, false);
    stage.rig.advance(stage.rig.config.offsets_retention_check_interval);
    assert_eq!(stage.rig.describe(), None);
}

#[test]
fn deleting_the_group_or_the_topic_takes_staged_offsets_too() {
    for is_topic in [false, true] {
        let mut stage = Stage::new();
        stage.commit(Some(7), 0, 1);
        let outcome = match is_topic {
            true => stage.rig.groups.forget_topics(&[("t".into(), Some(TopicId(1)))].into()),
            false => stage.rig.groups.delete(&stage.rig.group_id, stage.rig.now, Reply::pair().0),
        };
        stage.apply(outcome);
        assert_eq!(stage.fetch(0), (None, true));
        stage.end(7, true);
        assert_eq!(stage.fetch(0), (None, true));
    }
}

/// What compaction leaves once every transaction has ended: each partition's last record that was not aborted.
fn compacted(log: &[Entry]) -> BTreeMap<i32, Option<i64>> {
    let (mut verdicts, mut kept) = (BTreeMap::new(), BTreeMap::new());
    for entry in log.iter().rev() {
        match entry {
            Entry::Marker(producer, is_commit) => _ = verdicts.insert(*producer, *is_commit),
            Entry::Record(producer, GroupRecord::Offset(key, value)) if producer.is_none_or(|id| verdicts[&id]) => {
                kept.entry(key.partition.0).or_insert(value.as_ref().map(|committed| committed.offset.0));
            }
            Entry::Record(..) => {}
        }
    }
    kept
}

#[test]
fn any_mix_of_commits_transactions_and_deletions_ends_as_its_compacted_log_does() {
    for seed in 0..300 {
        let (mut random, mut stage) = (fastrand::Rng::with_seed(seed), Stage::new());
        for offset in 0..random.i64(1..25) {
            let (producer, partition) = (random.i64(0..3), random.i32(0..2));
            match random.u32(..10) {
                0..5 => stage.commit(Some(producer), partition, offset),
                5..8 => stage.end(producer, random.bool()),
                8 => stage.commit(None, partition, offset),
                _ => stage.delete(partition),
            }
        }
        (0..3).for_each(|producer| stage.end(producer, random.bool()));
        let kept = compacted(&stage.log);
        for partition in 0..2 {
            assert_eq!(stage.fetch(partition), (kept.get(&partition).copied().flatten(), true), "seed {seed}");
        }
    }
}
