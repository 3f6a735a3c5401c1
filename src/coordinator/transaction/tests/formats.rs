use super::rig::Protocol::Second;
use super::rig::{ORDERS, Rig};
use crate::coordinator::StateMachine;
use crate::coordinator::transaction::Transactions;

fn decided() -> (Vec<u8>, Vec<u8>) {
    let (mut rig, producer) = Rig::open();
    rig.commit(producer, Second).unwrap();
    let (key, value) = rig.log.pop().unwrap();
    (key, value.unwrap())
}

#[test]
fn record_has_kafkas_layout() {
    let fields: [&[u8]; 17] = [
        &[0, 1],
        &1_i64.to_be_bytes(),
        &1_i16.to_be_bytes(),
        &10_000_i32.to_be_bytes(),
        &[2],
        b"\x02\x07orders",
        &[3, 0, 0, 0, 0, 0, 0, 0, 1],
        &[1, 100, 16],
        &ORDERS.0.to_be_bytes(),
        &1_000_001_i64.to_be_bytes(),
        &1_000_000_i64.to_be_bytes(),
        &[3],
        &[0, 8],
        &1_i64.to_be_bytes(),
        &[2, 2, 0, 2],
        &[100, 2],
        &0_i16.to_be_bytes(),
    ];
    assert_eq!(decided(), (b"\0\0\0\x03app".to_vec(), fields.concat()));
}

#[test]
fn record_that_is_cut_short_is_an_error_and_a_key_of_another_type_is_skipped() {
    let (key, value) = decided();
    for length in 0..value.len() {
        assert!(Transactions::decode(key.clone().into(), Some(value[..length].to_vec().into())).is_err());
    }
    assert_eq!(Transactions::decode(vec![0, 9].into(), Some(value.into())).unwrap(), None);
}
