use kacrab_protocol::KafkaString;
use kacrab_protocol::generated::{
    AddOffsetsToTxnRequestData, EndTxnRequestData, FindCoordinatorRequestData, InitProducerIdRequestData,
    OffsetFetchRequestData, OffsetFetchRequestTopic, TxnOffsetCommitRequestData, TxnOffsetCommitRequestPartition,
    TxnOffsetCommitRequestTopic,
};
use penstock::wire::ErrorCode;

use crate::rig::{Broker, wait_for, wait_until};

/// Of the topic, the group and the transactional producer alike.
fn name() -> KafkaString {
    "copy".to_owned().into()
}

/// Repeats a request while its coordinator is not ready.
fn settled(mut call: impl FnMut() -> i16) -> ErrorCode {
    wait_for("a final answer", || Some(ErrorCode::from(call())).filter(|code| !code.is_retriable()))
}

struct Copier {
    broker: Broker,
    producer_id: i64,
    producer_epoch: i16,
}

impl Copier {
    fn new() -> Self {
        let broker = Broker::running();
        broker.create_topic("copy", 1, &[]);
        let mut connection = broker.connect();
        for key_type in [0, 1] {
            let request = FindCoordinatorRequestData { key: name(), key_type, ..Default::default() };
            wait_until("a coordinator", || connection.call(&request).error_code == 0);
        }
        let transactional_id = Some(name());
        let init =
            InitProducerIdRequestData { transactional_id, transaction_timeout_ms: 600_000, ..Default::default() };
        let granted = wait_for("a producer id", || Some(connection.call(&init)).filter(|it| it.error_code == 0));
        Self { broker, producer_id: granted.producer_id, producer_epoch: granted.producer_epoch }
    }

    fn add_group(&self) {
        let Self { producer_id, producer_epoch, .. } = *self;
        let request = AddOffsetsToTxnRequestData {
            transactional_id: name(),
            group_id: name(),
            producer_id,
            producer_epoch,
            ..Default::default()
        };
        assert_eq!(settled(|| self.broker.connect().call(&request).error_code), ErrorCode::None);
    }

    fn stage(&self, committed_offset: i64) -> ErrorCode {
        let Self { producer_id, producer_epoch, .. } = *self;
        let partitions = vec![TxnOffsetCommitRequestPartition { committed_offset, ..Default::default() }];
        let topics = vec![TxnOffsetCommitRequestTopic { name: name(), partitions, ..Default::default() }];
        let request = TxnOffsetCommitRequestData {
            transactional_id: name(),
            group_id: name(),
            producer_id,
            producer_epoch,
            topics,
            ..Default::default()
        };
        settled(|| self.broker.connect().call(&request).topics[0].partitions[0].error_code)
    }

    /// Gives the next transaction's epoch.
    fn end(&self, committed: bool) -> i16 {
        let Self { producer_id, producer_epoch, .. } = *self;
        let request = EndTxnRequestData {
            transactional_id: name(),
            producer_id,
            producer_epoch,
            committed,
            ..Default::default()
        };
        wait_for("the end", || Some(self.broker.connect().call(&request)).filter(|it| it.error_code == 0))
            .producer_epoch
    }

    fn fetch(&self, require_stable: bool) -> Result<i64, ErrorCode> {
        let topic = OffsetFetchRequestTopic { name: name(), partition_indexes: vec![0], ..Default::default() };
        let request = OffsetFetchRequestData {
            group_id: name(),
            topics: Some(vec![topic]),
            require_stable,
            ..Default::default()
        };
        let fetched =
            wait_for("offsets", || Some(self.broker.connect().call(&request)).filter(|it| it.error_code == 0));
        let partition = &fetched.topics[0].partitions[0];
        if partition.error_code == 0 { Ok(partition.committed_offset) } else { Err(partition.error_code.into()) }
    }

    fn stable_offset(&self) -> i64 {
        wait_for("a stable offset", || self.fetch(true).ok())
    }

    fn crash(&mut self) {
        self.broker.kill();
        self.broker.start();
    }
}

#[test]
fn pending_committed_and_aborted_offsets_are_still_so_after_a_kill() {
    let mut copier = Copier::new();
    for (offset, commits, before) in [(1, true, -1), (2, false, 1)] {
        copier.add_group();
        assert_eq!(copier.stage(offset), ErrorCode::None);
        copier.crash();
        assert_eq!([copier.fetch(false), copier.fetch(true)], [Ok(before), Err(ErrorCode::UnstableOffsetCommit)]);
        copier.producer_epoch = copier.end(commits);
        assert_eq!(copier.stable_offset(), 1);
        copier.crash();
        assert_eq!(copier.fetch(true), Ok(1));
    }
}

#[test]
fn offset_outside_an_open_transaction_is_refused_and_leaves_nothing_pending() {
    let copier = Copier::new();
    assert_eq!(copier.stage(90), ErrorCode::TransactionAbortable);
    assert_eq!(copier.fetch(true), Ok(-1));

    copier.add_group();
    assert_eq!(copier.stage(1), ErrorCode::None);
    copier.end(true);
    assert_eq!(copier.stable_offset(), 1);
    assert_eq!(copier.stage(91), ErrorCode::InvalidProducerEpoch);
    assert_eq!(copier.fetch(true), Ok(1));
}
