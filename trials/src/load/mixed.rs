//! The soak's clients. They keep no history, and any failed write or call ends the soak.

use std::io::Write;
use std::net::TcpStream;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use fastrand::Rng;
use penstock_bench::Cluster;
use rdkafka::ClientContext;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::producer::{BaseRecord, DeliveryResult, Producer, ProducerContext, ThreadedProducer};

use super::client::{self, Settings};
use super::crew::Shift;
use super::{Crew, Pace, payload};

const TIMEOUT: Duration = Duration::from_secs(30);
const KEYS: u32 = 20_000;

const BY_AGE: Settings = &[("retention.ms", "20000"), ("segment.ms", "5000")];
const BY_SIZE: Settings = &[("retention.bytes", "33554432"), ("segment.bytes", "16777216")];
const BY_KEY: Settings = &[("cleanup.policy", "compact"), ("segment.ms", "5000"), ("delete.retention.ms", "10000")];
const TOPICS: [(&str, usize, Settings); 4] =
    [("keyed", 12, BY_AGE), ("bulk", 1, BY_SIZE), ("transactions", 4, BY_AGE), ("compacted", 2, BY_KEY)];

const KEYED: Pace = Pace { records: 20, record_bytes: 100, pause: Duration::from_millis(10) };
const BULK: Pace = Pace { records: 200, record_bytes: 64 << 10, pause: Duration::from_secs(3) };
const TRICKLE: Pace = Pace { records: 20, record_bytes: 200, pause: Duration::from_millis(40) };

type Client = fn(&str, &mut Rng, &Shift) -> Result<()>;
type Latencies = Arc<Mutex<Vec<Duration>>>;

const CLIENTS: [(&str, Client); 9] = [
    ("bulk", |bootstrap, rng, shift| Feeder::open(bootstrap, &[], None)?.feed("bulk", BULK, rng, shift)),
    ("compacted", |bootstrap, rng, shift| Feeder::open(bootstrap, &[], None)?.feed("compacted", TRICKLE, rng, shift)),
    ("transactions", transact),
    ("classic group, staying", |bootstrap, _, shift| consume(bootstrap, "classic", Duration::MAX, shift)),
    ("classic group, rejoining", |bootstrap, _, shift| consume(bootstrap, "classic", Duration::from_secs(15), shift)),
    ("consumer group, staying", |bootstrap, _, shift| consume(bootstrap, "consumer", Duration::MAX, shift)),
    ("consumer group, rejoining", |bootstrap, _, shift| consume(bootstrap, "consumer", Duration::from_secs(15), shift)),
    ("connections", churn_connections),
    ("topics", churn_topics),
];

pub struct MixedLoad {
    pub crew: Crew,
    latencies: Latencies,
}

impl MixedLoad {
    pub fn begin(bootstrap: &str, rng: &mut Rng) -> Result<Self> {
        let mut admin = client::admin(bootstrap)?;
        for (name, partitions, settings) in TOPICS {
            let name = name.to_owned().into();
            admin.create_topic(&name, partitions)?;
            admin.configure_topic(&name, settings)?;
        }
        let (mut crew, latencies) = (Crew::default(), Latencies::default());
        let (timed, mut own_rng) = (Feeder::open(bootstrap, &[], Some(Arc::clone(&latencies)))?, rng.fork());
        crew.spawn("keyed", move |shift| timed.feed("keyed", KEYED, &mut own_rng, shift));
        for (name, client) in CLIENTS {
            let (bootstrap, mut rng) = (bootstrap.to_owned(), rng.fork());
            crew.spawn(name, move |shift| client(&bootstrap, &mut rng, shift));
        }
        Ok(Self { crew, latencies })
    }

    /// The 99th percentile from send to acknowledgement of the keyed records since the last call, if there were any.
    pub fn take_p99(&self) -> Option<Duration> {
        let mut latencies = std::mem::take(&mut *self.latencies.lock().expect("a client panicked"));
        latencies.sort_unstable();
        latencies.get(latencies.len() * 99 / 100).copied()
    }
}

struct Feeder(ThreadedProducer<Receipts>);

struct Receipts {
    latencies: Option<Latencies>,
    failure: OnceLock<String>,
}

impl ClientContext for Receipts {}

impl ProducerContext for Receipts {
    type DeliveryOpaque = Box<Instant>;

    fn delivery(&self, result: &DeliveryResult, sent_at: Box<Instant>) {
        match (result, &self.latencies) {
            (Err((error, _)), _) => _ = self.failure.get_or_init(|| error.to_string()),
            (Ok(_), Some(latencies)) => latencies.lock().expect("a client panicked").push(sent_at.elapsed()),
            (Ok(_), None) => {}
        }
    }
}

