//! The trials that use a single topic and expect its leaders to stay put.

use anyhow::Result;

use super::meter::{Meter, resident};
use super::{Findings, GB, Trial, audit};
use crate::broker::Fleet;
use crate::load::{Generator, Load};
use crate::report::Figure;

pub fn measure_start(mut generator: Generator, fleet: &Fleet) -> Result<Findings> {
    generator.produce_once()?;
    let time =
        Figure { label: "seconds to the first acknowledgement", value: fleet.launched_at.elapsed().as_secs_f64() };
    let figures = vec![time, resident(&fleet.pids())?];
    audit(generator)?;
    Ok(Findings { figures, caveats: Vec::new() })
}

pub fn measure_rate(trial: &Trial, mut load: impl Load, broker_pids: &[u32]) -> Result<Findings> {
    let mut warm_up = Meter::new("warm-up", trial.warm_up, trial.workload, broker_pids);
    let mut measurement = Meter::new("measurement", trial.duration, trial.workload, broker_pids);
    let mut caveats = Vec::new();
    // The warm-up leaves a third of the room to the measurement.
    caveats.extend(phase(&mut warm_up, &mut load, trial.max_bytes / 3 * 2)?);
    caveats.extend(phase(&mut measurement, &mut load, trial.max_bytes)?);
    let figures = measurement.figures()?;
    audit(load)?;
    Ok(Findings { figures, caveats })
}

/// Returns a caveat if the topic reached `max_bytes` before the time was up.
fn phase(meter: &mut Meter, load: &mut impl Load, max_bytes: u64) -> Result<Option<String>> {
    while !meter.is_done() {
        if meter.step(load, max_bytes)? {
            let (name, progress, limit_gb) = (meter.name, meter.progress(), max_bytes as f64 / GB);
            return Ok(Some(format!(
                "the {name} ended after {progress}, at {limit_gb:.1} GB; see --max-gb and the free disk space"
            )));
        }
    }
    Ok(None)
}
