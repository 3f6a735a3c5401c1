//! Ctrl-C, for a command that has something to finish first.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use signal_hook::consts::{SIGINT, SIGTERM};
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::connection::Outcome;

pub struct Interrupt(Signal, Signal);

impl Interrupt {
    /// From now on, it takes a second SIGINT or SIGTERM to end the process.
    pub fn catch() -> Outcome<Self> {
        let has_come = Arc::new(AtomicBool::new(false));
        for number in [SIGINT, SIGTERM] {
            signal_hook::flag::register_conditional_default(number, Arc::clone(&has_come))?;
            signal_hook::flag::register(number, Arc::clone(&has_come))?;
        }
        Ok(Self(signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?))
    }

    pub async fn wait(&mut self) {
        tokio::select! {
            _ = self.0.recv() => {}
            _ = self.1.recv() => {}
        }
    }
}
