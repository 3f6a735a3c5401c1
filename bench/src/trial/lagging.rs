//! Full write load, with consumers that stay a fixed time behind it.

use std::time::Duration;

use anyhow::Result;

use super::meter::Meter;
use super::{Trial, audit};
use crate::broker::Target;
use crate::report::{Figure, Findings};

pub fn measure(trial: &Trial, target: &Target, lag: Duration) -> Result<Findings> {
    let (mut generator, mut findings) = (trial.connect(target)?, Findings::default());
    findings.caveats.extend(Meter::warm_up(trial, target).run(&mut generator, trial.max_bytes / 4)?);

    generator.set_lag(Duration::MAX);
    let mut head_start = Meter::new("head start", lag.mul_f64(trial.scale), trial, target);
    findings.caveats.extend(head_start.run(&mut generator, trial.max_bytes / 5 * 4)?);
    generator.set_lag(head_start.spent.elapsed);

    let mut measurement = Meter::measurement(trial, target);
    findings.caveats.extend(measurement.run(&mut generator, trial.max_bytes)?);
    let per_s = |records| records as f64 / measurement.spent.elapsed.as_secs_f64();
    findings.figures = vec![
        Figure { label: "records/s written", value: per_s(measurement.acknowledged_records) },
        Figure { label: "records/s read", value: per_s(measurement.completed_records) },
        Figure { label: "seconds behind at the end", value: generator.lag()?.as_secs_f64() },
    ];
    findings.figures.extend(measurement.costs(measurement.acknowledged_records)?);
    audit(generator)?;
    Ok(findings)
}
