//! Several data folders, damage, and data that an earlier version wrote.

mod damage;
mod fixture;
mod folders;

use std::fs;
use std::ops::Range;
use std::path::Path;

use crate::rig::requests::batch;
use crate::rig::{Broker, numbered, wait_for};

const VALUE_BYTES: usize = 10_000;

/// Record `n` is a batch of its own, at offset `n`.
fn write(broker: &Broker, topic: &str, partition: i32, numbers: Range<usize>) {
    let mut connection = broker.connect();
    for number in numbers {
        let send = || connection.produce(topic, partition, batch(&[numbered(number, VALUE_BYTES)])).ok();
        assert_eq!(wait_for("a leader", send), number as i64);
    }
}

/// Changes the last byte of a record's value.
fn flip(file: &Path, number: usize) {
    let (mut bytes, value) = (fs::read(file).unwrap(), numbered(number, VALUE_BYTES));
    let start =
        bytes.windows(value.len()).position(|window| window == value.as_bytes()).expect("the file has the record");
    bytes[start + value.len() - 1] ^= 1;
    fs::write(file, bytes).unwrap();
}

/// `penstock data`: whether it succeeded, and what it printed.
fn data(broker: &Broker, command: &str, flags: &[&str]) -> (bool, String) {
    let output = broker.command(&["data", command]).args(flags).output().unwrap();
    (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}
