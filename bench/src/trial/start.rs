//! How long a broker takes from an empty folder to its first acknowledgement.

use std::time::Instant;

use anyhow::Result;

use super::spent::resident;
use super::{Trial, audit};
use crate::broker::Target;
use crate::report::{Figure, Findings};

pub fn measure(trial: &Trial, target: &Target, launched_at: Instant) -> Result<Findings> {
    let mut generator = trial.connect(target)?;
    generator.produce_once()?;
    let time = Figure { label: "seconds to the first acknowledgement", value: launched_at.elapsed().as_secs_f64() };
    let figures = vec![time, resident(target)?];
    audit(generator)?;
    Ok(Findings::of(figures))
}
