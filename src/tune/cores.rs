//! What slows a core: its governor, its clock, and interrupts that all land on it.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::host::{entries, read};
use super::{Change, Finding, Host, Verdict};

pub(super) fn governor(host: &Host) -> Finding {
    const WHY: &str = "Any governor but performance slows an idle core, and the next request waits for it to speed up.";
    let policies = entries(host.path("sys/devices/system/cpu/cpufreq"));
    let governed = |policy: &PathBuf| Some((read(policy.join("scaling_governor"))?, policy.clone()));
    let governors: Vec<_> = policies.iter().filter_map(governed).collect();
    if governors.is_empty() {
        return Finding::new("governor", Verdict::Unknown, "this kernel does not set the cores' frequency", WHY);
    }
    let names: BTreeSet<_> = governors.iter().map(|(name, _)| name.escape_debug().to_string()).collect();
    let slow = governors.iter().filter(|(name, _)| name != "performance");
    let changes = slow.map(|(_, policy)| Change::new(policy.join("scaling_governor"), "performance")).collect();
    Finding::of_changes("governor", changes, format!("the cores run under {}", Vec::from_iter(names).join(", ")), WHY)
}

/// No change is offered: a kernel that passed over the fast clock may have found it unstable.
pub(super) fn clock(host: &Host) -> Finding {
    const WHY: &str =
        "Every request reads the clock. With hpet, acpi_pm or jiffies that is slow or coarse; prefer tsc.";
    let Some(source) = read(host.path("sys/devices/system/clocksource/clocksource0/current_clocksource")) else {
        return Finding::new("clock", Verdict::Unknown, "the clock source is hidden", WHY);
    };
    let verdict =
        if ["hpet", "acpi_pm", "jiffies"].contains(&source.as_str()) { Verdict::Advice } else { Verdict::Good };
    Finding::new("clock", verdict, format!("the clock source is {}", source.escape_debug()), WHY)
}

/// Only those of network cards. The kernel places a disk's by itself, and refuses to move them.
pub(super) fn interrupts(host: &Host) -> Finding {
    const WHY: &str = "A core that takes most of the network's interrupts has less time for its shard than the others.";
    if entries(host.path("proc")).iter().any(|process| read(process.join("comm")).is_some_and(|it| it == "irqbalance"))
    {
        return Finding::new("interrupts", Verdict::Good, "irqbalance spreads them", WHY);
    }
    // Those of a virtio card belong to the PCI device above it.
    let of_card =
        |card: PathBuf| ["device/msi_irqs", "device/../msi_irqs"].map(|list| entries(card.join(list))).concat();
    let lists = entries(host.path("sys/class/net")).into_iter().flat_map(of_card);
    let numbers: BTreeSet<u32> = lists.filter_map(|path| path.file_name()?.to_str()?.parse().ok()).collect();
    let folder = |number: u32| host.path(format!("proc/irq/{number}"));
    let place =
        |number| Some((number, read(folder(number).join("effective_affinity_list")).filter(|it| !it.is_empty())?));
    let placed: Vec<_> = numbers.into_iter().filter_map(place).collect();
    if placed.is_empty() {
        return Finding::new("interrupts", Verdict::Unknown, "no network card shows its interrupts", WHY);
    }
    // An interrupt that may go to several cores goes to the first.
    let busy: BTreeSet<_> = placed.iter().map(|(_, cores)| cores.split([',', '-']).next()).collect();
    let is_crowded = 2 * busy.len() <= placed.len().min(host.cores.len());
    let spread = placed.iter().zip(host.cores.iter().cycle()).filter(|_| is_crowded);
    let changes = spread.map(|((number, _), core)| Change::new(folder(*number).join("smp_affinity_list"), core));
    let found = format!("{} network interrupt(s) go to {} of {} core(s)", placed.len(), busy.len(), host.cores.len());
    Finding::of_changes("interrupts", changes.collect(), found, WHY)
}
