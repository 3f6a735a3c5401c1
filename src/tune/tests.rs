use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use tempfile::TempDir;

use super::*;

const MOUNTS: &str = "22 1 8:1 / / rw - ext4 /dev/sda1 rw\n\
                      40 22 253:0 / /srv/my\\040data rw shared:1 - xfs /dev/mapper/data rw,attr2\n\
                      41 22 0:30 / /srv/my rw - tmpfs tmpfs rw\n\
                      42 22 8:2 / /fast rw - ext4 /dev/sda2 rw,nobarrier\n";

/// A host on which all that a script can mend is amiss. Its root's name would break a script that lacked quotes.
fn untuned() -> (TempDir, Host) {
    let home = TempDir::new().unwrap();
    let host = Host {
        root: home.path().join("it's a $(root) `x`"),
        data_folders: vec!["/srv/my data/penstock".into()],
        cores: vec![0, 1, 4, 5],
        shards: 4,
        descriptor_limit: 1 << 20,
        lock_memory: |_| Ok(()),
        try_io_uring: || Ok(()),
    };
    let files = [
        ("proc/self/mountinfo", MOUNTS),
        ("proc/sys/kernel/io_uring_disabled", "1"),
        ("proc/sys/net/core/rmem_max", "212992"),
        ("proc/sys/net/core/wmem_max", "67108864"),
        ("proc/sys/net/ipv4/tcp_rmem", "4096\t131072\t6291456"),
        ("proc/irq/30/effective_affinity_list", "0"),
        ("proc/irq/30/smp_affinity_list", "0-5"),
        ("proc/irq/31/effective_affinity_list", "0-5"),
        ("proc/irq/31/smp_affinity_list", "0-5"),
        ("sys/class/net/eth0/device/msi_irqs/30", "msix"),
        ("sys/class/net/eth0/device/msi_irqs/31", "msix"),
        ("sys/devices/system/cpu/cpufreq/policy0/scaling_governor", "powersave"),
        ("sys/devices/system/cpu/cpufreq/policy1/scaling_governor", "performance"),
        ("sys/devices/system/clocksource/clocksource0/current_clocksource", "tsc"),
        ("sys/devices/nvme0n1/queue/scheduler", "none [mq-deadline] kyber"),
        ("sys/devices/nvme0n1/queue/rotational", "0"),
        ("sys/devices/nvme0n1/nvme0n1p2/partition", "2"),
        ("sys/devices/sdb/queue/scheduler", "none [bfq]"),
        ("sys/devices/sdb/queue/rotational", "1"),
    ];
    files.into_iter().for_each(|(path, text)| put(&host, path, text));
    let links = [
        ("sys/dev/block/253:0", "../../devices/dm-0"),
        ("sys/devices/dm-0/slaves/nvme0n1p2", "../../nvme0n1/nvme0n1p2"),
        ("sys/devices/dm-0/slaves/sdb", "../../sdb"),
    ];
    for (link, target) in links {
        fs::create_dir_all(host.path(link).parent().unwrap()).unwrap();
        symlink(target, host.path(link)).unwrap();
    }
    (home, host)
}

fn put(host: &Host, path: &str, text: &str) {
    fs::create_dir_all(host.path(path).parent().unwrap()).unwrap();
    fs::write(host.path(path), format!("{text}\n")).unwrap();
}

fn changes(host: &Host) -> Vec<Change> {
    examine(host).into_iter().flat_map(|finding| finding.changes).collect()
}

fn verdict(host: &Host, check: &str) -> Verdict {
    examine(host).iter().find(|finding| finding.check == check).unwrap().verdict
}

const MENDED: [(&str, &str); 7] = [
    ("proc/sys/kernel/io_uring_disabled", "0"),
    ("sys/devices/system/cpu/cpufreq/policy0/scaling_governor", "performance"),
    ("proc/irq/30/smp_affinity_list", "0"),
    ("proc/irq/31/smp_affinity_list", "1"),
    ("proc/sys/net/core/rmem_max", "16777216"),
    ("proc/sys/net/ipv4/tcp_rmem", "4096 131072 16777216"),
    ("sys/devices/nvme0n1/queue/scheduler", "none"),
];

#[test]
fn script_and_apply_make_the_same_changes_and_lower_nothing() {
    let by_script = |host: &Host| {
        let script = script(&examine(host)).unwrap();
        assert!(Command::new("sh").args(["-c", &script]).status().unwrap().success(), "{script}");
    };
    let by_apply = |host: &Host| changes(host).iter().for_each(|change| change.apply().unwrap());
    for mend in [by_script as fn(&Host), by_apply] {
        let (_home, host) = untuned();
        assert_eq!(changes(&host).len(), MENDED.len());
        mend(&host);
        for (path, value) in MENDED {
            assert_eq!(fs::read_to_string(host.path(path)).unwrap(), format!("{value}\n"), "{path}");
        }
        put(&host, "proc/irq/31/effective_affinity_list", "1");
        assert!(examine(&host).iter().all(|finding| finding.verdict == Verdict::Good), "{:#?}", examine(&host));
    }
}

#[test]
fn interrupts_are_left_to_irqbalance() {
    let (_home, host) = untuned();
    put(&host, "proc/812/comm", "irqbalance");
    assert_eq!(verdict(&host, "interrupts"), Verdict::Good);
}

#[test]
fn what_stops_a_start_or_loses_data_is_a_fault() {
    let (_home, mut host) = untuned();
    for folder in ["/srv/my/penstock", "/fast"] {
        host.data_folders = vec![folder.into()];
        assert_eq!(verdict(&host, "file system"), Verdict::Fault, "{folder}");
    }
    (host.try_io_uring, host.lock_memory) = (|| Err("refused".into()), |_| Err("too little".into()));
    assert_eq!(["io_uring", "memlock"].map(|check| verdict(&host, check)), [Verdict::Fault; 2]);
}

#[test]
fn host_that_hides_its_settings_gets_no_changes() {
    let (home, mut host) = untuned();
    host.root = home.path().into();
    assert!(changes(&host).is_empty());
    let hidden = ["governor", "clock", "interrupts", "network", "file system", "scheduler"];
    assert_eq!(hidden.map(|check| verdict(&host, check)), [Verdict::Unknown; 6]);
}

#[test]
fn sysctl_file_has_the_caps_that_are_advised() {
    let settings = include_str!("../../tuning/sysctl.conf").lines().filter(|line| line.starts_with("net."));
    let cap = |line: &'static str| (line.split(' ').next().unwrap(), line.rsplit(' ').next().unwrap().parse().unwrap());
    assert_eq!(settings.map(cap).collect::<Vec<_>>(), network::CAPS);
}
