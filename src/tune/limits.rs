//! What the kernel allows a broker: io_uring, locked memory and descriptors.

use super::host::read;
use super::{Change, Finding, Host, Verdict};

const AMPLE_DESCRIPTORS: usize = 65_536;

pub(super) fn io_uring(host: &Host) -> Finding {
    let finding = |verdict, found: String, explanation| Finding::new("io_uring", verdict, found, explanation);
    let switch = host.path("proc/sys/kernel/io_uring_disabled");
    let has_group = read(host.path("proc/sys/kernel/io_uring_group")).is_some_and(|group| group != "-1");
    let allowing = |finding| Finding { changes: vec![Change::new(switch.clone(), 0)], ..finding };
    match ((host.try_io_uring)(), read(&switch).as_deref()) {
        (Err(_), Some(level @ ("1" | "2"))) => allowing(finding(
            Verdict::Fault,
            format!("kernel.io_uring_disabled is {level}"),
            "A broker cannot start without io_uring. 0 allows it to every user; 1 with kernel.io_uring_group, to one group.",
        )),
        (Err(cause), _) => finding(
            Verdict::Fault,
            format!("io_uring is refused: {cause}"),
            "A broker needs Linux 5.14 or later and, in a container, a seccomp profile such as tuning/seccomp.json.",
        ),
        (Ok(()), Some("1")) if !has_group => allowing(finding(
            Verdict::Advice,
            "only privileged processes may use io_uring".into(),
            "A broker should not run as root. 0 allows io_uring to every user; kernel.io_uring_group, to one group.",
        )),
        (Ok(()), _) => finding(Verdict::Good, "it works".into(), "All of a broker's I/O goes through io_uring."),
    }
}

pub(super) fn locked_memory(host: &Host) -> Finding {
    let (verdict, found) = match (host.lock_memory)(host.shards) {
        Ok(()) => (Verdict::Good, format!("this process may lock enough for {} shard(s)", host.shards)),
        Err(shortage) => (Verdict::Fault, shortage),
    };
    Finding::new("memlock", verdict, found, "The rings are locked memory. A service has its own limit: LimitMEMLOCK.")
}

pub(super) fn descriptors(host: &Host) -> Finding {
    Finding::new(
        "descriptors",
        if host.descriptor_limit < AMPLE_DESCRIPTORS { Verdict::Advice } else { Verdict::Good },
        format!("this process may open {}", host.descriptor_limit),
        "Each connection takes one. Allow 65536 or more, with `ulimit -n` or a service's LimitNOFILE.",
    )
}
