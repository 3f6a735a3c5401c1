//! Clients on threads of their own, and whether they get anywhere.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};

use crate::wait;

const LONGEST_NAP: Duration = Duration::from_millis(50);

/// Stopped on drop.
#[derive(Default)]
pub struct Crew {
    members: Vec<Member>,
}

struct Member {
    name: String,
    shift: Arc<Shift>,
    thread: JoinHandle<Result<()>>,
}

/// What a client shares with its crew.
#[derive(Default)]
pub struct Shift {
    is_over: AtomicBool,
    successes: AtomicU64,
}

impl Shift {
    pub fn goes_on(&self) -> bool {
        !self.is_over.load(Ordering::Relaxed)
    }

    pub fn count_success(&self) {
        self.successes.fetch_add(1, Ordering::Relaxed);
    }

    /// Sleeps, but not past the end of the shift.
    pub fn rest(&self, duration: Duration) {
        let began = Instant::now();
        while let Some(left) = duration.checked_sub(began.elapsed()).filter(|_| self.goes_on()) {
            thread::sleep(left.min(LONGEST_NAP));
        }
    }
}

impl Crew {
    pub fn spawn(&mut self, name: &str, work: impl FnOnce(&Arc<Shift>) -> Result<()> + Send + 'static) {
        let shift = Arc::<Shift>::default();
        let own = Arc::clone(&shift);
        self.members.push(Member { name: name.to_owned(), shift, thread: thread::spawn(move || work(&own)) });
    }

    /// Each client's name and its successes so far.
    pub fn successes(&self) -> Vec<(&str, u64)> {
        self.members.iter().map(|one| (one.name.as_str(), one.shift.successes.load(Ordering::Relaxed))).collect()
    }

    pub fn has_anyone_quit(&self) -> bool {
        self.members.iter().any(|member| member.thread.is_finished())
    }

    /// Waits until every client has had a new success, or one has quit.
    pub fn wait_for_progress(&self, mut watch: impl FnMut() -> Result<()>) -> Result<()> {
        let before = self.successes();
        wait::until_clear(|| {
            watch()?;
            let stuck = self.successes().into_iter().find(|now| before.contains(now) && !self.has_anyone_quit());
            Ok(stuck.map(|(name, _)| format!("client {name} still gets nowhere")))
        })
    }

    /// Waits for all, and returns the first one's error.
    pub fn stop(&mut self) -> Result<()> {
        self.members.iter().for_each(|member| member.shift.is_over.store(true, Ordering::Relaxed));
        let join = |Member { name, thread, .. }| {
            thread.join().unwrap_or_else(|_| Err(anyhow!("it panicked"))).with_context(|| format!("client {name}"))
        };
        self.members.drain(..).map(join).collect::<Vec<_>>().into_iter().collect()
    }
}

impl Drop for Crew {
    fn drop(&mut self) {
        if let Err(error) = self.stop() {
            eprintln!("warning: {error:#}");
        }
    }
}
