use kacrab_protocol::generated::ProduceRequestData;
use penstock::wire::ErrorCode;

use crate::rig::requests::{batch, produce, produced, values};
use crate::rig::{Broker, numbered};

fn framed(body: &[u8]) -> Vec<u8> {
    [&(body.len() as u32).to_be_bytes(), body].concat()
}

#[test]
fn malformed_frame_closes_only_its_own_connection() {
    let broker = Broker::running();
    broker.create_topic("safe", 1, &[]);
    let mut bystander = broker.connect();
    let good = bystander.frame(&produce("safe", 0, batch(&["never stored"])));
    let relabelled = |at: usize, number: i16| [&good[..at], &number.to_be_bytes(), &good[at + 2..]].concat();
    let inputs = [
        ("a negative length", (-1i32).to_be_bytes().to_vec()),
        ("a length over the limit", i32::MAX.to_be_bytes().to_vec()),
        ("an empty frame", framed(&[])),
        ("half a header", framed(&good[4..9])),
        ("a cut body", framed(&good[4..good.len() - 5])),
        ("an unknown API", relabelled(4, 9999)),
        ("an unknown version", relabelled(6, 99)),
        ("another protocol", b"GET / HTTP/1.1\r\n\r\n".to_vec()),
    ];
    for (offset, (name, input)) in (0..).zip(inputs) {
        let mut connection = broker.connect();
        connection.send_bytes(&input);
        assert!(connection.gets_closed(), "{name}");
        assert_eq!(bystander.produce("safe", 0, batch(&[name])), Ok(offset), "after {name}");
    }
}

#[test]
fn half_sent_request_holds_up_nobody() {
    let broker = Broker::running();
    broker.create_topic("safe", 1, &[]);
    let mut slow = broker.connect();
    let frame = slow.frame(&produce("safe", 0, batch(&["slow"])));
    for (offset, piece) in (0..).zip([&frame[..2], &frame[2..30]]) {
        slow.send_bytes(piece);
        assert_eq!(broker.connect().produce("safe", 0, batch(&["quick"])), Ok(offset));
    }
    slow.send_bytes(&frame[30..]);
    assert_eq!(produced(&slow.receive::<ProduceRequestData>(1)), Ok(2));
}

#[test]
fn bad_batch_gets_kafkas_error_and_stores_nothing() {
    let broker = Broker::running();
    broker.create_topic("strict", 1, &[("max.message.bytes", "1000")]);
    let good = batch(&["good"]);
    let mut flipped = good.to_vec();
    flipped[good.len() - 2] ^= 1;

    let mut connection = broker.connect();
    assert_eq!(connection.produce("strict", 0, flipped.into()), Err(ErrorCode::CorruptMessage));
    assert_eq!(connection.produce("strict", 0, good.repeat(2).into()), Err(ErrorCode::InvalidRecord));
    assert_eq!(connection.produce("strict", 0, batch(&[numbered(0, 1000)])), Err(ErrorCode::MessageTooLarge));
    assert_eq!(connection.produce("strict", 1, good.clone()), Err(ErrorCode::UnknownTopicOrPartition));
    assert_eq!(connection.produce("strict", 0, good), Ok(0));
    assert_eq!(values(&connection.fetch("strict", 0, 0)), ["good"]);
}