impl Feeder {
    fn open(bootstrap: &str, settings: Settings, latencies: Option<Latencies>) -> Result<Self> {
        let mut config = client::config(bootstrap, settings);
        config.set("enable.idempotence", "true").set("message.timeout.ms", "30000").set("linger.ms", "1");
        Ok(Self(config.create_with_context(Receipts { latencies, failure: OnceLock::new() })?))
    }

    fn feed(&self, topic: &str, pace: Pace, rng: &mut Rng, shift: &Shift) -> Result<()> {
        while shift.goes_on() {
            self.send_burst(topic, pace, rng)?;
            shift.count_success();
            shift.rest(pace.pause);
        }
        Ok(())
    }

    /// One record in twenty is a tombstone.
    fn send_burst(&self, topic: &str, pace: Pace, rng: &mut Rng) -> Result<()> {
        if let Some(failure) = self.0.context().failure.get() {
            bail!("a write failed: {failure}");
        }
        for _ in 0..pace.records {
            let key = rng.u32(..KEYS).to_be_bytes();
            let mut record = BaseRecord::with_opaque_to(topic, Box::new(Instant::now())).key(&key);
            record.payload = (rng.u8(..20) > 0).then(|| payload::noise(rng.usize(..), pace.record_bytes));
            self.0.send(record).map_err(|(error, _)| error)?;
        }
        Ok(())
    }
}

fn transact(bootstrap: &str, rng: &mut Rng, shift: &Shift) -> Result<()> {
    let feeder = Feeder::open(bootstrap, &[("transactional.id", "soak")], None)?;
    feeder.0.init_transactions(TIMEOUT)?;
    while shift.goes_on() {
        feeder.0.begin_transaction()?;
        feeder.send_burst("transactions", TRICKLE, rng)?;
        ensure!(client::drain(&feeder.0, TIMEOUT), "a transaction's writes were not answered");
        if rng.u8(..4) == 0 { feeder.0.abort_transaction(TIMEOUT) } else { feeder.0.commit_transaction(TIMEOUT) }?;
        shift.count_success();
        shift.rest(TRICKLE.pause);
    }
    Ok(())
}

/// A member of the group that is named after its protocol. It leaves and joins anew after each `stay`.
fn consume(bootstrap: &str, protocol: &str, stay: Duration, shift: &Shift) -> Result<()> {
    let settings = [("group.id", protocol), ("group.protocol", protocol), ("auto.commit.interval.ms", "200")];
    while shift.goes_on() {
        // A member waits in JoinGroup for longer than other clients wait for anything.
        let consumer: BaseConsumer = client::config(bootstrap, &settings).set("socket.timeout.ms", "60000").create()?;
        consumer.subscribe(&TOPICS.map(|(name, ..)| name))?;
        let joined_at = Instant::now();
        while shift.goes_on() && joined_at.elapsed() < stay {
            if let Some(Ok(_)) = consumer.poll(Duration::from_millis(50)) {
                shift.count_success();
            }
        }
    }
    Ok(())
}

/// Connections that ask something and leave, and others that leave in the middle of a request.
fn churn_connections(bootstrap: &str, _: &mut Rng, shift: &Shift) -> Result<()> {
    for address in bootstrap.split(',').cycle().take_while(|_| shift.goes_on()) {
        Cluster::connect(address)?.broker_count()?;
        TcpStream::connect(address)?.write_all(&[0, 0, 4, 0, 0, 3])?;
        shift.count_success();
        shift.rest(Duration::from_millis(40));
    }
    Ok(())
}

fn churn_topics(bootstrap: &str, rng: &mut Rng, shift: &Shift) -> Result<()> {
    let mut admin = client::admin(bootstrap)?;
    for name in (0..).map(|number: u64| format!("passing-{number}")).take_while(|_| shift.goes_on()) {
        admin.create_topic(&name.clone().into(), 4)?;
        let feeder = Feeder::open(bootstrap, &[], None)?;
        feeder.send_burst(&name, Pace { record_bytes: 64 << 10, ..TRICKLE }, rng)?;
        let is_written = client::drain(&feeder.0, TIMEOUT) && feeder.0.context().failure.get().is_none();
        ensure!(is_written, "the writes to the new topic {name} failed");
        shift.rest(Duration::from_secs(1));
        admin.delete_topic(&name.into())?;
        shift.count_success();
    }
    Ok(())
}
