//! A child process that is confined to its cores and dies with us.

use std::fs::{self, File};
use std::net::TcpStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

use anyhow::{Context, Result, anyhow, bail, ensure};
use rustix::process::{Pid, Resource, Rlimit, Signal, kill_process, set_parent_process_death_signal, setrlimit};
use rustix::thread::{CpuSet, sched_setaffinity};

use crate::client::Backoff;

const OUTPUT_FILE: &str = "output.log";
const OUTPUT_LINES_SHOWN: usize = 20;

pub struct Process {
    child: Child,
    output: PathBuf,
}

impl Process {
    /// Runs `command` in `folder`, with its output in a file there.
    pub fn spawn(mut command: Command, folder: &Path, cores: CpuSet, descriptors: Option<u64>) -> Result<Self> {
        let output = folder.join(OUTPUT_FILE);
        let file = File::create(&output).with_context(|| format!("cannot create {output:?}"))?;
        command.current_dir(folder).stdin(Stdio::null()).stdout(file.try_clone()?).stderr(file);
        // Ctrl-C is for us alone: a broker that shut down by itself would be reported as the cause.
        command.process_group(0);
        confine(&mut command, cores, descriptors);
        let child = command.spawn().with_context(|| format!("cannot run {:?}", command.get_program()))?;
        Ok(Self { child, output })
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&mut self, signal: Signal) -> Result<()> {
        // Once it has been waited for, its id may be another process's.
        if let Some(status) = self.exit_status()? {
            bail!("the broker ended with {status}");
        }
        kill_process(Pid::from_child(&self.child), signal).context("cannot signal the broker")
    }

    pub fn wait_for_exit(&mut self) -> Result<ExitStatus> {
        Ok(self.child.wait()?)
    }

    pub fn exit_status(&mut self) -> Result<Option<ExitStatus>> {
        Ok(self.child.try_wait()?)
    }

    pub fn wait_for_success(&mut self) -> Result<()> {
        let status = self.wait_for_exit()?;
        ensure!(status.success(), "it ended with {status}");
        Ok(())
    }

    pub fn wait_until_listening(&mut self, address: &str) -> Result<()> {
        let backoff = Backoff::new();
        while let Err(error) = TcpStream::connect(address) {
            if let Some(status) = self.exit_status()? {
                bail!("the broker ended with {status}");
            }
            backoff.pause(anyhow!("the broker does not listen on {address}: {error}"))?;
        }
        Ok(())
    }

    pub fn output(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.output).unwrap_or_default()).into_owned()
    }

    /// Adds the end of the process's output to an error, since the file is about to be removed.
    pub fn explain(&self, name: &str, error: anyhow::Error) -> anyhow::Error {
        let output = self.output();
        let lines: Vec<_> = output.lines().collect();
        match &lines[lines.len().saturating_sub(OUTPUT_LINES_SHOWN)..] {
            [] => error,
            last => anyhow!("{error:#}\nThe last output of {name}:\n  {}", last.join("\n  ")),
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if let Err(error) = self.child.kill().and_then(|()| self.child.wait()) {
            eprintln!("warning: cannot stop process {}: {error}", self.pid());
        }
    }
}

/// Sets the affinity before the program begins, as both brokers size themselves by the cores they find.
#[allow(unsafe_code, reason = "the only way to act between fork and exec")]
fn confine(command: &mut Command, cores: CpuSet, descriptors: Option<u64>) {
    let in_child = move || {
        sched_setaffinity(None, &cores)?;
        if descriptors.is_some() {
            setrlimit(Resource::Nofile, Rlimit { current: descriptors, maximum: descriptors })?;
        }
        Ok(set_parent_process_death_signal(Some(Signal::KILL))?)
    };
    // SAFETY: the closure makes only system calls, and neither allocates nor takes a lock.
    unsafe { command.pre_exec(in_child) };
}
