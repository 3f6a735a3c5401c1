//! The configuration as its users meet it: files, variables and flags in; values, notices and errors out.

mod broker;
mod describe;
mod dynamic;
mod groups;
mod listeners;
mod manual;
mod providers;
mod quorum;
mod registry;
mod security;
mod sources;
mod topic;

use super::*;

const HOST_NAME: &str = "this-host";

/// A single node in Kafka's manner, for a test to add to.
const ONE_NODE: &str = "\
node.id=1
process.roles=broker,controller
listeners=PLAINTEXT://:9092,CONTROLLER://:9093
controller.listener.names=CONTROLLER
controller.quorum.voters=1@localhost:9093
offsets.topic.replication.factor=1
";

fn load_all(file: impl AsRef<[u8]>, variables: &[(&str, &str)], overrides: &[&str]) -> Result<Loaded, ConfigError> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("server.properties");
    std::fs::write(&path, file).unwrap();
    let environment = variables.iter().map(|(name, value)| (name.into(), value.into()));
    let overrides: Vec<String> = overrides.iter().map(|text| text.to_string()).collect();
    load(Some(&path), environment, &overrides, HOST_NAME)
}

fn with_flags(overrides: &[&str]) -> Loaded {
    load_all("", &[], overrides).unwrap()
}

#[track_caller]
fn assert_mentions(text: &str, parts: &[&str]) {
    assert!(!text.contains('\n'), "more than one line: {text}");
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in: {text}");
    }
}

#[track_caller]
fn assert_stops(file: &str, overrides: &[&str], parts: &[&str]) {
    let Err(error) = load_all(file, &[], overrides) else { panic!("{overrides:?} was accepted") };
    assert_mentions(&error.to_string(), parts);
}

/// The one notice that holds `part`.
#[track_caller]
fn notice_about<'a>(loaded: &'a Loaded, part: &str) -> &'a Notice {
    let found: Vec<_> = loaded.notices.iter().filter(|notice| text(notice).contains(part)).collect();
    assert_eq!(found.len(), 1, "notices about {part}: {:?}", loaded.notices);
    found[0]
}

#[track_caller]
fn assert_warns(loaded: &Loaded, parts: &[&str]) {
    let Notice::Warning(text) = notice_about(loaded, parts[0]) else { panic!("{} is not a warning", parts[0]) };
    assert_mentions(text, parts);
}

fn text(notice: &Notice) -> &str {
    let (Notice::Info(text) | Notice::Warning(text)) = notice;
    text
}

fn overrides(pairs: &[(&str, &str)]) -> Overrides {
    pairs.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect()
}

fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(9092);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}
