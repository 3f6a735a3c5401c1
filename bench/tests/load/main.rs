//! The load generator from its command line to its table, against a stand-in for a cluster.

mod sink;

use clap::Parser;
use penstock_bench::{Options, Report};
use sink::{Fault, Sink};

/// The table that a run prints, and its error.
fn bench(sink: &Sink, workloads: &[&str]) -> (String, Option<String>) {
    let address = sink.addresses[0].to_string();
    let flags = ["bench", "--bootstrap-server", &address, "--seconds=2", "--warm-up-seconds=0", "--max-gb=1"];
    let mut report = Report::default();
    let outcome = penstock_bench::run(&Options::parse_from(flags.iter().chain(workloads)), &mut report);
    (report.to_string(), outcome.err().map(|error| format!("{error:#}")))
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
    for workload in ["start", "keyed3", "failover", "idle3"] {
        let (_, error) = bench(&sink, &[workload]);
        assert!(error.as_ref().unwrap().contains("has to launch the broker itself"), "{error:?}");
    }
}
