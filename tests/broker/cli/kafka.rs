//! One real Kafka.

use std::fs::{self, File};
use std::process::{Child, Command};

use tempfile::TempDir;

use super::{Cli, protocol};
use crate::rig::{Port, kafka_classpath, wait_until};

struct Kafka {
    child: Child,
    port: Port,
    _controller_port: Port,
    home: TempDir,
}

impl Kafka {
    fn start() -> Self {
        let (home, port, controller_port) = (TempDir::new().unwrap(), Port::reserve(), Port::reserve());
        let (client, controller) = (port.address, controller_port.address);
        let own = format!(
            "node.id=1\nprocess.roles=broker,controller\nlisteners=PLAINTEXT://{client},CONTROLLER://{controller}\n\
             controller.listener.names=CONTROLLER\ncontroller.quorum.voters=1@{controller}\nlog.dirs=data\n\
             offsets.topic.replication.factor=1\ntransaction.state.log.replication.factor=1\n\
             transaction.state.log.min.isr=1\ngroup.initial.rebalance.delay.ms=0\nlog.cleaner.dedupe.buffer.size=2097152\n"
        );
        let shared: String = protocol::SETTINGS.map(|(key, value)| format!("{key}={value}\n")).concat();
        fs::write(home.path().join("server.properties"), own + &shared).unwrap();
        let java = |class: &str| {
            let log = || File::options().create(true).append(true).open(home.path().join("log")).unwrap();
            let mut command = Command::new("java");
            command.args(["-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp"]);
            command.args([kafka_classpath(), class]);
            command.current_dir(home.path()).stdout(log()).stderr(log());
            command
        };
        let format = ["format", "--cluster-id", "cGVuc3RvY2stY2xpLXRlcw", "--config", "server.properties"];
        let is_formatted = java("kafka.tools.StorageTool").args(format).status().unwrap().success();
        assert!(is_formatted, "{:?}", fs::read_to_string(home.path().join("log")));
        let child = java("kafka.Kafka").arg("server.properties").spawn().unwrap();
        Self { child, port, _controller_port: controller_port, home }
    }
}

impl Drop for Kafka {
    fn drop(&mut self) {
        drop(self.child.kill());
        drop(self.child.wait());
        if std::thread::panicking() {
            eprintln!("--- Kafka's output ---\n{}", fs::read_to_string(self.home.path().join("log")).unwrap());
        }
    }
}

#[test]
fn commands_work_on_kafka() {
    let kafka = Kafka::start();
    let cli = Cli::at(kafka.port.address);
    wait_until("Kafka to serve", || cli.run("cluster status --check", "").status.success());
    protocol::check_all(&cli);
}
