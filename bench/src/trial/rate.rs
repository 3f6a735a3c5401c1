//! Full load on a single topic whose leaders stay put.

use anyhow::Result;

use super::meter::Meter;
use super::{Trial, audit};
use crate::broker::Target;
use crate::load::Load;
use crate::report::Findings;

pub fn measure(trial: &Trial, target: &Target, mut load: impl Load) -> Result<Findings> {
    let mut findings = Findings::default();
    // The warm-up leaves a third of the room to the measurement.
    findings.caveats.extend(Meter::warm_up(trial, target).run(&mut load, trial.max_bytes / 3 * 2)?);
    let mut measurement = Meter::measurement(trial, target);
    findings.caveats.extend(measurement.run(&mut load, trial.max_bytes)?);
    findings.figures = measurement.figures()?;
    audit(load)?;
    Ok(findings)
}
