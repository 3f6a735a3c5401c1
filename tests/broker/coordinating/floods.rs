//! Clients that leave more groups and transactional ids behind than a shard has memory for.

use kacrab_protocol::generated::{FindCoordinatorRequestData, InitProducerIdRequestData};
use penstock::wire::ErrorCode;

use crate::memory::{assert_bounded, small_broker};
use crate::offsets::{commit_request, find_coordinator};
use crate::rig::{Connection, numbered, wait_for, wait_until};

/// The first answer that does not ask for another try.
fn settled(mut ask: impl FnMut() -> i16) -> ErrorCode {
    wait_for("the coordinator", || Some(ErrorCode::from(ask())).filter(|code| !code.is_retriable()))
}

#[test]
fn shard_that_is_full_of_offsets_refuses_more_after_a_restart_too_and_serves_the_old() {
    let mut broker = small_broker();
    broker.create_topic("read", 20, &[]);
    wait_for("the offsets topic", || find_coordinator(&broker, "0"));
    let commit = |connection: &mut Connection, group: usize| {
        let mut request = commit_request(&group.to_string(), "read", 20);
        request.topics[0].partitions.iter_mut().for_each(|it| it.committed_metadata = Some(numbered(0, 4000).into()));
        settled(|| connection.call(&request).topics[0].partitions[0].error_code)
    };
    let mut connection = broker.connect();
    let count = (0..1000).take_while(|group| commit(&mut connection, *group) == ErrorCode::None).count();
    // Three quarters of 8 MiB, at about 88 KB a group.
    assert!((65..75).contains(&count), "{count} groups");
    broker.wait_for_line(&["no room for", "penstock.memory"]);
    assert_bounded(&broker, 0);

    broker.kill();
    broker.start();
    let mut connection = broker.connect();
    assert!((0..count).all(|group| commit(&mut connection, group) == ErrorCode::None));
    assert_eq!(commit(&mut connection, count), ErrorCode::InvalidCommitOffsetSize);
}

#[test]
fn shard_that_is_full_of_transactional_ids_refuses_more_and_serves_the_old() {
    let broker = small_broker();
    let mut connection = broker.connect();
    let find = FindCoordinatorRequestData { key: "any".to_owned().into(), key_type: 1, ..Default::default() };
    wait_until("the transactions' topic", || connection.call(&find).error_code == 0);
    let mut init = |number: usize| {
        let transactional_id = Some(numbered(number, 30_000).into());
        let request =
            InitProducerIdRequestData { transactional_id, transaction_timeout_ms: 1000, ..Default::default() };
        settled(|| connection.call(&request).error_code)
    };
    let count = (0..1000).take_while(|number| init(*number) == ErrorCode::None).count();
    assert_eq!(count, (6 << 20) / 30_512);
    assert_eq!([init(count), init(0)], [ErrorCode::PolicyViolation, ErrorCode::None]);
    assert_bounded(&broker, 0);
}
