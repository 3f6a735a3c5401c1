//! Installs and launches Apache Kafka.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, setpriority_process};
use rustix::thread::sched_setaffinity;

use super::{Node, Process, Program, REPOSITORY};
use crate::host::Cores;

// The JVM flags of Kafka's own start scripts.
const SERVER_HEAP: &[&str] = &["-Xmx1G", "-Xms1G"];
const TOOL_HEAP: &[&str] = &["-Xmx256M"];
const JVM_FLAGS: &[&str] = &[
    "-server",
    "-XX:+UseG1GC",
    "-XX:MaxGCPauseMillis=20",
    "-XX:InitiatingHeapOccupancyPercent=35",
    "-XX:+ExplicitGCInvokesConcurrent",
    "-XX:MaxInlineLevel=15",
    "-Djava.awt.headless=true",
];

/// Any 16 bytes in base64 will do.
const CLUSTER_ID: &str = "cGVuc3RvY2stYmVuY2gtMQ";

/// A JVM that sees one or two cores has one thread of each.
const COMPILER_THREADS: [&str; 2] = ["C1 Compiler", "C2 Compiler"];
const COMPILER_NICENESS: i32 = -10;
const COMPILER_SEARCH_TIME: Duration = Duration::from_secs(5);
const COMPILER_SEARCH_PAUSE: Duration = Duration::from_millis(5);

pub struct Kafka {
    jars: PathBuf,
}

impl Kafka {
    pub const WARM_UP: Duration = Duration::from_secs(45);

    pub fn prepare() -> Result<Self> {
        let script = Path::new(REPOSITORY).join("scripts/install-kafka");
        let output = Command::new(&script)
            .stderr(Stdio::inherit())
            .output()
            .with_context(|| format!("cannot run {script:?}"))?;
        ensure!(output.status.success(), "cannot install Kafka; `--only penstock` needs it for java-producer alone");
        Ok(Self { jars: std::path::absolute(OsStr::from_bytes(output.stdout.trim_ascii_end()))? })
    }

    pub(super) fn java(&self, flags: &[&str], arguments: &[&str]) -> Command {
        let home = std::env::var_os("JAVA_HOME").filter(|home| !home.is_empty());
        let mut command = Command::new(home.map_or_else(|| "java".into(), |home| Path::new(&home).join("bin/java")));
        command.args(flags).args(JVM_FLAGS).arg("-cp").arg(self.jars.join("*")).args(arguments);
        command
    }
}

impl Program for Kafka {
    fn name(&self) -> &'static str {
        "Kafka"
    }

    fn warm_up(&self) -> Duration {
        Self::WARM_UP
    }

    fn format(&self, node: &Node, cores: Cores, caveats: &mut Vec<String>) -> Result<()> {
        let format =
            ["kafka.tools.StorageTool", "format", "--cluster-id", CLUSTER_ID, "--config", Node::PROPERTIES_FILE];
        let mut formatter = spawn_jvm(self.java(TOOL_HEAP, &format), node, cores, caveats)?;
        formatter
            .wait_for_success()
            .map_err(|error| formatter.explain("the formatter", error))
            .context("cannot format Kafka's folder")
    }

    fn launch(&self, node: &Node, cores: Cores, caveats: &mut Vec<String>) -> Result<Process> {
        spawn_jvm(self.java(SERVER_HEAP, &["kafka.Kafka", Node::PROPERTIES_FILE]), node, cores, caveats)
    }
}

fn spawn_jvm(command: Command, node: &Node, cores: Cores, caveats: &mut Vec<String>) -> Result<Process> {
    let mut jvm = Process::spawn(command, &node.folder, cores.of_broker(), node.descriptors)?;
    if let Err(error) = favour_compilers(&mut jvm, cores) {
        caveats.push(format!("Kafka may have been measured before it was warm: {error:#}."));
    }
    Ok(jvm)
}

/// On one busy core the JIT compiler starves, and Kafka stays at under half its speed for minutes.
fn favour_compilers(jvm: &mut Process, cores: Cores) -> Result<()> {
    let threads = wait_for_compilers(jvm)?;
    for &thread in &threads {
        sched_setaffinity(Some(thread), &cores.both()).context("cannot give its JIT compiler both cores")?;
    }
    for &thread in &threads {
        setpriority_process(Some(thread), COMPILER_NICENESS)
            .context("its JIT compiler had both cores, but a higher priority takes root or CAP_SYS_NICE")?;
    }
    Ok(())
}

fn wait_for_compilers(jvm: &mut Process) -> Result<Vec<Pid>> {
    let deadline = Instant::now() + COMPILER_SEARCH_TIME;
    loop {
        let threads = compiler_threads(jvm.pid())?;
        if threads.len() >= COMPILER_THREADS.len() {
            return Ok(threads);
        }
        ensure!(
            Instant::now() < deadline && jvm.exit_status()?.is_none(),
            "this JVM has no threads named {COMPILER_THREADS:?}"
        );
        thread::sleep(COMPILER_SEARCH_PAUSE);
    }
}

fn compiler_threads(pid: u32) -> Result<Vec<Pid>> {
    let mut threads = Vec::new();
    for task in fs::read_dir(format!("/proc/{pid}/task"))? {
        let task = task?;
        // A thread may end between the listing and this read.
        let name = fs::read_to_string(task.path().join("comm")).unwrap_or_default();
        if COMPILER_THREADS.iter().any(|prefix| name.starts_with(prefix)) {
            threads.extend(Pid::from_raw(task.file_name().to_string_lossy().parse()?));
        }
    }
    Ok(threads)
}
