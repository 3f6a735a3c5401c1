//! One timer for a series of deadlines, nearly all of which are met.

use futures_lite::future::BoxedLocal;

use crate::runtime::clock::{Moment, Now};
use crate::runtime::executor;

/// The timer stays set between waits, and is set anew only when it goes off or an earlier deadline comes.
#[derive(Default)]
pub(super) struct Alarm(Option<(Moment, BoxedLocal<()>)>);

impl Alarm {
    pub async fn until(&mut self, deadline: Moment) {
        loop {
            if let Some((_, timer)) = self.0.as_mut().filter(|(due, _)| *due <= deadline) {
                timer.await;
            }
            let left = deadline.since(Now::read().moment);
            self.0 = (!left.is_zero()).then(|| (deadline, Box::pin(executor::sleep(left)) as _));
            if left.is_zero() {
                return;
            }
        }
    }
}
