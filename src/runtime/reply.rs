//! The way back for one answer, from any shard to the task that asked.

use futures_channel::oneshot;

/// Where an answer arrives. Awaiting it gives `Err` if the [`Reply`] was dropped; tests poll it with `try_recv`.
pub type Answer<T> = oneshot::Receiver<T>;

/// The right to answer once. Sending does no I/O, so a state machine may hold one.
#[derive(Debug)]
pub struct Reply<T>(oneshot::Sender<T>);

impl<T> Reply<T> {
    pub fn pair() -> (Self, Answer<T>) {
        let (sender, answer) = oneshot::channel();
        (Self(sender), answer)
    }

    pub fn send(self, value: T) {
        // An asker that has gone, with its connection, needs no answer.
        drop(self.0.send(value));
    }

    /// Returns when the asker stops waiting.
    pub async fn abandoned(&mut self) {
        self.0.cancellation().await;
    }

    /// Whether the asker has stopped waiting.
    pub fn is_abandoned(&self) -> bool {
        self.0.is_canceled()
    }
}
