//! Topics for the rig, and members that speak the consumer protocol.

use std::sync::Arc;
pub use std::time::Duration;

use crate::cluster::{Image, MetadataRecord};
pub use crate::coordinator::group::tests::catalog::*;
pub use crate::coordinator::group::tests::rig::*;

/// The defaults of the assignment interval and the session timeout.
pub const INTERVAL: Duration = Duration::from_secs(1);
pub const CONSUMER_SESSION: Duration = Duration::from_secs(45);

#[derive(Clone)]
pub struct Consumer {
    /// Everything that it would say now.
    pub full: Heartbeat,
    pub assigned: Partitions,
}

impl Consumer {
    pub fn new(id: &str, names: &[impl AsRef<str>]) -> Self {
        Self { full: join_request(id, names), assigned: Partitions::new() }
    }

    pub fn instance(mut self, instance_id: &str) -> Self {
        self.full.instance_id = Some(instance_id.into());
        self
    }

    pub fn matching(id: &str, pattern: &str) -> Self {
        let mut consumer = Self::new(id, &[""; 0]);
        consumer.full.pattern = Some(pattern.into());
        consumer
    }

    pub fn claim(&self) -> Claim {
        let Intent::Stay(epoch) = self.full.intent else { panic!("it has not joined") };
        Claim { member_id: self.full.member_id.clone(), instance_id: None, generation: Some(Generation(epoch.0)) }
    }
}

impl Rig {
    /// With topic `t2`, of four partitions.
    pub fn for_consumers(settings: &[(&str, &str)]) -> Self {
        let mut rig = Self::new();
        rig.show(image_with(settings));
        rig.add_partitions("t2", 4);
        rig
    }

    pub fn image(&self) -> Image {
        self.groups.image.as_deref().unwrap().clone()
    }

    pub fn show(&mut self, image: Image) {
        let outcome = self.groups.handle_image(&Arc::new(image), self.now);
        self.apply(outcome);
    }

    pub fn change_metadata(&mut self, record: MetadataRecord) {
        let mut image = self.image();
        image.apply(&record);
        self.show(image);
    }

    pub fn add_partitions(&mut self, name: &str, count: usize) {
        self.change_metadata(more_partitions(&self.image(), name, count));
    }

    pub fn send(&mut self, request: &Heartbeat) -> Result<Beat, ErrorCode> {
        ready(self.ask(|groups, id, now, reply| groups.consumer_heartbeat(id, request, now, reply)))
            .map_err(|it| it.code)
    }

    /// It says that it owns what it last said, whatever it has been assigned since.
    pub fn beat(&mut self, consumer: &mut Consumer) -> Result<Beat, ErrorCode> {
        let beat = self.send(&consumer.full)?;
        consumer.full.intent = Intent::Stay(beat.epoch.unwrap());
        consumer.assigned = beat.assignment.clone().unwrap();
        Ok(beat)
    }

    #[track_caller]
    pub fn accept(&mut self, consumer: &mut Consumer) {
        if consumer.full.intent != Intent::Join {
            consumer.full.owned = Some(consumer.assigned.clone());
        }
        self.beat(consumer).unwrap();
    }

    #[track_caller]
    pub fn depart(&mut self, consumer: &Consumer, intent: Intent) {
        assert_eq!(self.send(&Heartbeat { intent, ..brief(&consumer.full) }).unwrap().epoch, None);
    }

    /// Returns how many partitions each has once the group is Stable.
    #[track_caller]
    pub fn settle<const N: usize>(&mut self, mut consumers: [&mut Consumer; N]) -> [usize; N] {
        for _ in 0..5 {
            self.advance(INTERVAL);
            consumers.iter_mut().for_each(|consumer| self.accept(consumer));
        }
        assert_eq!(self.group().state, ConsumerState::Stable);
        consumers.map(|consumer| consumer.assigned.len())
    }

    /// Members `a` and `b`, with two partitions of `t2` each.
    pub fn pair(&mut self) -> (Consumer, Consumer) {
        let (mut a, mut b) = (Consumer::new("a", &["t2"]), Consumer::new("b", &["t2"]).instance("pod"));
        assert_eq!(self.settle([&mut a, &mut b]), [2, 2]);
        (a, b)
    }

    #[track_caller]
    pub fn group(&self) -> ConsumerDescription {
        self.groups.describe_consumer(&self.group_id).unwrap()
    }

    /// The type and the state of each group that has one of the types.
    pub fn listed(&self, types: &[&str]) -> Vec<(&str, &str)> {
        self.groups.list(&ListFilter::new(&[], types)).iter().map(|it| (it.group_type, it.state)).collect()
    }
}
