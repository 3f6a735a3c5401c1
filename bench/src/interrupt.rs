//! Turns Ctrl-C into an error, so that destructors stop the broker and remove its data.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

/// The longest that any wait goes without calling [`check`].
pub const CHECK_INTERVAL: Duration = Duration::from_millis(100);

static INTERRUPTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);
static HAS_HAPPENED: AtomicBool = AtomicBool::new(false);

/// Makes SIGINT, SIGTERM and SIGHUP fail the run instead of killing the process.
pub fn exit_cleanly_on_signals() -> Result<()> {
    for signal in [SIGINT, SIGTERM, SIGHUP] {
        signal_hook::flag::register(signal, Arc::clone(&INTERRUPTED))?;
    }
    Ok(())
}

/// Fails once per signal, which leaves the clean-up that follows free to talk to the broker.
pub fn check() -> Result<()> {
    if INTERRUPTED.swap(false, Ordering::Relaxed) {
        HAS_HAPPENED.store(true, Ordering::Relaxed);
        bail!("interrupted");
    }
    Ok(())
}

/// Whether [`check`] has ever failed.
pub fn has_happened() -> bool {
    HAS_HAPPENED.load(Ordering::Relaxed)
}

pub fn sleep(duration: Duration) -> Result<()> {
    let began = Instant::now();
    while let Some(left) = duration.checked_sub(began.elapsed()) {
        check()?;
        thread::sleep(left.min(CHECK_INTERVAL));
    }
    Ok(())
}
