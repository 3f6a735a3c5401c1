//! Unpinned threads for the system calls that can only block, such as directory work.

use std::{io, thread};

use super::reply::Reply;

const THREADS: usize = 4;
const QUEUE_DEPTH: usize = 256;

type Job = Box<dyn FnOnce() + Send>;

#[derive(Clone)]
pub struct Workers(async_channel::Sender<Job>);

impl Workers {
    /// Call it from an unpinned thread, whose affinity the workers inherit. They end with the last handle.
    pub fn start() -> io::Result<Self> {
        let (sender, jobs) = async_channel::bounded::<Job>(QUEUE_DEPTH);
        for number in 0..THREADS {
            let jobs = jobs.clone();
            thread::Builder::new().name(format!("worker-{number}")).spawn(move || {
                while let Ok(job) = jobs.recv_blocking() {
                    job();
                }
            })?;
        }
        Ok(Self(sender))
    }

    pub async fn run<T: Send + 'static>(&self, job: impl FnOnce() -> io::Result<T> + Send + 'static) -> io::Result<T> {
        let (reply, answer) = Reply::pair();
        drop(self.0.send(Box::new(move || reply.send(job()))).await);
        answer.await.map_err(|_| io::Error::other("the worker threads have stopped"))?
    }
}
