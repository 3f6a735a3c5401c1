//! Waits that end at a deadline or on Ctrl-C.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use penstock_bench::interrupt;

/// How long a cluster with no fault left gets for each step back to health.
pub const PATIENCE: Duration = Duration::from_secs(90);
const PAUSE: Duration = Duration::from_millis(20);

/// Fails on every thread from the first Ctrl-C on.
pub fn check_interrupt() -> Result<()> {
    interrupt::check()?;
    ensure!(!interrupt::has_happened(), "interrupted");
    Ok(())
}

/// Sleeps, and calls `watch` many times a second.
pub fn during(duration: Duration, mut watch: impl FnMut() -> Result<()>) -> Result<()> {
    let began = Instant::now();
    while let Some(left) = duration.checked_sub(began.elapsed()) {
        check_interrupt()?;
        watch()?;
        thread::sleep(left.min(PAUSE));
    }
    Ok(())
}

/// Asks what is still in the way until nothing is.
pub fn until_clear(mut obstacle: impl FnMut() -> Result<Option<String>>) -> Result<()> {
    let began = Instant::now();
    while let Some(obstacle) = obstacle()? {
        check_interrupt()?;
        if began.elapsed() > PATIENCE {
            bail!("after {PATIENCE:?}, {obstacle}");
        }
        thread::sleep(PAUSE);
    }
    Ok(())
}
