//! Runs the clients' futures on the simulator's thread, in a fixed order.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Wake, Waker};

use futures_lite::future::BoxedLocal;

struct Woken(AtomicBool);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Ordering::Relaxed);
    }
}

#[derive(Default)]
pub struct Tasks(Vec<(Arc<Woken>, BoxedLocal<()>)>);

impl Tasks {
    pub fn spawn(&mut self, task: impl Future + 'static) {
        self.0.push((Arc::new(Woken(true.into())), Box::pin(async { drop(task.await) })));
    }

    pub fn unfinished(&self) -> usize {
        self.0.len()
    }

    pub fn run_woken(&mut self) {
        self.0.retain_mut(|(woken, task)| {
            !woken.0.swap(false, Ordering::Relaxed)
                || task.as_mut().poll(&mut Context::from_waker(&Waker::from(Arc::clone(woken)))).is_pending()
        });
    }
}
