//! Turns SIGTERM and Ctrl-C into events.

use std::sync::mpsc::Sender;
use std::time::{Duration, Instant};
use std::{io, thread};

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use super::node::Event;

/// Wrappers such as `timeout` signal the process and then its group, and mean it once.
const ECHO_WINDOW: Duration = Duration::from_secs(1);

pub(super) fn forward(events: Sender<Event>) -> io::Result<()> {
    let mut signals = Signals::new([SIGTERM, SIGINT])?;
    thread::Builder::new().name("signals".into()).spawn(move || {
        without_echoes(signals.forever().map(|_| Instant::now())).try_for_each(|_| events.send(Event::Signal)).is_ok()
    })?;
    Ok(())
}

fn without_echoes(times: impl Iterator<Item = Instant>) -> impl Iterator<Item = Instant> {
    let mut first = None;
    times.filter(move |time| {
        let is_echo = first.is_some_and(|first| *time < first + ECHO_WINDOW);
        first.get_or_insert(*time);
        !is_echo
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repeat_counts_only_a_second_after_the_first_signal() {
        let start = Instant::now();
        let times = [0, 1, 900, 1100].map(|ms| start + Duration::from_millis(ms));
        assert!(without_echoes(times.into_iter()).eq([times[0], times[3]]));
    }
}
