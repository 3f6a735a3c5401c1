use kacrab_protocol::generated::{FetchRequestData, InitProducerIdRequestData, ProduceRequestData};
use penstock::wire::{Codec, ErrorCode, ProducerId, ProducerStamp};
use rdkafka::consumer::Consumer;
use rdkafka::message::{Header, Headers, OwnedHeaders};
use rdkafka::producer::BaseRecord;
use rdkafka::{Message, Timestamp};

use crate::rig::requests::{batch, fetch, fetched, produce, produced, stamped_batch, values};
use crate::rig::{Broker, PATIENCE, numbered, wait_for};

const CODECS: [(&str, Codec); 4] =
    [("gzip", Codec::Gzip), ("snappy", Codec::Snappy), ("lz4", Codec::Lz4), ("zstd", Codec::Zstd)];

/// Writes records that compress well, reads them back, and returns the codec number of the first stored batch.
fn round_trip(broker: &Broker, topic: &str, codec: &str) -> u8 {
    let writer = broker.writer(&[("compression.codec", codec)]);
    (0..100).for_each(|number| writer.send_keyed(topic, number, &numbered(number, 2000)));
    let written = writer.flush();
    assert_eq!(written.len(), 100);
    assert_eq!(broker.read_all(topic), written);
    let low_attributes_at = 22;
    broker.connect().fetch(topic, 0, 0).records.unwrap()[low_attributes_at] & 7
}

#[test]
fn keyed_records_are_read_where_they_were_acknowledged() {
    let broker = Broker::running();
    broker.create_topic("orders", 8, &[]);
    let writer = broker.writer(&[("batch.num.messages", "50")]);
    (0..5000).for_each(|number| writer.send_keyed("orders", number % 100, &numbered(number, 100)));
    let written = writer.flush();
    assert_eq!(written.len(), 5000);
    assert_eq!(broker.read_all("orders"), written);
}

#[test]
fn every_codec_is_stored_as_sent() {
    let broker = Broker::running();
    for (name, codec) in CODECS {
        broker.create_topic(name, 1, &[]);
        assert_eq!(round_trip(&broker, name, name), codec as u8, "{name}");
    }
}

#[test]
fn topic_codec_replaces_the_producers() {
    let broker = Broker::running();
    for (name, codec) in CODECS.into_iter().chain([("uncompressed", Codec::None)]) {
        broker.create_topic(name, 1, &[("compression.type", name)]);
        let sent = if codec == Codec::Lz4 { "none" } else { "lz4" };
        assert_eq!(round_trip(&broker, name, sent), codec as u8, "{name}");
    }
}

#[test]
fn headers_timestamp_and_null_value_come_back_as_sent() {
    let broker = Broker::running();
    broker.create_topic("notes", 1, &[]);
    let header = Header { key: "trace", value: Some(&b"\0\xff"[..]) };
    let record = BaseRecord::to("notes").key("").timestamp(1234).headers(OwnedHeaders::new().insert(header.clone()));
    let writer = broker.writer(&[]);
    writer.send(record);
    assert_eq!(writer.flush().len(), 1);

    let consumer = broker.consumer("readers", &[]);
    consumer.subscribe(&["notes"]).unwrap();
    let message = wait_for("the record", || consumer.poll(PATIENCE)).unwrap();
    assert_eq!((message.key(), message.payload()), (Some(&b""[..]), None));
    assert_eq!(message.timestamp(), Timestamp::CreateTime(1234));
    assert_eq!(message.headers().unwrap().iter().collect::<Vec<_>>(), [header]);
}

#[test]
fn pipelined_requests_are_applied_and_answered_in_order() {
    let broker = Broker::running();
    broker.create_topic("pipe", 4, &[]);
    let mut connection = broker.connect();
    let value = |number: usize| numbered(number, 10 + number % 3 * 10_000);
    let sent: Vec<_> =
        (0..100).map(|number| connection.send(&produce("pipe", number as i32 % 4, batch(&[value(number)])))).collect();
    let behind = connection.send(&fetch("pipe", &[(3, 0)]));

    for (number, correlation_id) in (0..).zip(sent) {
        assert_eq!(produced(&connection.receive::<ProduceRequestData>(correlation_id)), Ok(number / 4));
    }
    let expected = (3..100).step_by(4).map(value).collect();
    assert_eq!(fetched(&connection.receive::<FetchRequestData>(behind)), [(3, expected)]);
}

#[test]
fn acks_zero_is_stored_and_never_answered() {
    let broker = Broker::running();
    broker.create_topic("quiet", 1, &[]);
    let mut connection = broker.connect();
    connection.send(&ProduceRequestData { acks: 0, ..produce("quiet", 0, batch(&["unanswered"])) });
    assert_eq!(connection.produce("quiet", 0, batch(&["answered"])), Ok(1));
    assert_eq!(values(&connection.fetch("quiet", 0, 0)), ["unanswered", "answered"]);
}

fn new_producer(broker: &Broker) -> ProducerStamp {
    let (request, mut connection) = (InitProducerIdRequestData::default(), broker.connect());
    let granted = wait_for("a producer id", || Some(connection.call(&request)).filter(|answer| answer.error_code == 0));
    ProducerStamp { id: ProducerId(granted.producer_id), epoch: granted.producer_epoch, first_sequence: 0 }
}

/// Kafka may remember only the last batch after a restart; a producer can have several in flight.
#[test]
fn retried_batch_returns_its_first_offset_across_restarts() {
    let mut broker = Broker::running();
    broker.create_topic("once", 1, &[]);
    let producer = new_producer(&broker);
    let offer = |broker: &Broker, first_sequence, values: &[&str]| {
        broker.connect().produce("once", 0, stamped_batch(ProducerStamp { first_sequence, ..producer }, values))
    };
    let retry_both = |broker: &Broker| {
        assert_eq!(offer(broker, 0, &["a", "b"]), Ok(0));
        assert_eq!(offer(broker, 2, &["c"]), Ok(2));
        assert_eq!(offer(broker, 9, &["early"]), Err(ErrorCode::OutOfOrderSequenceNumber));
    };
    retry_both(&broker);
    retry_both(&broker);
    for end in [Broker::kill, Broker::stop] {
        end(&mut broker);
        broker.start();
        retry_both(&broker);
        assert_ne!(new_producer(&broker).id, producer.id);
    }
    assert_eq!(offer(&broker, 3, &["d"]), Ok(3));
    assert_eq!(values(&broker.connect().fetch("once", 0, 0)), ["a", "b", "c", "d"]);
}
