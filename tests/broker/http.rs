use std::io::{Read, Write};
use std::net::TcpStream;

use crate::rig::requests::batch;
use crate::rig::{Broker, PATIENCE, wait_for, wait_until};

/// The status and the body.
pub fn get(broker: &Broker, path: &str) -> (u16, String) {
    let mut stream = wait_for("the HTTP listener", || TcpStream::connect(broker.http_port.address).ok());
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).unwrap();
    let mut response = String::new();
    stream.read_to_string(&mut response).unwrap();
    let (head, body) = response.split_once("\r\n\r\n").unwrap();
    (head.split(' ').nth(1).unwrap().parse().unwrap(), body.to_owned())
}

/// The sum over all shards.
pub fn metric(broker: &Broker, name: &str) -> u64 {
    metric_with(broker, name, "") as u64
}

/// The sum over the series whose labels contain this text.
pub fn metric_with(broker: &Broker, name: &str, label: &str) -> f64 {
    let (_, body) = get(broker, "/metrics");
    let series = body.lines().filter_map(|line| line.strip_prefix(name)).filter(|rest| rest.starts_with(['{', ' ']));
    series
        .filter(|rest| rest.contains(label))
        .map(|rest| rest.rsplit(' ').next().unwrap().parse::<f64>().unwrap())
        .sum()
}

#[test]
fn serving_broker_is_healthy_and_other_paths_are_not_found() {
    let broker = Broker::running();
    wait_until("good health", || get(&broker, "/health").0 == 200);
    assert_eq!(get(&broker, "/nothing").0, 404);
}

#[test]
fn metrics_show_the_bytes_that_were_produced() {
    let broker = Broker::running();
    broker.create_topic("counted", 1, &[]);
    let byte_totals = || {
        let (status, body) = get(&broker, "/metrics");
        assert_eq!(status, 200);
        let series = body.lines().filter(|line| line.starts_with("penstock_") && line.contains("bytes_total"));
        series.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum::<f64>()
    };
    let before = byte_totals();
    broker.connect().produce("counted", 0, batch(&[vec![0; 100_000]])).unwrap();
    wait_until("a penstock_*_bytes_total series to rise", || byte_totals() >= before + 100_000.0);
}

#[test]
fn silent_connections_give_way_to_a_probe() {
    let broker = Broker::running();
    wait_until("good health", || get(&broker, "/health").0 == 200);
    let mut silent: Vec<_> = (0..40).map(|_| TcpStream::connect(broker.http_port.address).unwrap()).collect();
    assert_eq!(get(&broker, "/health").0, 200);
    assert_eq!(silent[0].read(&mut [0]).unwrap(), 0);
    // Had the probe waited for the silent ones to time out, this one would be closed too.
    silent[20].write_all(b"GET /health HTTP/1.0\r\n\r\n").unwrap();
    assert_eq!(silent[20].read(&mut [0]).unwrap(), 1);
}
