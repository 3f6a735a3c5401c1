//! The commands, as their users run them. `security/command_line.rs` has them log in.

mod kafka;
mod one_node;
mod pages;
mod protocol;
mod three_nodes;

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Output, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::thread;

use serde_json::Value;

use crate::rig::{PATIENCE, wait_for};

#[derive(Clone)]
pub struct Cli {
    pub servers: String,
    config: Option<String>,
}

impl Cli {
    pub fn at(servers: impl ToString) -> Self {
        Self { servers: servers.to_string(), config: None }
    }

    pub fn with_config(&self, path: &str) -> Self {
        Self { config: Some(path.into()), ..self.clone() }
    }

    /// The line is split at spaces. A `~` stands for one within a word.
    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_penstock"));
        command.env_clear().args(line.split(' ').map(|word| word.replace('~', " ")));
        command.args(["--bootstrap-server", &self.servers]);
        command.args(self.config.iter().flat_map(|path| ["--command-config", path]));
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn run(&self, line: &str, input: impl AsRef<[u8]>) -> Output {
        let mut child = self.command(line).spawn().unwrap();
        let (mut stdin, input) = (child.stdin.take().unwrap(), input.as_ref().to_vec());
        let (id, (sender, ended)) = (rustix::process::Pid::from_child(&child), mpsc::channel());
        // It may give up before it reads.
        thread::spawn(move || drop(stdin.write_all(&input)));
        thread::spawn(move || sender.send(child.wait_with_output().unwrap()));
        ended.recv_timeout(PATIENCE).unwrap_or_else(|_| {
            rustix::process::kill_process(id, rustix::process::Signal::KILL).unwrap();
            panic!("`{line}` did not end: {:?}", ended.recv())
        })
    }

    #[track_caller]
    pub fn feed(&self, line: &str, input: impl AsRef<[u8]>) -> String {
        let output = self.run(line, input);
        assert!(output.status.success(), "`{line}` failed: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    #[track_caller]
    pub fn ok(&self, line: &str) -> String {
        self.feed(line, "")
    }

    #[track_caller]
    pub fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.ok(&format!("{line} --json"))).unwrap()
    }

    /// It must fail, and say `cause`.
    #[track_caller]
    pub fn refuses(&self, line: &str, input: &str, cause: &str) {
        let output = self.run(line, input);
        let errors = String::from_utf8_lossy(&output.stderr);
        assert!(matches!(output.status.code(), Some(1 | 2)) && errors.contains(cause), "`{line}`: {output:?}");
    }

    pub fn start(&self, line: &str) -> Running {
        let mut child = self.command(line).stderr(Stdio::inherit()).spawn().unwrap();
        let (stdout, (sender, lines)) = (BufReader::new(child.stdout.take().unwrap()), mpsc::channel());
        thread::spawn(move || stdout.lines().map_while(Result::ok).try_for_each(|line| sender.send(line)));
        Running { child, lines }
    }
}

pub struct Running {
    child: Child,
    lines: Receiver<String>,
}

impl Running {
    fn write(&mut self, text: &str) {
        self.child.stdin.as_mut().unwrap().write_all(text.as_bytes()).unwrap();
    }

    fn read(&self, count: usize) -> Vec<String> {
        (0..count).map(|_| self.lines.recv_timeout(PATIENCE).expect("another line")).collect()
    }

    /// Closes its input.
    fn succeeds(&mut self) -> bool {
        drop(self.child.stdin.take());
        wait_for("the command to end", || self.child.try_wait().unwrap()).success()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        drop(self.child.kill());
        drop(self.child.wait());
    }
}

/// One key of each object in an array.
pub fn column(array: &Value, key: &str) -> Value {
    array.as_array().unwrap().iter().map(|item| item[key].clone()).collect()
}

fn lines(numbers: std::ops::Range<usize>) -> String {
    numbers.map(|number| format!("{number}\n")).collect()
}
