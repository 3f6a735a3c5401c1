//! The file system of each data folder, and the I/O scheduler of each disk under it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::host::{entries, read};
use super::{Change, Finding, Host, Verdict};

/// Of devices on devices, such as encryption on a logical volume on RAID.
const DEEPEST_STACK: usize = 8;

struct Mount<'a> {
    point: PathBuf,
    /// `major:minor`.
    device: &'a str,
    kind: &'a str,
    options: &'a str,
}

pub(super) fn examine(host: &Host) -> Vec<Finding> {
    let table = read(host.path("proc/self/mountinfo")).unwrap_or_default();
    let mounts: Vec<_> = table.lines().filter_map(Mount::parse).collect();
    let (mut findings, mut disks) = (Vec::new(), BTreeSet::new());
    for folder in &host.data_folders {
        // Of two on one point, the later hides the earlier.
        let above = mounts.iter().filter(|mount| folder.starts_with(&mount.point));
        let mount = above.max_by_key(|mount| mount.point.as_os_str().len());
        findings.push(file_system(folder, mount));
        disks.extend(mount.into_iter().flat_map(|it| disks_under(&host.path("sys/dev/block").join(it.device), 0)));
    }
    if disks.is_empty() {
        findings.push(Finding::new("scheduler", Verdict::Unknown, "no disk shows under the data folders", SCHEDULING));
    }
    findings.extend(disks.iter().map(|disk| scheduler(disk)));
    findings
}

impl<'a> Mount<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let (of_mount, of_file_system) = line.split_once(" - ")?;
        let (mut fields, mut more) = (of_mount.split(' '), of_file_system.split(' '));
        let (device, point) = (fields.nth(2)?, fields.nth(1)?);
        let escapes = [(r"\040", " "), (r"\011", "\t"), (r"\012", "\n"), (r"\134", "\\")];
        let point = escapes.iter().fold(point.to_owned(), |point, (escape, plain)| point.replace(escape, plain));
        Some(Self { point: point.into(), device, kind: more.next()?, options: more.nth(1)? })
    }
}

fn file_system(folder: &Path, mount: Option<&Mount<'_>>) -> Finding {
    const BEST: &str = "XFS and ext4 take direct writes in place, and pass flushes on to the disk.";
    let Some(Mount { kind, options, .. }) = mount else {
        return Finding::new("file system", Verdict::Unknown, format!("{folder:?} is on no known mount"), BEST);
    };
    let skips_flushes =
        options.split(',').any(|option| ["nobarrier", "barrier=0", "volatile", "fsync=volatile"].contains(&option));
    let (verdict, explanation) = match *kind {
        "tmpfs" | "ramfs" => (Verdict::Fault, "It is in memory, so a boot loses every record. Set log.dirs to a disk."),
        _ if skips_flushes => (
            Verdict::Fault,
            "It is mounted without flushes, so a power cut loses acknowledged records. Mount it with them.",
        ),
        "xfs" | "ext4" => (Verdict::Good, BEST),
        "overlay" => {
            (Verdict::Advice, "It is a container's own layer, and goes with the container. Mount a volume there.")
        }
        "btrfs" | "zfs" => {
            (Verdict::Advice, "It copies on write, so each flush also writes metadata. Prefer XFS or ext4.")
        }
        _ => (Verdict::Advice, "Penstock is not tested on it. Prefer XFS or ext4 on a local disk."),
    };
    Finding::new("file system", verdict, format!("{folder:?} is on {}", kind.escape_debug()), explanation)
}

fn disks_under(device: &Path, depth: usize) -> Vec<PathBuf> {
    let (Ok(device), ..DEEPEST_STACK) = (device.canonicalize(), depth) else { return Vec::new() };
    if device.join("partition").exists() {
        return disks_under(&device.join(".."), depth + 1);
    }
    let lower = entries(device.join("slaves"));
    if lower.is_empty() { vec![device] } else { lower.iter().flat_map(|it| disks_under(it, depth + 1)).collect() }
}

const SCHEDULING: &str = "A solid-state disk needs no I/O scheduler, and one only adds to the time of each flush.";

fn scheduler(disk: &Path) -> Finding {
    let (name, path) = (disk.file_name().unwrap_or_default(), disk.join("queue/scheduler"));
    let Some(choices) = read(&path) else {
        return Finding::new("scheduler", Verdict::Unknown, format!("{name:?} shows no scheduler"), SCHEDULING);
    };
    let current = choices.split(['[', ']']).nth(1).unwrap_or(&choices);
    let found = format!("{name:?} has the scheduler {}", current.escape_debug());
    if current != "none" && read(disk.join("queue/rotational")).is_some_and(|flag| flag == "1") {
        let why = "It says that it spins, and then a scheduler saves seeks. If it is a virtual or solid-state disk, try none.";
        return Finding::new("scheduler", Verdict::Good, found, why);
    }
    let changes = (current != "none").then(|| Change::new(path, "none"));
    Finding::of_changes("scheduler", changes.into_iter().collect(), found, SCHEDULING)
}
