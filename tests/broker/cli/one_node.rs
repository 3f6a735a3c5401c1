//! Pipes, signals and mistakes.

use std::io::Read;
use std::process::Command;

use rustix::process::{Pid, Signal, kill_process};

use super::{Cli, lines};
use crate::rig::requests::batch;
use crate::rig::{Broker, Port, wait_for, wait_until};

fn with_topic() -> (Broker, Cli) {
    let broker = Broker::running();
    let cli = Cli::at(broker.port.address);
    cli.ok("topic create t");
    (broker, cli)
}

#[test]
fn line_is_sent_while_the_input_stays_open_and_a_signal_commits_it() {
    let (_broker, cli) = with_topic();
    let (mut producer, mut consumer) = (cli.start("produce t"), cli.start("consume t --from-beginning --group g"));
    producer.write("whole\nhalf");
    assert_eq!(consumer.read(1), ["whole"]);
    assert!(producer.succeeds());
    assert_eq!(consumer.read(1), ["half"]);
    kill_process(Pid::from_child(&consumer.child), Signal::INT).unwrap();
    assert!(consumer.succeeds());
    assert_eq!(cli.json("group describe g")["partitions"][0]["committed_offset"], 2);
}

#[test]
fn follower_outlives_a_restart_and_finds_new_partitions() {
    let (mut broker, cli) = with_topic();
    let consumer = cli.start("consume t --from-beginning --print partition,value");
    cli.feed("produce t", "before\n");
    assert_eq!(consumer.read(1), ["0\tbefore"]);
    broker.kill();
    broker.start();
    cli.ok("topic alter t --partitions 2 --yes");
    cli.feed("produce t --partition 1", "after\n");
    assert_eq!(consumer.read(1), ["1\tafter"]);
}

#[test]
fn running_producer_finds_new_partitions() {
    let (_broker, cli) = with_topic();
    let (mut producer, consumer) =
        (cli.start("produce t -K :"), cli.start("consume t --from-beginning --print partition"));
    producer.write("a:\n");
    assert_eq!(consumer.read(1), ["0"]);
    cli.ok("topic alter t --partitions 5 --yes");
    wait_until("the key to move", || {
        producer.write("a:\n");
        consumer.read(1) != ["0"]
    });
}

#[test]
fn batch_of_many_records_is_read_whole_and_from_within() {
    let (broker, cli) = with_topic();
    let values: Vec<_> = (0..2 * 4096).map(|number: usize| number.to_string().into_bytes()).collect();
    broker.connect().produce("t", 0, batch(&values)).unwrap();
    broker.connect().produce("t", 0, batch(&[b"8192".to_vec()])).unwrap();
    assert!(cli.ok("consume t --until end") == lines(0..8193));
    assert!(cli.ok("consume t --offset 4100 --until 4110") == lines(4100..4110));
    assert!(cli.ok("consume t --from-beginning --group g -n 4096") == lines(0..4096));
    assert!(cli.ok("consume t --group g --until end") == lines(4096..8193));
}

#[test]
fn input_is_read_as_editors_save_it() {
    let (_broker, cli) = with_topic();
    assert_eq!(cli.feed("produce t --json", "\u{feff}a\r\n\r\n b \r\n\nc"), "{\"records\":3,\"topic\":\"t\"}\n");
    cli.feed("produce t --keep-empty", "\n");
    cli.refuses("produce t -K =", "k=d\nnone\nk=e\n", "line 2 has no key separator");
    assert!(String::from_utf8_lossy(&cli.run("produce t", b"\xff\xfea\0\n\0").stderr).contains("UTF-16"));
    assert_eq!(cli.ok("consume t --until end"), "a\n b \nc\n\nd\n");
    assert_eq!(cli.ok("consume t --timeout 50ms"), "");
}

#[test]
fn closed_pipe_ends_a_reader_quietly_and_stops_no_change() {
    let (_broker, cli) = with_topic();
    cli.feed("produce t", lines(0..10));
    for line in
        ["consume t --from-beginning --group g", "topic list", "group describe g", "topic trim t --before 4 --yes"]
    {
        let (_, closed) = std::io::pipe().unwrap();
        let mut child = cli.command(line).stdout(closed).spawn().unwrap();
        let (status, mut errors) = (wait_for("the command to end", || child.try_wait().unwrap()), String::new());
        child.stderr.take().unwrap().read_to_string(&mut errors).unwrap();
        assert_eq!((status.code(), errors.as_str()), (Some(0), ""), "{line}");
    }
    assert_eq!(cli.json("topic describe t")["partitions"][0]["start_offset"], 4);
}

#[test]
fn absent_broker_is_named_and_the_next_is_tried() {
    let ((broker, _), closed) = (with_topic(), Port::reserve());
    Cli::at(closed.address).refuses("topic list", "", &format!("cannot connect to {}", closed.address));
    Cli::at("host:port").refuses("topic list", "", "not an address");
    Cli::at(broker.http_port.address).refuses("topic list", "", &broker.http_port.address.to_string());
    assert_eq!(Cli::at(format!("{},{}", closed.address, broker.port.address)).json("topic list")[0]["name"], "t");
}

#[test]
fn bootstrap_server_that_hangs_is_passed_over() {
    let (broker, hung) = (Broker::running(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let config = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&config, "socket.connection.setup.timeout.ms=1000").unwrap();
    let cli = Cli::at(format!("{},{}", hung.local_addr().unwrap(), broker.port.address));
    let cli = cli.with_config(config.path().to_str().unwrap());
    wait_until("the second server to answer", || cli.run("cluster status --check", "").status.success());
}

#[test]
fn bash_completes_commands_and_flags() {
    let script = r#"source <("$0" completions bash); COMP_WORDS=(penstock topic create --par); COMP_CWORD=3
        _penstock penstock --par create; echo "${COMPREPLY[@]}""#;
    let output = Command::new("bash").args(["-c", script, env!("CARGO_BIN_EXE_penstock")]).output().unwrap();
    assert_eq!(output.stdout, b"--partitions\n", "{output:?}");
}
