//! Members of a group, in the Java client or in librdkafka, which go only as fast as a test takes their records.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::Duration;

use rdkafka::ClientConfig;
use rdkafka::consumer::{BaseConsumer, Consumer};

use crate::rig::{Seen, kafka_classpath};

#[derive(Clone, Copy, Debug)]
pub enum Library {
    Java,
    Librdkafka,
}

pub struct Reader {
    pub group: String,
    pub values: Receiver<String>,
    java: Option<Child>,
    /// Its thread ends once this is dropped.
    _alive: Arc<()>,
}

impl Reader {
    /// `settings` have the same names in both libraries.
    pub fn start(library: Library, servers: &str, (group, topic): (&str, &str), settings: &[(&str, &str)]) -> Self {
        let common = [("group.id", group), ("auto.commit.interval.ms", "200"), ("max.partition.fetch.bytes", "20000")];
        let settings = common.iter().chain(settings).copied();
        let ((sender, values), alive, mut java) = (mpsc::sync_channel(0), Arc::new(()), None);
        match library {
            Library::Java => {
                let own = [("metadata.max.age.ms", "500"), ("max.poll.records", "10")];
                let mut command = Command::new("java");
                command.args(["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xmx128m", "-cp", kafka_classpath()]);
                command.args(["org.apache.kafka.tools.consumer.ConsoleConsumer", "--bootstrap-server", servers]);
                command.args(
                    settings.chain(own).flat_map(|(key, it)| ["--command-property".into(), format!("{key}={it}")]),
                );
                let child = java.insert(command.args(["--topic", topic]).stdout(Stdio::piped()).spawn().unwrap());
                let lines = BufReader::new(child.stdout.take().unwrap()).lines().map_while(Result::ok);
                // It also prints a word on the protocols.
                let mut values = lines.filter(|line| line.starts_with("key-"));
                thread::spawn(move || values.try_for_each(|value| sender.send(value)));
            }
            Library::Librdkafka => {
                let own = [
                    ("bootstrap.servers", servers),
                    ("topic.metadata.refresh.interval.ms", "500"),
                    ("queued.min.messages", "100"),
                    ("fetch.queue.backoff.ms", "10"),
                ];
                let config: ClientConfig = settings.chain(own).map(|(key, it)| (key.into(), it.into())).collect();
                let (consumer, alive) = (config.create::<BaseConsumer>().unwrap(), Arc::downgrade(&alive));
                consumer.subscribe(&[topic]).unwrap();
                thread::spawn(move || {
                    while alive.strong_count() > 0 {
                        // Its errors are of the broker that a test has killed.
                        if let Some(Ok(message)) = consumer.poll(Duration::from_millis(50)) {
                            drop(sender.send(Seen::from(&message).value));
                        }
                    }
                });
            }
        }
        Self { group: group.into(), values, java, _alive: alive }
    }
}

/// A Java member gets no chance to say goodbye.
impl Drop for Reader {
    fn drop(&mut self) {
        if let Some(java) = &mut self.java {
            drop(java.kill());
            drop(java.wait());
        }
    }
}
