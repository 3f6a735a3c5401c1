//! One executor on a thread of its own, and its tasks and timers.

use std::pin::pin;
use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{io, thread};

use futures_lite::future;
use glommio::{Latency, LocalExecutorBuilder, Placement, Shares, TaskQueueHandle};

use super::nudge;
use super::timers::{self, Sleep};

/// How long tasks may run before the reactor looks for I/O and timers.
const TURN: Duration = Duration::from_millis(1);

/// They cost 16 bytes each until the wait is begun again, and that costs two entries in the ring.
const POLLS_PER_WAIT: usize = 256;

/// glommio's least. Files go through our own ring, so its buffers are unused.
const IO_MEMORY_BYTES: usize = 64 << 10;

/// Timers are capped so that no client's timeout overflows the clock.
const LONGEST_SLEEP: Duration = Duration::from_secs(365 * 24 * 3600);

/// Runs the future to its end on a new thread, pinned to `core` if one is given. Returns once the executor has its rings.
pub fn start<E, F: Future<Output = Result<(), E>> + 'static>(
    name: String,
    core: Option<usize>,
    main: impl FnOnce() -> F + Send + 'static,
    on_failure: impl FnOnce(E) + Send + 'static,
) -> io::Result<thread::JoinHandle<()>> {
    nudge::prepare()?;
    let (report, made) = mpsc::channel();
    let thread = thread::Builder::new().name(name).spawn(move || {
        let builder = LocalExecutorBuilder::new(core.map_or(Placement::Unbound, Placement::Fixed));
        match builder.io_memory(IO_MEMORY_BYTES).preempt_timer(TURN).make() {
            Ok(executor) => {
                // It is first polled at once, and so covers the executor's first turn too.
                executor.spawn(nudge::receive()).detach();
                drop(report.send(Ok(())));
                executor.run(with_timers(main())).unwrap_or_else(on_failure);
            }
            Err(error) => drop(report.send(Err(io::Error::from(error)))),
        }
    })?;
    made.recv().map_err(io::Error::other)?.map(|()| thread)
}

async fn with_timers<T>(main: impl Future<Output = T>) -> T {
    spawn(timers::run());
    main.await
}

/// Runs a task on this executor until it ends or the executor does.
pub fn spawn(task: impl Future<Output = ()> + 'static) {
    glommio::spawn_local(task).detach();
}

/// The same in a queue apart, which takes turns with all other tasks together. So it never waits for each busy connection,
/// and nor do the tasks that it spawns. The result is `None` if the executor ends first.
pub fn spawn_urgent<T: 'static>(task: impl Future<Output = T> + 'static) -> impl Future<Output = Option<T>> {
    thread_local! {
        static URGENT: TaskQueueHandle =
            glommio::executor().create_task_queue(Shares::default(), Latency::NotImportant, "urgent");
    }
    glommio::spawn_local_into(task, URGENT.with(|queue| *queue)).expect("the queue is never removed").detach()
}

/// Lets other tasks and I/O in, if this turn has run long.
pub async fn yield_if_needed() {
    glommio::yield_if_needed().await;
}

/// Lets other tasks and I/O in.
pub async fn yield_now() {
    glommio::executor().yield_task_queue_now().await;
}

pub async fn sleep(duration: Duration) {
    Sleep::until(Instant::now() + duration.min(LONGEST_SLEEP)).await;
}

/// `None` if the time passes first. No timer is set for work that is ready at once.
pub async fn timeout<T>(duration: Duration, work: impl Future<Output = T>) -> Option<T> {
    let expiry = async {
        sleep(duration).await;
        None
    };
    future::or(async { Some(work.await) }, expiry).await
}

/// For a wait on a descriptor beside other work, which may last for days. glommio keeps another waker at each poll,
/// so the wait is dropped and begun again now and then.
pub(super) async fn renewing<F: Future>(mut begin: impl FnMut() -> F) -> F::Output {
    let (mut wait, mut polls) = (pin!(begin()), 0);
    future::poll_fn(|context| {
        let polled = wait.as_mut().poll(context);
        polls += 1;
        if polled.is_pending() && polls % POLLS_PER_WAIT == 0 {
            wait.set(begin());
            return wait.as_mut().poll(context);
        }
        polled
    })
    .await
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;
    use std::task::Poll;

    use super::*;

    #[test]
    fn wait_that_is_polled_for_ever_holds_few_wakers_and_still_ends() {
        let (is_ready, most_wakers) = (&Cell::new(false), &Cell::new(0));
        let begin = || {
            let mut wakers = 0;
            future::poll_fn(move |_| {
                wakers += 1;
                most_wakers.set(most_wakers.get().max(wakers));
                if is_ready.get() { Poll::Ready(()) } else { Poll::Pending }
            })
        };
        let mut wait = pin!(renewing(begin));
        assert!((0..10_000).all(|_| future::block_on(future::poll_once(&mut wait)).is_none()));
        assert!(most_wakers.get() <= POLLS_PER_WAIT + 1);
        is_ready.set(true);
        assert!(future::block_on(future::poll_once(&mut wait)).is_some());
    }
}
