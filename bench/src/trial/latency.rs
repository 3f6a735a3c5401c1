//! Load at a fixed rate, timed from when each request was due.

use anyhow::Result;

use super::meter::Meter;
use super::{Trial, audit};
use crate::broker::Target;
use crate::load::{Latencies, quantile_ms};
use crate::report::{Figure, Findings, Percentile};

const QUANTILES: [(&str, f64); 4] = [("p50, ms", 0.5), ("p99, ms", 0.99), ("p99.9, ms", 0.999), ("slowest, ms", 1.0)];
/// The curve has this many points for each nine, up to p99.99.
const POINTS_PER_NINE: u32 = 10;
const NINES: u32 = 4;

pub fn measure(trial: &Trial, target: &Target, requests_per_s: u32) -> Result<Findings> {
    let (mut generator, mut caveats) = (trial.connect(target)?, Vec::new());
    let room_bytes = trial.max_bytes / trial.workload.setup.nodes as u64;
    // Each phase has a schedule of its own, so that a cold broker's arrears stay out of the measurement.
    let mut phase = |meter: &mut Meter, max_bytes| {
        generator.begin_schedule(requests_per_s)?;
        caveats.extend(meter.run(&mut generator, max_bytes)?);
        generator.end_schedule()
    };
    phase(&mut Meter::warm_up(trial, target), room_bytes / 3 * 2)?;
    let mut measurement = Meter::measurement(trial, target);
    let latencies = phase(&mut measurement, room_bytes)?;
    let to_read_ms = |quantile| quantile_ms(&latencies.to_read_us, quantile);
    let mut figures = Vec::from(QUANTILES.map(|(label, quantile)| Figure { label, value: to_read_ms(quantile) }));
    let value = quantile_ms(&latencies.to_acknowledgement_us, 0.5);
    figures.push(Figure { label: "p50 to the acknowledgement, ms", value });
    figures.push(acknowledgement_p99(&latencies));
    figures.extend(measurement.figures()?);
    audit(generator)?;
    let quantiles =
        (1..=NINES * POINTS_PER_NINE).map(|point| 1.0 - 0.1_f64.powf(f64::from(point) / f64::from(POINTS_PER_NINE)));
    let curve = quantiles.map(|quantile| Percentile { percent: 100.0 * quantile, ms: to_read_ms(quantile) }).collect();
    Ok(Findings { figures, caveats, curve })
}

pub fn acknowledgement_p99(latencies: &Latencies) -> Figure {
    Figure { label: "p99 to the acknowledgement, ms", value: quantile_ms(&latencies.to_acknowledgement_us, 0.99) }
}
