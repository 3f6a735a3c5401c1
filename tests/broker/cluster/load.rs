//! An idempotent producer that keeps writing, and what it was promised.

use crate::rig::{Cluster, Seen, Writer, numbered, wait_until};

const IN_FLIGHT: usize = 300;

pub struct Load {
    topic: &'static str,
    writer: Writer,
    sent: usize,
    acknowledged: Vec<Seen>,
}

impl Load {
    pub fn on_new_topic(cluster: &Cluster, topic: &'static str, partitions: i32, replicas: i32) -> Self {
        cluster.create_topic(topic, partitions, replicas);
        let servers = cluster.bootstrap_servers();
        let settings = [
            ("bootstrap.servers", &servers[..]),
            ("linger.ms", "0"),
            ("batch.num.messages", "20"),
            ("reconnect.backoff.max.ms", "200"),
        ];
        Self { topic, writer: cluster.any_broker().writer(&settings), sent: 0, acknowledged: Vec::new() }
    }

    /// Returns when a thousand more records are acknowledged, with others still on their way. Any error fails the test.
    pub fn run(&mut self) {
        let goal = self.acknowledged.len() + 1000;
        wait_until("acknowledgements", || {
            self.acknowledged.extend(self.writer.acknowledged());
            while self.sent < self.acknowledged.len() + IN_FLIGHT {
                self.writer.send_keyed(self.topic, self.sent, &numbered(self.sent, 50 + self.sent % 7 * 300));
                self.sent += 1;
            }
            self.acknowledged.len() >= goal
        });
    }

    /// Every record sent must be in the topic once, at the offset that was acknowledged.
    pub fn check(&mut self, cluster: &Cluster) {
        self.acknowledged.extend(self.writer.flush());
        self.acknowledged.sort();
        cluster.settled(self.topic);
        let stored = cluster.any_broker().read_all(self.topic);
        assert_eq!((stored.len(), self.acknowledged.len()), (self.sent, self.sent));
        assert_eq!(stored.iter().zip(&self.acknowledged).find(|(stored, promised)| stored != promised), None);
    }
}
