//! The load generator from its command line to its table, against a stand-in for a cluster.

mod sink;

use std::path::Path;

use clap::Parser;
use penstock_bench::{Options, Report};
use sink::{Fault, Sink};

/// The table that a run prints, and its error.
fn bench(sink: &Sink, arguments: &[&str]) -> (String, Option<String>) {
    bench_into(tempfile::tempdir().unwrap().path(), sink, arguments)
}

fn bench_into(out: &Path, sink: &Sink, arguments: &[&str]) -> (String, Option<String>) {
    let (address, out) = (sink.addresses[0].to_string(), out.to_str().unwrap());
    let flags =
        ["bench", "--bootstrap-server", &address, "--seconds=2", "--warm-up-seconds=0", "--max-gb=1", "--out", out];
    let mut report = Report::default();
    let outcome = penstock_bench::run(&Options::parse_from(flags.iter().chain(arguments)), &mut report);
    (report.to_string(), outcome.err().map(|error| format!("{error:#}")))
}

#[test]
fn latency_is_saved_as_json_and_plots() {
    let out = tempfile::tempdir().unwrap();
    assert_eq!(bench_into(out.path(), &Sink::start(2, None), &["latency"]).1, None);
    let read = |name| std::fs::read_to_string(out.path().join(name)).unwrap();
    let json: serde_json::Value = serde_json::from_str(&read("results.json")).unwrap();
    assert_eq!(json["rows"][0]["figure"], "p50, ms");
    assert!(json["rows"][0]["results"][0]["median"].as_f64().unwrap() > 0.0);
    assert!(read("latency.svg").contains("p99, ms") && read("latency-percentiles.svg").contains("99.90"));
}

#[test]
fn load_reaches_every_leader_and_deletes_its_topic() {
    let sink = Sink::start(2, None);
    let (table, error) = bench(&sink, &["keyed"]);
    assert_eq!(error, None);
    assert!(table.contains("records/s") && table.contains("load generator CPU"), "{table}");
    assert!(!sink.has_topic());
}

#[test]
fn lost_batch_fails_the_run_and_yields_no_figure() {
    let sink = Sink::start(1, Some(Fault::Lose));
    let (table, error) = bench(&sink, &["bulk"]);
    assert!(error.as_ref().unwrap().ends_with("offset 128 came where 0 was due"), "{error:?}");
    assert_eq!(table, "");
    assert!(!sink.has_topic());
}

#[test]
fn refused_write_fails_the_run_with_the_brokers_error() {
    let (_, error) = bench(&Sink::start(1, Some(Fault::Refuse)), &["keyed"]);
    assert!(error.as_ref().unwrap().ends_with("the broker answered KafkaStorageError"), "{error:?}");
}

#[test]
fn workloads_that_launch_nodes_are_refused_on_a_running_broker() {
    let sink = Sink::start(1, None);
    for workload in ["start", "replay", "latency3", "keyed3", "failover", "idle3"] {
        let (_, error) = bench(&sink, &[workload]);
        assert!(error.as_ref().unwrap().contains("has to launch the broker itself"), "{error:?}");
    }
}
