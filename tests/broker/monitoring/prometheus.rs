//! Holds the served metrics, the dashboard, the rules and the manual together. These tests need `promtool`.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::http::get;
use crate::rig::Broker;
use crate::rig::requests::batch;

const DASHBOARD: &str = include_str!("../../../monitoring/dashboard.json");
const RULES: &str = include_str!("../../../monitoring/alerts.yml");
const MANUAL: &str = include_str!("../../../docs/monitoring.md");

fn served() -> String {
    let mut broker = Broker::prepare();
    broker.set("log.dirs", r#"da"ta\1"#).start();
    broker.create_topic("scraped", 1, &[]);
    broker.connect().produce("scraped", 9, batch(&["refused"])).unwrap_err();
    get(&broker, "/metrics").1
}

/// Each metric's name and type.
fn headings(page: &str) -> impl Iterator<Item = (&str, &str)> {
    page.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split_once(' '))
}

fn names_in(text: &str) -> BTreeSet<&str> {
    let words = text.split(|it: char| !it.is_ascii_alphanumeric() && it != '_');
    words.filter(|word| word.starts_with("penstock_") || word.starts_with("process_")).collect()
}

/// `input` is also at /dev/stdin.
#[track_caller]
fn promtool(words: &[&str], input: &str) {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, input).unwrap();
    let mut command = Command::new("promtool");
    command.args(words).current_dir(env!("CARGO_MANIFEST_DIR")).stdin(file.reopen().unwrap());
    let output = command.output().expect("promtool comes with Prometheus");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&[output.stdout, output.stderr].concat()));
}

#[test]
fn promtool_accepts_the_metrics() {
    let page = served();
    assert!(page.contains(r#"da\"ta\\1"}"#), "{page}");
    promtool(&["check", "metrics"], &page);
}

#[test]
fn promtool_accepts_the_rules_and_the_dashboards_queries() {
    promtool(&["check", "rules", "monitoring/alerts.yml"], "");
    promtool(&["test", "rules", "tests/broker/monitoring/alerts.test.yml"], "");
    let dashboard: Value = serde_json::from_str(&DASHBOARD.replace("$__rate_interval", "1m")).unwrap();
    let targets = dashboard["panels"].as_array().unwrap().iter().filter_map(|it| it["targets"].as_array()).flatten();
    let rules: Vec<_> = (0..)
        .zip(targets)
        .map(|(number, it)| json!({"record": format!("query{number}"), "expr": it["expr"]}))
        .collect();
    assert!(!rules.is_empty());
    promtool(&["check", "rules", "/dev/stdin"], &json!({"groups": [{"name": "panels", "rules": rules}]}).to_string());
}

#[test]
fn dashboard_and_rules_name_only_metrics_that_are_served() {
    let page = served();
    let series = |(name, kind): (&str, &str)| match kind {
        "histogram" => ["_bucket", "_sum", "_count"].map(|suffix| format!("{name}{suffix}")).to_vec(),
        _ => vec![name.to_owned()],
    };
    let known: BTreeSet<_> = headings(&page).flat_map(series).collect();
    for named in [DASHBOARD, RULES].map(names_in) {
        let unknown: Vec<_> = named.iter().filter(|name| !known.contains(**name)).collect();
        assert!(!named.is_empty() && unknown.is_empty(), "{unknown:?}");
    }
}

#[test]
fn manual_lists_just_the_metrics_that_are_served() {
    let page = served();
    let served: BTreeSet<_> = headings(&page).map(|(name, _)| name).collect();
    let listed =
        MANUAL.lines().filter_map(|line| line.strip_prefix("| ")?.split('|').next()).flat_map(names_in).collect();
    let differing: Vec<_> = served.symmetric_difference(&listed).collect();
    assert!(
        differing.is_empty(),
        "the tables of docs/monitoring.md lack these, or should not have them: {differing:?}"
    );
}
