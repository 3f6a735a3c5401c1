//! Whether a soak's measures grow.

use std::fmt;

use anyhow::{Result, ensure};

const FEWEST_SAMPLES: usize = 9;

/// Sums over all nodes, and the latency, for the time since the sample before.
#[derive(Clone, Copy)]
pub struct Sample {
    pub resident_mb: f64,
    pub descriptors: f64,
    pub disk_mb: f64,
    pub p99_ms: f64,
}

/// A measure's medians in the first and last third of the samples. Medians ignore spikes and retention's sawtooth.
pub struct Trend {
    pub name: &'static str,
    early: f64,
    late: f64,
    allowed: f64,
}

/// `samples` are those after the warm-up.
pub fn trends(samples: &[Sample]) -> Result<[Trend; 4]> {
    ensure!(samples.len() >= FEWEST_SAMPLES, "too little was checked: {} samples after the warm-up", samples.len());
    let third = samples.len() / 3;
    let trend = |name, measure: fn(&Sample) -> f64, factor: f64, slack: f64| {
        let early = median(samples[..third].iter().map(measure).collect());
        let late = median(samples[samples.len() - third..].iter().map(measure).collect());
        Trend { name, early, late, allowed: early * factor + slack }
    };
    Ok([
        trend("resident MB", |sample| sample.resident_mb, 1.05, 8.0),
        trend("descriptors", |sample| sample.descriptors, 1.05, 8.0),
        trend("disk MB", |sample| sample.disk_mb, 1.1, 8.0),
        trend("p99 ms", |sample| sample.p99_ms, 1.5, 2.0),
    ])
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

impl Trend {
    pub fn is_flat(&self) -> bool {
        self.late <= self.allowed
    }
}

impl fmt::Display for Trend {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { name, early, late, allowed } = self;
        let verdict = if self.is_flat() { "flat" } else { "grows" };
        write!(f, "{name}: {early:.1} early, {late:.1} late, {allowed:.1} allowed: {verdict}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const STEADY: Sample = Sample { resident_mb: 500.0, descriptors: 300.0, disk_mb: 600.0, p99_ms: 10.0 };

    fn growing(sample_at: impl Fn(f64) -> Sample) -> Vec<&'static str> {
        let samples: Vec<_> = (0..60).map(|nth| sample_at(nth.into())).collect();
        trends(&samples).unwrap().iter().filter(|trend| !trend.is_flat()).map(|trend| trend.name).collect()
    }

    #[test]
    fn a_slow_leak_of_each_measure_is_named() {
        assert_eq!(growing(|nth| Sample { resident_mb: 500.0 + nth, ..STEADY }), ["resident MB"]);
        assert_eq!(growing(|nth| Sample { descriptors: 300.0 + nth, ..STEADY }), ["descriptors"]);
        assert_eq!(growing(|nth| Sample { disk_mb: 600.0 + 2.0 * nth, ..STEADY }), ["disk MB"]);
        assert_eq!(growing(|nth| Sample { p99_ms: 10.0 + nth / 3.0, ..STEADY }), ["p99 ms"]);
    }

    #[test]
    fn a_sawtooth_a_spike_and_a_fall_are_flat() {
        assert!(growing(|nth| Sample { disk_mb: 600.0 + 50.0 * (nth % 7.0), ..STEADY }).is_empty());
        assert!(growing(|nth| Sample { p99_ms: if nth > 56.0 { 900.0 } else { 10.0 }, ..STEADY }).is_empty());
        assert!(growing(|nth| Sample { resident_mb: 500.0 - 5.0 * nth, ..STEADY }).is_empty());
    }

    #[test]
    fn too_few_samples_prove_nothing() {
        assert!(trends(&[STEADY; FEWEST_SAMPLES - 1]).is_err());
    }
}
