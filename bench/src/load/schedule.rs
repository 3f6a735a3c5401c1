//! When each request is due. The times are fixed in advance, so a broker that stalls cannot put them off.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::io::Errno;
use rustix::time::{Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, timerfd_create, timerfd_settime};

/// Requests at even intervals, dealt to the producers in turn.
pub struct Schedule {
    /// Ticks as each request falls due. The timeout of `epoll_wait` counts whole milliseconds.
    timer: OwnedFd,
    /// When each producer's next request is due.
    due_at: Vec<Instant>,
    interval: Duration,
    ended_at: Option<Instant>,
}

impl Schedule {
    pub fn begin(requests_per_s: u32, producers: usize) -> Result<Self> {
        let interval = Duration::from_secs(1) / requests_per_s;
        let timer = timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC | TimerfdFlags::NONBLOCK)?;
        let ticks = Itimerspec { it_interval: interval.try_into()?, it_value: interval.try_into()? };
        let began = Instant::now();
        timerfd_settime(&timer, TimerfdTimerFlags::empty(), &ticks)?;
        let due_at = (1..).take(producers).map(|turn| began + interval * turn).collect();
        Ok(Self { timer, due_at, interval, ended_at: None })
    }

    /// The timer ticks again only once it has been read.
    pub fn clear_tick(&self) -> Result<()> {
        match rustix::io::read(&self.timer, &mut [0; 8]) {
            Ok(_) | Err(Errno::AGAIN) => Ok(()),
            Err(error) => Err(error).context("cannot read the timer"),
        }
    }

    /// Takes the producer's oldest request that is due by `now`, and says when it was.
    pub fn take_due(&mut self, producer: usize, now: Instant) -> Option<Instant> {
        let due_at = self.due_at[producer];
        (due_at <= self.ended_at.unwrap_or(now)).then(|| {
            let round = self.interval * self.due_at.len() as u32;
            self.due_at[producer] += round;
            due_at
        })
    }

    /// Requests that are overdue are still to be taken.
    pub fn end(&mut self, now: Instant) {
        self.ended_at = Some(now);
    }

    pub fn is_over(&self) -> bool {
        self.ended_at.is_some_and(|ended_at| self.due_at.iter().all(|&due_at| due_at > ended_at))
    }
}

impl AsFd for Schedule {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.timer.as_fd()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stall_neither_drops_nor_postpones_a_request() {
        let mut schedule = Schedule::begin(1000, 2).unwrap();
        let first = schedule.due_at[0];
        let after = |ms| first + Duration::from_millis(ms);
        assert_eq!(schedule.take_due(1, first), None);
        schedule.end(after(5));
        assert!(!schedule.is_over());
        let mut take_all = |producer| std::iter::from_fn(|| schedule.take_due(producer, after(99))).collect::<Vec<_>>();
        assert_eq!(take_all(0), [0, 2, 4].map(after));
        assert_eq!(take_all(1), [1, 3, 5].map(after));
        assert!(schedule.is_over());
    }
}
