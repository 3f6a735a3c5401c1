//! One `penstock serve`, with its folder and ports.

use std::fs::{self, File};
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Arc;

use rustix::process::{Pid, Signal, kill_process};
use socket2::{Domain, Socket, Type};
use tempfile::TempDir;

use super::memory_watch::MemoryWatch;
use super::{Connection, wait_for, wait_until};

/// A loopback port that stays ours across restarts. While a socket is bound to it the kernel gives it to nobody who
/// asks for a free port; since that socket never listens, a broker that sets `SO_REUSEADDR` can.
pub struct Port {
    pub address: SocketAddr,
    _reservation: Socket,
}

impl Port {
    pub fn reserve() -> Self {
        let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
        socket.set_reuse_address(true).unwrap();
        socket.bind(&SocketAddr::from((Ipv4Addr::LOCALHOST, 0)).into()).unwrap();
        Self { address: socket.local_addr().unwrap().as_socket().unwrap(), _reservation: socket }
    }
}

pub struct Broker {
    pub port: Port,
    pub controller_port: Port,
    pub http_port: Port,
    home: TempDir,
    overrides: Vec<String>,
    child: Option<Child>,
    memory_watch: Option<Arc<MemoryWatch>>,
}

impl Broker {
    /// A broker that has not been started.
    pub fn prepare() -> Self {
        // The system's temporary folder may be in memory, where O_DIRECT means nothing.
        let home = TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let [port, controller_port, http_port] = std::array::from_fn(|_| Port::reserve());
        Self { port, controller_port, http_port, home, overrides: Vec::new(), child: None, memory_watch: None }
    }

    pub fn running() -> Self {
        let mut broker = Self::prepare();
        broker.start();
        broker
    }

    /// Takes effect at the next start.
    pub fn set(&mut self, key: &str, value: impl std::fmt::Display) -> &mut Self {
        self.overrides.retain(|pair| !pair.starts_with(&format!("{key}=")));
        self.overrides.push(format!("{key}={value}"));
        self
    }

    /// Also the default of `log.dirs`, for a broker that runs in `home`.
    pub fn data_folder(&self) -> PathBuf {
        self.home.path().join("penstock-data")
    }

    /// A partition's segment files, oldest first.
    pub fn segments(&self, topic: &str, partition: i32) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.data_folder().join(format!("{topic}-{partition}"))).unwrap();
        let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
        paths.retain(|path| path.extension().is_some_and(|extension| extension == "log"));
        paths.sort();
        paths
    }

    pub fn connect(&self) -> Connection {
        Connection::open(self.port.address).unwrap()
    }

    pub fn try_connect(&self) -> Option<Connection> {
        Connection::open(self.port.address).ok()
    }

    pub fn start(&mut self) {
        self.start_with(self.command(&["serve"]));
    }

    /// Starts it, and does not wait.
    pub fn launch(&mut self) {
        self.spawn(self.command(&["serve"]));
    }

    pub fn is_started(&self) -> bool {
        self.child.is_some()
    }

    pub fn watch_memory(&mut self) {
        self.memory_watch = Some(MemoryWatch::start(self.child().id()));
    }

    /// Since [`Self::watch_memory`], and without the program's code.
    pub fn peak_memory_bytes(&self) -> usize {
        self.memory_watch.as_ref().expect("its memory is not watched").peak_bytes()
    }

    /// Of all its runs.
    pub fn log(&self) -> String {
        self.output("stderr")
    }

    #[track_caller]
    pub fn wait_for_line(&self, parts: &[&str]) {
        wait_until(&format!("a log line with {parts:?}"), || {
            self.log().lines().any(|line| parts.iter().all(|part| line.contains(part)))
        });
    }

    /// Returns once every partition serves.
    pub fn start_with(&mut self, command: Command) {
        self.spawn(command);
        wait_until("the broker to serve", || {
            assert_eq!(self.child().try_wait().unwrap(), None, "the broker stopped as it started");
            Connection::open(self.port.address).is_ok_and(|mut connection| connection.finds_all_serving())
        });
    }

    /// Starts a broker that must refuse to, and returns the one line in which it says why.
    pub fn refusal(&mut self) -> String {
        let earlier_bytes = self.log().len();
        self.launch();
        let status = self.wait_for_exit();
        assert!(status.code().is_some_and(|code| code != 0), "{status}");
        let errors = self.log().split_off(earlier_bytes);
        assert_eq!(errors.lines().count(), 1, "{errors}");
        errors
    }

    pub fn kill(&mut self) {
        assert_eq!(self.child().try_wait().unwrap(), None, "the broker had already stopped");
        self.child().kill().unwrap();
        self.wait_for_exit();
    }

    pub fn signal(&mut self, signal: Signal) {
        kill_process(Pid::from_child(self.child()), signal).unwrap();
    }

    /// Sends SIGTERM, which must end the broker with status 0.
    pub fn stop(&mut self) {
        kill_process(Pid::from_child(self.child()), Signal::TERM).unwrap();
        assert_eq!(self.wait_for_exit().code(), Some(0));
    }

    /// `penstock serve` with no settings at all, whatever variables the tests themselves were given.
    pub fn bare_command(&self) -> Command {
        self.program(&["serve"])
    }

    fn program(&self, words: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_penstock"));
        command.args(words).current_dir(self.home.path()).env_clear();
        command
    }

    /// A subcommand with this node's settings.
    pub fn command(&self, words: &[&str]) -> Command {
        let (client, controller) = (self.port.address, self.controller_port.address);
        let properties = [
            "node.id=1",
            "process.roles=broker,controller",
            &format!("listeners=PLAINTEXT://{client},CONTROLLER://{controller}"),
            "controller.listener.names=CONTROLLER",
            &format!("controller.quorum.voters=1@{controller}"),
            "log.dirs=penstock-data",
            "offsets.topic.replication.factor=1",
            "group.initial.rebalance.delay.ms=0",
            "penstock.shards=2",
            "penstock.pin.cores=false",
            &format!("penstock.http.listener={}", self.http_port.address),
        ];
        fs::write(self.home.path().join("server.properties"), properties.join("\n")).unwrap();
        let mut command = self.program(words);
        command.arg("server.properties").args(self.overrides.iter().flat_map(|pair| ["--override", pair]));
        command
    }

    pub fn spawn(&mut self, mut command: Command) {
        assert!(self.child.is_none(), "the broker is already running");
        let log = |name| File::options().create(true).append(true).open(self.home.path().join(name)).unwrap();
        self.child = Some(command.stdin(Stdio::null()).stdout(log("stdout")).stderr(log("stderr")).spawn().unwrap());
    }

    fn child(&mut self) -> &mut Child {
        self.child.as_mut().expect("the broker is not running")
    }

    fn wait_for_exit(&mut self) -> ExitStatus {
        let status = wait_for("the broker to exit", || self.child().try_wait().unwrap());
        self.child = None;
        status
    }

    fn output(&self, stream: &str) -> String {
        fs::read_to_string(self.home.path().join(stream)).unwrap_or_default()
    }
}

impl Drop for Broker {
    fn drop(&mut self) {
        if let Some(mut child) = self.child.take() {
            let _ = child.kill();
            let _ = child.wait();
        }
        let output = self.output("stdout") + &self.output("stderr");
        if std::thread::panicking() {
            eprintln!("--- the broker's output ---\n{output}");
        } else {
            // Outside release builds a panic ends one thread, which a test might otherwise miss.
            assert!(!output.contains("panicked at"), "{output}");
        }
    }
}
