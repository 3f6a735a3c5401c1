//! An executor's timers, behind one of glommio's.
//!
//! glommio-ng 0.12 registers a timer anew on every poll, keeps the old ones until they expire, and scans them all on
//! every turn of the reactor. Here a timer is registered once, and only the earliest is passed on.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker};
use std::time::Instant;

use futures_lite::future;

use super::bell::Bell;

type Key = (Instant, u64);

#[derive(Default)]
struct Timers {
    waiting: RefCell<BTreeMap<Key, Waker>>,
    count: Cell<u64>,
    /// When the one timer of glommio's goes off.
    alarm: Cell<Option<Instant>>,
    alarm_is_late: Bell,
}

thread_local! {
    // Never freed, since its wakers must not be dropped after their executor.
    static TIMERS: &'static Timers = Box::leak(Box::default());
}

pub(super) struct Sleep(Key);

impl Sleep {
    pub fn until(due: Instant) -> Self {
        Self((due, TIMERS.with(|timers| timers.count.replace(timers.count.get() + 1))))
    }
}

impl Future for Sleep {
    type Output = ();

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        let (timers, due) = (TIMERS.with(|timers| *timers), self.0.0);
        if let Some(waker) = timers.waiting.borrow_mut().get_mut(&self.0) {
            waker.clone_from(context.waker());
            return Poll::Pending;
        }
        if due <= Instant::now() {
            return Poll::Ready(());
        }
        timers.waiting.borrow_mut().insert(self.0, context.waker().clone());
        if timers.alarm.get().is_none_or(|alarm| due < alarm) {
            timers.alarm_is_late.ring();
        }
        Poll::Pending
    }
}

impl Drop for Sleep {
    fn drop(&mut self) {
        let waker = TIMERS.with(|timers| timers.waiting.borrow_mut().remove(&self.0));
        drop(waker);
    }
}

/// Must run on every executor that sleeps.
pub(super) async fn run() {
    let timers = TIMERS.with(|timers| *timers);
    loop {
        let now = Instant::now();
        let expired: Vec<_> = timers.waiting.borrow_mut().extract_if(..=(now, u64::MAX), |_, _| true).collect();
        expired.into_iter().for_each(|(_, waker)| waker.wake());
        timers.alarm.set(timers.waiting.borrow().keys().next().map(|(due, _)| *due));
        let Some(due) = timers.alarm.get() else {
            timers.alarm_is_late.wait().await;
            continue;
        };
        // Whatever wakes this task ends the wait, so that glommio's timer is polled only once.
        let mut wait = pin!(future::or(timers.alarm_is_late.wait(), glommio::timer::sleep(due - now)));
        let mut is_polled = false;
        future::poll_fn(|context| {
            if std::mem::replace(&mut is_polled, true) { Poll::Ready(()) } else { wait.as_mut().poll(context) }
        })
        .await;
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;
    use std::{io, sync};

    use super::*;
    use crate::runtime::executor;

    #[test]
    fn timer_is_registered_once_and_an_earlier_one_overtakes_it() {
        let (sender, counts) = sync::mpsc::channel();
        let main = move || async move {
            let count = || TIMERS.with(|timers| timers.waiting.borrow().len());
            let mut long = Box::pin(executor::sleep(Duration::from_secs(3600)));
            for _ in 0..3 {
                assert!(executor::timeout(Duration::from_millis(1), &mut long).await.is_none());
            }
            let while_waiting = count();
            drop(long);
            sender.send((while_waiting, count())).map_err(io::Error::other)
        };
        executor::start("test".into(), None, main, |error| panic!("{error}")).unwrap();
        assert_eq!(counts.recv_timeout(Duration::from_secs(60)), Ok((1, 0)));
    }
}
