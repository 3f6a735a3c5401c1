//! kcat and Kafka's own tools, as clients of a secured broker.

use std::io::Write;
use std::process::{Command, Stdio};

use super::password;
use crate::rig::kafka_classpath;

/// Its output, or what it complained of.
fn run(command: &mut Command, input: &str) -> Result<String, String> {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    // It may have given up before it reads.
    drop(child.stdin.take().unwrap().write_all(input.as_bytes()));
    let output = child.wait_with_output().unwrap();
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr) + &text(&output.stdout)) }
}

#[derive(Clone)]
pub struct Kcat {
    pub servers: String,
    pub settings: Vec<String>,
}

impl Kcat {
    pub fn new(servers: impl ToString, settings: Vec<String>) -> Self {
        Self { servers: servers.to_string(), settings }
    }

    pub fn with_user(mut self, mechanism: &str, user: &str) -> Self {
        let login = [("mechanism", mechanism), ("username", user), ("password", &password(user))];
        self.settings.extend(login.map(|(key, value)| format!("sasl.{key}={value}")));
        self
    }

    fn run(&self, words: &[&str], input: &str) -> Result<String, String> {
        let settings = self.settings.iter().flat_map(|setting| ["-X", setting]);
        run(Command::new("timeout").args(["60", "kcat", "-b", &self.servers]).args(settings).args(words), input)
    }

    pub fn produce(&self, topic: &str, lines: &str) -> Result<(), String> {
        self.run(&["-P", "-m", "30", "-t", topic, "-p", "0"], lines).map(drop)
    }

    pub fn consume(&self, topic: &str) -> Result<String, String> {
        self.run(&["-C", "-m", "30", "-t", topic, "-p", "0", "-e", "-q"], "")
    }

    /// A busy machine can only make this true, so check the broker's log as well.
    pub fn is_refused(&self) -> bool {
        self.run(&["-L", "-m", "2"], "").is_err()
    }

    #[track_caller]
    pub fn check_round_trip(&self, topic: &str) {
        self.produce(topic, "one\ntwo\n").unwrap();
        assert_eq!(self.consume(topic).unwrap(), "one\ntwo\n");
    }
}

/// `class` is that of one of Kafka's shell tools.
pub fn java_tool(class: &str, flags: &[&str], words: &[&str]) -> Result<String, String> {
    let mut command = Command::new("timeout");
    command
        .args(["120", "java", "-XX:TieredStopAtLevel=1", "-cp", kafka_classpath()])
        .args(flags)
        .arg(class)
        .args(words);
    run(command.env("LC_ALL", "C.UTF-8"), "")
}
