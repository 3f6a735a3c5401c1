//! Unpinned threads for the system calls that can only block, such as directory work, and for long computations.

use std::{io, thread};

use super::reply::Reply;

const THREADS: usize = 4;
const QUEUE_DEPTH: usize = 256;
/// On a core that a shard keeps busy, this gives a thread a quarter of the time: it yields, and is never starved.
const BACKGROUND_NICENESS: i32 = 5;

type Job = Box<dyn FnOnce() + Send>;

#[derive(Clone)]
pub struct Workers {
    jobs: async_channel::Sender<Job>,
    skips_abandoned: bool,
}

impl Workers {
    /// Call it from an unpinned thread, whose affinity the workers inherit. They end with the last handle.
    pub fn start() -> io::Result<Self> {
        Self::spawn("worker", THREADS, || ())
    }

    /// The same at a lower priority, for work that must leave the shards their cores.
    pub fn start_in_background(name: &str, count: usize) -> io::Result<Self> {
        Self::spawn(name, count, lower_priority)
    }

    fn spawn(name: &str, count: usize, prepare: fn()) -> io::Result<Self> {
        let (sender, jobs) = async_channel::bounded::<Job>(QUEUE_DEPTH);
        for number in 0..count {
            let jobs = jobs.clone();
            thread::Builder::new().name(format!("{name}-{number}")).spawn(move || {
                prepare();
                while let Ok(job) = jobs.recv_blocking() {
                    job();
                }
            })?;
        }
        Ok(Self { jobs: sender, skips_abandoned: false })
    }

    /// For jobs that have no effect but their answer.
    pub fn skipping_abandoned(self) -> Self {
        Self { skips_abandoned: true, ..self }
    }

    pub async fn run<T: Send + 'static>(&self, job: impl FnOnce() -> io::Result<T> + Send + 'static) -> io::Result<T> {
        let (reply, answer) = Reply::pair();
        let skips_abandoned = self.skips_abandoned;
        let job = move || {
            if !(skips_abandoned && reply.is_abandoned()) {
                reply.send(job());
            }
        };
        drop(self.jobs.send(Box::new(job)).await);
        answer.await.map_err(|_| io::Error::other("the worker threads have stopped"))?
    }
}

/// Linux keeps a niceness for each thread. One that may not change it works all the same.
pub(super) fn lower_priority() {
    let _ = rustix::process::nice(BACKGROUND_NICENESS);
}
