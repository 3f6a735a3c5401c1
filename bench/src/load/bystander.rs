//! A client with a topic of its own, which shows how well the broker serves others while it is busy.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use bytes::Bytes;

use super::records;
use crate::client::{Connection, Topic};

const PAUSE: Duration = Duration::from_millis(5);

pub struct Bystander {
    connection: Connection,
    topic: Topic,
}

impl Bystander {
    pub fn connect(address: &str, topic: Topic) -> Result<Self> {
        let mut bystander = Self { connection: Connection::open(address)?, topic };
        // A partition's first write costs more.
        bystander.timed_write()?;
        Ok(bystander)
    }

    /// Writes one small record after another while `work` runs. Returns its result, and the slowest write's time.
    pub fn during<T>(&mut self, work: impl FnOnce() -> Result<T>) -> Result<(T, Duration)> {
        let is_over = AtomicBool::new(false);
        thread::scope(|scope| {
            let writer = scope.spawn(|| self.write_until(&is_over));
            let outcome = work();
            is_over.store(true, Ordering::Relaxed);
            Ok((outcome?, writer.join().map_err(|_| anyhow!("the bystander panicked"))??))
        })
    }

    fn write_until(&mut self, is_over: &AtomicBool) -> Result<Duration> {
        let mut slowest = Duration::ZERO;
        while !is_over.load(Ordering::Relaxed) {
            slowest = slowest.max(self.timed_write()?);
            thread::sleep(PAUSE);
        }
        Ok(slowest)
    }

    fn timed_write(&mut self) -> Result<Duration> {
        let began = Instant::now();
        let batch = records::batch_of([(None, Bytes::from_static(b"bystander"))].into_iter())?;
        records::write(&mut self.connection, &self.topic, &batch)?;
        Ok(began.elapsed())
    }
}
