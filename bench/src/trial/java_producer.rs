//! The rate of a stock Java producer, and what it costs the broker.

use anyhow::{Result, ensure};

use super::meter::Meter;
use super::spent::Spent;
use super::{Trial, audit};
use crate::broker::{JavaProducer, Kafka, Target};
use crate::load::Generator;
use crate::report::{Figure, Findings};
use crate::workload::Shape;

pub fn measure(trial: &Trial, target: &Target, records: u64) -> Result<Findings> {
    let (kafka, shape) = (Kafka::prepare()?, &trial.workload.shape);
    let records = ((records as f64 * trial.scale) as u64).max(2);
    let produced_bytes = records * shape.record_bytes as u64;
    let spare_bytes = trial.room_beside(produced_bytes)?;
    // The tool runs for a count and not for a time, so our own producer warms the broker, with batches like the tool's.
    let (mut generator, mut findings) = (trial.connect(target)?, Findings::default());
    findings.caveats.extend(Meter::warm_up(trial, target).run(&mut generator, spare_bytes)?);
    audit(generator)?;

    let topic = trial.create_topic(target, shape.partitions)?;
    let readers = Generator::connect(&mut target.connect()?, &topic, &Shape { producers: 0, ..*shape })?;
    let tool =
        JavaProducer { address: target.bootstrap(), topic: topic.as_str(), records, record_bytes: shape.record_bytes };
    let mut spent = Spent::default();
    let (records_per_s, tool_cpu) = spent.on(target, || tool.run(&kafka))?;
    spent.load_cpu += tool_cpu;
    findings.figures.push(Figure { label: "records/s", value: records_per_s });
    findings.figures.extend(spent.costs(trial.workload, target, records)?);
    findings.figures.extend(spent.device_writes(target, produced_bytes as f64));
    let read = readers.read_all()?;
    ensure!(read == records, "{records} records acknowledged, {read} stored and read");
    eprintln!("  records acknowledged, stored and read: {records} each");
    Ok(findings)
}
