//! What librdkafka does not send.

use kacrab_protocol::KafkaString;
use kacrab_protocol::generated::add_partitions_to_txn_request::{
    AddPartitionsToTxnTopic, AddPartitionsToTxnTransaction,
};
use kacrab_protocol::generated::{
    AddPartitionsToTxnRequestData, DescribeTransactionsRequestData, EndTxnRequestData, FindCoordinatorRequestData,
    InitProducerIdRequestData, ListTransactionsRequestData,
};
use penstock::wire::ErrorCode;

use crate::rig::{Broker, COMBINED, Cluster, Connection, Discovery, wait_for, wait_until};

fn text(text: &'static str) -> KafkaString {
    KafkaString::from_static(text)
}

fn find_coordinator(connection: &mut Connection, id: &'static str) -> i32 {
    let find = FindCoordinatorRequestData { key_type: 1, key: text(id), ..Default::default() };
    wait_for("a coordinator", || Some(connection.call(&find).node_id).filter(|node| *node >= 0))
}

fn init_request(id: &'static str) -> InitProducerIdRequestData {
    InitProducerIdRequestData {
        transactional_id: Some(text(id)),
        transaction_timeout_ms: 600_000,
        ..Default::default()
    }
}

/// A new producer's wish for partition 0 of "orders".
fn init(connection: &mut Connection, id: &'static str) -> AddPartitionsToTxnTransaction {
    find_coordinator(connection, id);
    let granted = connection.call(&init_request(id));
    assert_eq!(granted.error_code, 0);
    AddPartitionsToTxnTransaction {
        transactional_id: text(id),
        producer_id: granted.producer_id,
        producer_epoch: granted.producer_epoch,
        topics: vec![AddPartitionsToTxnTopic { name: text("orders"), partitions: vec![0], ..Default::default() }],
        ..Default::default()
    }
}

fn add(connection: &mut Connection, transactions: Vec<AddPartitionsToTxnTransaction>) -> Vec<ErrorCode> {
    let results = connection.call(&AddPartitionsToTxnRequestData { transactions, ..Default::default() });
    let topics = results.results_by_transaction.into_iter().flat_map(|result| result.topic_results);
    topics.flat_map(|topic| topic.results_by_partition).map(|result| result.partition_error_code.into()).collect()
}

#[test]
fn one_request_adds_to_and_verifies_several_transactions() {
    let broker = Broker::running();
    broker.create_topic("orders", 1, &[]);
    let connection = &mut broker.connect();
    let [first, second] = ["first", "second"].map(|id| init(connection, id));
    let verifying =
        |wish: &AddPartitionsToTxnTransaction| AddPartitionsToTxnTransaction { verify_only: true, ..wish.clone() };
    let mut stray = second.clone();
    stray.topics[0].partitions.push(1);
    assert_eq!(
        add(connection, vec![first.clone(), stray, verifying(&first), verifying(&second)]),
        [
            ErrorCode::None,
            ErrorCode::OperationNotAttempted,
            ErrorCode::UnknownTopicOrPartition,
            ErrorCode::None,
            ErrorCode::TransactionAbortable
        ]
    );
}

#[test]
fn administrator_finds_a_transaction_by_pattern_and_follows_it_to_its_end() {
    let broker = Broker::running();
    broker.create_topic("orders", 1, &[]);
    let connection = &mut broker.connect();
    let [open, ..] = ["billing-1", "billing-2", "shipping-1"].map(|id| init(connection, id));
    assert_eq!(add(connection, vec![open.clone()]), [ErrorCode::None]);
    let mut list = |pattern| {
        let request =
            ListTransactionsRequestData { transactional_id_pattern: Some(text(pattern)), ..Default::default() };
        let response = connection.call(&request);
        let states = response.transaction_states.iter();
        let mut listed: Vec<_> = states.map(|it| format!("{} {}", it.transactional_id, it.transaction_state)).collect();
        listed.sort();
        (ErrorCode::from(response.error_code), listed.join(", "))
    };
    assert_eq!(list("bill.*"), (ErrorCode::None, "billing-1 Ongoing, billing-2 Empty".into()));
    assert_eq!(list("bill("), (ErrorCode::InvalidRegularExpression, String::new()));

    let AddPartitionsToTxnTransaction { transactional_id, producer_id, producer_epoch, .. } = open;
    let describe =
        DescribeTransactionsRequestData { transactional_ids: vec![transactional_id.clone()], ..Default::default() };
    let end =
        EndTxnRequestData { transactional_id, producer_id, producer_epoch, committed: true, ..Default::default() };
    assert_eq!(connection.call(&end).producer_epoch, producer_epoch + 1);
    wait_until("the commit to complete", || {
        connection.call(&describe).transaction_states[0].transaction_state.as_str() == "CompleteCommit"
    });
}

#[test]
fn coordinator_with_too_few_replicas_in_sync_turns_producers_away_and_still_describes() {
    let mut cluster = Cluster::prepare(&[COMBINED; 3], Discovery::Voters);
    for id in 1..=3 {
        cluster
            .node(id)
            .set("transaction.state.log.min.isr", 3)
            .set("transaction.state.log.num.partitions", 1)
            .launch();
    }
    cluster.wait_for_brokers();
    find_coordinator(&mut cluster.node(1).connect(), "app");
    let leader = cluster.settled("__transaction_state")[0].leader_id;
    let (connection, follower) = (&mut cluster.node(leader).connect(), leader % 3 + 1);
    wait_until("a producer id", || connection.call(&init_request("app")).error_code == 0);

    cluster.node(follower).kill();
    cluster.settled("__transaction_state");
    assert_eq!(connection.call(&init_request("app")).error_code, ErrorCode::NotCoordinator.code());
    let describe = DescribeTransactionsRequestData { transactional_ids: vec![text("app")], ..Default::default() };
    assert_eq!(connection.call(&describe).transaction_states[0].transaction_state.as_str(), "Empty");

    cluster.node(follower).launch();
    wait_until("a producer id", || connection.call(&init_request("app")).error_code == 0);
}
