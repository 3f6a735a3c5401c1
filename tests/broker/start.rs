use std::fs;
use std::net::TcpListener;

use kacrab_protocol::generated::{DescribeConfigsRequestData, DescribeConfigsResource};

use crate::rig::requests::batch;
use crate::rig::{Broker, Connection, Port, wait_for};

#[track_caller]
fn assert_names(line: &str, thing: impl ToString) {
    assert!(line.contains(&thing.to_string()), "{line:?} does not name {:?}", thing.to_string());
}

#[test]
fn container_variables_alone_start_a_broker_whose_listeners_each_advertise_their_own_address() {
    let (mut broker, host_port) = (Broker::prepare(), Port::reserve());
    let [inner, controller, host] = [&broker.port, &broker.controller_port, &host_port].map(|port| port.address.port());
    let mut command = broker.bare_command();
    command.envs([
        ("KAFKA_NODE_ID", "7"),
        ("KAFKA_PROCESS_ROLES", "broker,controller"),
        ("KAFKA_LISTENERS", &format!("PLAINTEXT://:{inner},CONTROLLER://:{controller},HOST://:{host}")),
        ("KAFKA_ADVERTISED_LISTENERS", &format!("PLAINTEXT://127.0.0.1:{inner},HOST://localhost:{host}")),
        ("KAFKA_CONTROLLER_LISTENER_NAMES", "CONTROLLER"),
        ("KAFKA_LISTENER_SECURITY_PROTOCOL_MAP", "CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,HOST:PLAINTEXT"),
        ("KAFKA_CONTROLLER_QUORUM_VOTERS", &format!("7@localhost:{controller}")),
        ("KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR", "1"),
        ("KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR", "1"),
        ("KAFKA_TRANSACTION_STATE_LOG_MIN_ISR", "1"),
        ("KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS", "0"),
        ("KAFKA_HEAP_OPTS", "-Xmx512m -Xms512m"),
        // These three only let it share the machine with the other tests.
        ("KAFKA_PENSTOCK_HTTP_LISTENER", ""),
        ("KAFKA_PENSTOCK_PIN_CORES", "false"),
        ("KAFKA_PENSTOCK_SHARDS", "2"),
    ]);
    broker.start_with(command);

    for (port, name) in [(&broker.port, "127.0.0.1"), (&host_port, "localhost")] {
        let metadata = wait_for("the listener", || Connection::open(port.address).ok()).metadata();
        let advertised: Vec<_> = metadata.brokers.iter().map(|at| (at.node_id, at.host.as_str(), at.port)).collect();
        assert_eq!(advertised, [(7, name, port.address.port().into())]);
    }
    let writer = broker.writer(&[]);
    writer.send_keyed("hello", 0, "world");
    let written = writer.flush();
    assert_eq!(broker.read_all("hello"), written);
}

#[test]
fn file_as_a_windows_editor_saves_it_starts_the_same_broker() {
    let mut broker = Broker::running();
    let describe = |broker: &Broker| {
        let resource =
            DescribeConfigsResource { resource_type: 4, resource_name: "1".to_owned().into(), ..Default::default() };
        let request = DescribeConfigsRequestData { resources: vec![resource], ..Default::default() };
        broker.connect().call(&request).results.remove(0).configs
    };
    let clean = describe(&broker);
    assert!(clean.len() > 100);
    broker.stop();

    let (command, path) = (broker.command(&["serve"]), broker.data_folder().with_file_name("server.properties"));
    let untidy = fs::read_to_string(&path).unwrap().replace('\n', " \t\r\n\r\n  \r\n");
    fs::write(&path, format!("\u{feff}{untidy} \r\n\r\n")).unwrap();
    broker.start_with(command);
    assert_eq!(describe(&broker), clean);
}

#[test]
fn bad_value_stops_the_start() {
    let line = Broker::prepare().set("num.partitions", "plenty").refusal();
    assert_names(&line, "num.partitions");
    assert_names(&line, "plenty");
}

#[test]
fn port_in_use_stops_the_start() {
    let (mut broker, taken) = (Broker::prepare(), TcpListener::bind("127.0.0.1:0").unwrap());
    let (taken_address, controller) = (taken.local_addr().unwrap(), broker.controller_port.address);
    let line = broker.set("listeners", format!("PLAINTEXT://{taken_address},CONTROLLER://{controller}")).refusal();
    assert_names(&line, taken_address);
    assert_names(&line, "listeners");
}

#[test]
fn folder_of_a_running_broker_stops_the_start_and_that_broker_goes_on() {
    let first = Broker::running();
    first.create_topic("mine", 1, &[]);
    let line = Broker::prepare().set("log.dirs", first.data_folder().display()).refusal();
    assert_names(&line, first.data_folder().display());
    assert_eq!(first.connect().produce("mine", 0, batch(&["still here"])), Ok(0));
}

#[test]
fn kafkas_folder_stops_the_start_and_is_left_as_it_was() {
    let mut broker = Broker::prepare();
    let (folder, records) = (broker.data_folder(), batch(&["theirs"]));
    let segment = folder.join("orders-0/00000000000000000000.log");
    fs::create_dir_all(segment.parent().unwrap()).unwrap();
    fs::write(&segment, &records).unwrap();
    fs::write(folder.join("meta.properties"), "version=1\nnode.id=1\n").unwrap();

    assert_names(&broker.refusal(), "penstock-data");
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 2);
    assert_eq!(fs::read(&segment).unwrap(), records);
}

#[test]
fn partition_folder_from_elsewhere_stops_the_start_until_it_is_moved() {
    let mut broker = Broker::running();
    broker.create_topic("mine", 4, &[]);
    (0..4).for_each(|partition| assert_eq!(broker.connect().produce("mine", partition, batch(&["ours"])), Ok(0)));
    broker.stop();
    let segment = broker.data_folder().join("orders-0/00000000000000000000.log");
    fs::create_dir(segment.parent().unwrap()).unwrap();
    fs::write(&segment, "theirs").unwrap();

    assert_names(&broker.refusal(), "orders-0");
    assert_eq!(fs::read(&segment).unwrap(), b"theirs");
    fs::rename(segment.parent().unwrap(), broker.data_folder().join("orders-0.aside")).unwrap();
    broker.start();
    assert_eq!(broker.read_all("mine").len(), 4);
}

/// A shard whose thread is set aside in its first turn must still start. Many at once make that likely.
#[test]
fn crowded_cores_do_not_hang_a_start() {
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| (0..10).for_each(|_| Broker::prepare().set("penstock.shards", 6).start()));
        }
    });
}
