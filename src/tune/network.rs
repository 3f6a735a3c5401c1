//! The kernel's caps on socket buffers and on the queue of new connections.

use super::host::read;
use super::{Change, Finding, Host, Verdict};

/// Enough for 10 Gbit/s over a round trip of 10 ms.
const BUFFER_BYTES: u64 = 16 << 20;

/// The least for each setting's last number, which is its cap.
pub(super) const CAPS: [(&str, u64); 5] = [
    ("net.core.rmem_max", BUFFER_BYTES),
    ("net.core.wmem_max", BUFFER_BYTES),
    ("net.ipv4.tcp_rmem", BUFFER_BYTES),
    ("net.ipv4.tcp_wmem", BUFFER_BYTES),
    ("net.core.somaxconn", 4096),
];

pub(super) fn buffers(host: &Host) -> Finding {
    const WHY: &str =
        "The buffers cap the rate of a distant connection, and somaxconn caps socket.listen.backlog.size.";
    let (mut known, mut low, mut changes) = (0, Vec::new(), Vec::new());
    for (name, least) in CAPS {
        let path = host.path("proc/sys").join(name.replace('.', "/"));
        let numbers = read(&path).and_then(|text| text.split_whitespace().map(|it| it.parse().ok()).collect());
        let mut numbers: Vec<u64> = numbers.unwrap_or_default();
        let Some(cap) = numbers.last_mut() else { continue };
        known += 1;
        if *cap < least {
            low.push(format!("{name} stops at {cap}"));
            *cap = least;
            changes.push(Change::new(path, numbers.iter().map(u64::to_string).collect::<Vec<_>>().join(" ")));
        }
    }
    if known == 0 {
        return Finding::new("network", Verdict::Unknown, "the network's settings are hidden", WHY);
    }
    let found = if low.is_empty() { "the caps are high enough".into() } else { low.join(", ") };
    Finding::of_changes("network", changes, found, WHY)
}
