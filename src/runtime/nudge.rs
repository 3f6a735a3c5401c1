//! Wakes executors that have gone to sleep with work left.
//!
//! glommio-ng 0.12 takes a turn that was pre-empted before its first task for a turn with nothing to do, and sleeps until
//! the next event. That happens when the kernel sets the thread aside just then. A timer would not do as a cure, since
//! the turn in which it goes off can end the same way.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::task::{Poll, Waker};
use std::time::Duration;
use std::{io, thread};

use futures_lite::future;

/// The longest that such a sleep lasts.
const INTERVAL: Duration = Duration::from_millis(100);
/// An executor with this many turns in one interval is in use. Heartbeats alone stay below it, so an idle node stays cheap.
const BUSY_TURNS: u32 = 20;
/// One that is in use is looked at this often in the next interval, and nudged if it has stood still.
const LOOKS: u32 = 50;

struct Watched {
    waker: Waker,
    turns: Arc<AtomicU32>,
    turns_at_interval: u32,
    turns_at_look: u32,
    is_busy: bool,
}

/// One for each executor. They are never dropped, since a waker must not be after its executor.
static WATCHED: Mutex<Vec<Watched>> = Mutex::new(Vec::new());

thread_local! {
    static TURNS: Arc<AtomicU32> = Arc::default();
}

/// This executor has done a piece of work.
pub fn note_turn() {
    TURNS.with(|turns| turns.fetch_add(1, Ordering::Relaxed));
}

/// Starts the one thread that nudges, unless it runs already.
pub(super) fn prepare() -> io::Result<()> {
    static STARTED: OnceLock<Result<(), io::ErrorKind>> = OnceLock::new();
    let start = || thread::Builder::new().name("nudge".into()).spawn(watch);
    Ok((*STARTED.get_or_init(|| start().map(drop).map_err(|error| error.kind())))?)
}

/// A task for every executor.
pub(super) async fn receive() {
    let waker = future::poll_fn(|context| Poll::Ready(context.waker().clone())).await;
    let turns = TURNS.with(Arc::clone);
    watched().push(Watched { waker, turns, turns_at_interval: 0, turns_at_look: 0, is_busy: false });
    future::pending().await
}

fn watched() -> MutexGuard<'static, Vec<Watched>> {
    WATCHED.lock().unwrap_or_else(PoisonError::into_inner)
}

fn watch() {
    loop {
        watched().iter_mut().for_each(Watched::begin_interval);
        let looks = if watched().iter().any(|executor| executor.is_busy) { LOOKS } else { 1 };
        for _ in 0..looks {
            thread::sleep(INTERVAL / looks);
            watched().iter_mut().for_each(Watched::look);
        }
    }
}

impl Watched {
    fn begin_interval(&mut self) {
        let turns = self.turns.load(Ordering::Relaxed);
        self.is_busy = turns.wrapping_sub(std::mem::replace(&mut self.turns_at_interval, turns)) >= BUSY_TURNS;
        self.waker.wake_by_ref();
    }

    fn look(&mut self) {
        let turns = self.turns.load(Ordering::Relaxed);
        if std::mem::replace(&mut self.turns_at_look, turns) == turns && self.is_busy {
            self.waker.wake_by_ref();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::task::Wake;

    use super::*;

    #[derive(Default)]
    struct Nudges(AtomicU32);

    impl Wake for Nudges {
        fn wake(self: Arc<Self>) {
            self.0.fetch_add(1, Ordering::Relaxed);
        }
    }

    #[test]
    fn only_an_executor_that_is_in_use_and_stands_still_is_nudged_within_an_interval() {
        let nudges_after = |turns_before, turns_between_looks| {
            let (nudges, turns) = (Arc::new(Nudges::default()), Arc::new(AtomicU32::new(turns_before)));
            let waker = Arc::clone(&nudges).into();
            let mut executor = Watched { waker, turns, turns_at_interval: 0, turns_at_look: 0, is_busy: false };
            executor.begin_interval();
            for _ in 0..3 {
                executor.turns.fetch_add(turns_between_looks, Ordering::Relaxed);
                executor.look();
            }
            nudges.0.load(Ordering::Relaxed)
        };
        assert_eq!([nudges_after(BUSY_TURNS, 0), nudges_after(BUSY_TURNS, 1), nudges_after(1, 0)], [3, 1, 1]);
    }
}
