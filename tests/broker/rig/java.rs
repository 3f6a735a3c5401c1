//! Kafka's jars, for its tools and its Java client.

use std::process::Command;
use std::sync::LazyLock;

pub fn kafka_classpath() -> &'static str {
    static JARS: LazyLock<String> = LazyLock::new(|| {
        let output = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/install-kafka")).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        format!("{}/*", String::from_utf8(output.stdout).unwrap().trim())
    });
    &JARS
}
