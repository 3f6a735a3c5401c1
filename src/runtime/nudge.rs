//! Wakes executors that have gone to sleep with work left.
//!
//! glommio-ng 0.12 takes a turn that was pre-empted before its first task for a turn with nothing to do, and sleeps until
//! the next event. That happens when the kernel sets the thread aside just then. A timer would not do as a cure, since
//! the turn in which it goes off can end the same way.

use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};
use std::{io, thread};

use futures_lite::future;

use super::load;

/// The longest that such a sleep lasts.
const INTERVAL: Duration = Duration::from_millis(100);

/// When the first nudge was sent that an executor has not answered.
type Unanswered = Arc<Mutex<Option<Instant>>>;

/// One for each executor. They are never dropped, since that must not happen after their executor.
static WAKERS: Mutex<Vec<(Waker, Unanswered)>> = Mutex::new(Vec::new());

/// Starts the one thread that nudges, unless it runs already.
pub(super) fn prepare() -> io::Result<()> {
    static STARTED: OnceLock<Result<(), io::ErrorKind>> = OnceLock::new();
    let start = || {
        thread::Builder::new().name("nudge".into()).spawn(|| {
            loop {
                thread::sleep(INTERVAL);
                for (waker, unanswered) in WAKERS.lock().unwrap_or_else(PoisonError::into_inner).iter() {
                    unanswered.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert_with(Instant::now);
                    waker.wake_by_ref();
                }
            }
        })
    };
    Ok((*STARTED.get_or_init(|| start().map(drop).map_err(|error| error.kind())))?)
}

/// A task for every executor.
pub(super) async fn receive() {
    let waker = future::poll_fn(|context| Poll::Ready(context.waker().clone())).await;
    let unanswered = Unanswered::default();
    WAKERS.lock().unwrap_or_else(PoisonError::into_inner).push((waker, Arc::clone(&unanswered)));
    future::poll_fn(|_| {
        // A reactor waits for no lock. Whoever holds this one is about to nudge again.
        unanswered.try_lock().ok().and_then(|mut since| since.take()).into_iter().for_each(load::sample);
        Poll::Pending
    })
    .await
}
