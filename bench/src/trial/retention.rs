//! Full load on a topic whose oldest segments are being deleted.

use std::time::Duration;

use anyhow::{Result, ensure};

use super::meter::Meter;
use super::{MB, Trial, audit};
use crate::broker::Target;
use crate::load::Generator;
use crate::report::{Figure, Findings};

const SEGMENTS_KEPT: u64 = 4;
const SMALLEST_SEGMENT_BYTES: u64 = 1 << 20;
/// Both brokers remove a segment's files this long after it has left the log.
const REMOVAL_DELAY: Duration = Duration::from_secs(5);

pub fn measure(trial: &Trial, target: &Target, partition_bytes: u64) -> Result<Findings> {
    let (shape, mut cluster) = (&trial.workload.shape, target.connect()?);
    let segment_bytes = ((partition_bytes as f64 * trial.scale) as u64 / SEGMENTS_KEPT).max(SMALLEST_SEGMENT_BYTES);
    let name = trial.create_topic(target, shape.partitions)?;
    let (segment, kept) = (segment_bytes.to_string(), (segment_bytes * SEGMENTS_KEPT).to_string());
    cluster.configure_topic(&name, &[("segment.bytes", &segment), ("retention.bytes", &kept)])?;
    let (topic, leader) = cluster.locate_on_one_broker(&name, shape.partitions)?;
    let deleted_records = || anyhow::Ok(leader.start_offsets(&topic)?.iter().map(|&(_, start)| start).sum::<i64>());
    let (mut generator, mut findings) = (Generator::connect(&mut cluster, &name, shape)?, Findings::default());
    // A segment that was deleted before it was read could not be checked.
    generator.limit_unread(segment_bytes * shape.partitions as u64 / shape.record_bytes as u64);

    let warm_up_bytes = trial.max_bytes / 3 * 2;
    findings.caveats.extend(Meter::warm_up(trial, target).run(&mut generator, warm_up_bytes)?);
    // The last round is for the delay.
    let mut is_deleting = false;
    while !is_deleting {
        is_deleting = deleted_records()? > 0;
        let mut lead_in = Meter::new("lead-in", REMOVAL_DELAY, trial, target);
        let is_full = lead_in.step(&mut generator, warm_up_bytes)?;
        ensure!(is_full || lead_in.acknowledged_records > 0, "the broker answered no write in {REMOVAL_DELAY:?}");
        ensure!(
            is_deleting || !is_full || deleted_records()? > 0,
            "nothing was deleted; raise --max-gb, or lower --scale"
        );
    }

    let (deleted_before, mut measurement) = (deleted_records()?, Meter::measurement(trial, target));
    findings.caveats.extend(measurement.run(&mut generator, trial.max_bytes)?);
    let deleted_mb = (deleted_records()? - deleted_before) as f64 * shape.record_bytes as f64 / MB;
    ensure!(deleted_mb > 0.0, "nothing was deleted during the measurement; raise --seconds or --max-gb");
    findings.figures = measurement.figures()?;
    findings
        .figures
        .push(Figure { label: "MB/s deleted", value: deleted_mb / measurement.spent.elapsed.as_secs_f64() });
    audit(generator)?;
    Ok(findings)
}
