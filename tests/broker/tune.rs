use std::fs;

use serde_json::Value;
use tempfile::TempDir;

use crate::rig::Broker;

#[test]
fn tune_measures_the_disk_leaves_no_file_and_changes_the_host_only_with_apply() {
    let (broker, root) = (Broker::prepare(), TempDir::new().unwrap());
    let setting = root.path().join("proc/sys/net/core/somaxconn");
    fs::create_dir_all(setting.parent().unwrap()).unwrap();
    fs::write(&setting, "128\n").unwrap();
    fs::create_dir(broker.data_folder()).unwrap();
    let tune = |flags: &[&str]| {
        let output = broker.command(&["tune"]).arg("--root").arg(root.path()).args(flags).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    };

    let report: Value = serde_json::from_str(&tune(&["--json"])).unwrap();
    let finding = |check: &str| report["findings"].as_array().unwrap().iter().find(|it| it["check"] == check).unwrap();
    assert!(finding("io_uring")["verdict"] == "good" && finding("network")["verdict"] == "advice", "{report}");
    let speed = |name: &str| finding("disk")["speed"][name].as_f64().unwrap();
    assert!(
        speed("bytes_per_second") > 0.0
            && 0.0 < speed("flush_p50_ms")
            && speed("flush_p50_ms") <= speed("flush_p99_ms")
    );
    assert_eq!(fs::read_dir(broker.data_folder()).unwrap().count(), 0);
    let script = tune(&["--script"]);
    assert!(script == report["script"] && script.contains("somaxconn") && tune(&["--no-measure"]).ends_with(&script));
    assert_eq!(fs::read_to_string(&setting).unwrap(), "128\n");

    assert!(tune(&["--apply", "--no-measure"]).contains("nothing for a script to change"));
    assert_eq!(fs::read_to_string(&setting).unwrap(), "4096\n");
}
