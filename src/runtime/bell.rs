//! Wakes one task on the same executor.

use std::cell::Cell;
use std::task::{Poll, Waker};

use futures_lite::future;

/// A ring that nobody awaits yet is kept.
#[derive(Default)]
pub struct Bell {
    rung: Cell<bool>,
    waker: Cell<Option<Waker>>,
}

impl Bell {
    pub fn ring(&self) {
        self.rung.set(true);
        self.waker.take().into_iter().for_each(Waker::wake);
    }

    pub async fn wait(&self) {
        future::poll_fn(|context| {
            if self.rung.take() {
                return Poll::Ready(());
            }
            self.waker.set(Some(context.waker().clone()));
            Poll::Pending
        })
        .await;
    }
}
