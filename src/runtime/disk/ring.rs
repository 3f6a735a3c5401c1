//! A shard's own io_uring for files.

#![allow(unsafe_code)]

use std::any::Any;
use std::cell::RefCell;
use std::io::{self, ErrorKind};
use std::os::fd::{AsRawFd, RawFd};
use std::rc::Rc;

use futures_channel::oneshot;
use glommio::io::PollableFd;
use io_uring::{IoUring, opcode, squeue};
use rustc_hash::FxHashMap;

use crate::runtime::{executor, host};

/// Operations in flight. The completion queue is twice as long, so it cannot overflow.
const DEPTH: u32 = 128;

/// An operation's result, with the memory and descriptors that the kernel was using.
type Completed = (i32, Box<dyn Any>);

struct InFlight {
    resources: Box<dyn Any>,
    done: oneshot::Sender<Completed>,
    _slot: async_lock::SemaphoreGuardArc,
}

pub(super) struct Ring {
    state: RefCell<State>,
    slots: std::sync::Arc<async_lock::Semaphore>,
}

struct State {
    ring: IoUring,
    in_flight: FxHashMap<u64, InFlight>,
    submitted: u64,
}

/// Whether the kernel offers all that a ring needs. A seccomp profile may deny any one of the three calls.
pub fn probe() -> io::Result<()> {
    let mut ring = IoUring::new(2)?;
    keep_workers_on(&ring, &host::cores()?)?;
    // SAFETY: the entry names nothing.
    unsafe { ring.submission().push(&opcode::Nop::new().build()) }.map_err(io::Error::other)?;
    ring.submit_and_wait(1).map(drop)
}

/// The kernel's helper threads would otherwise ignore `taskset`.
fn keep_workers_on(ring: &IoUring, cores: &[usize]) -> io::Result<()> {
    // SAFETY: all zeros is the empty set.
    let mut set: libc::cpu_set_t = unsafe { std::mem::zeroed() };
    for core in cores {
        // SAFETY: the cores came from a set of this size.
        unsafe { libc::CPU_SET(*core, &mut set) }
    }
    ring.submitter().register_iowq_aff(&set)
}

impl Ring {
    /// The ring holds `folder_locks` until its last operation has ended, even if the process is killed. So no write of
    /// a dead broker can land after its successor has read the journal.
    pub(super) fn start(folder_locks: &[RawFd], cores: &[usize]) -> io::Result<Rc<Self>> {
        let ring = IoUring::new(DEPTH)?;
        ring.submitter().register_files(folder_locks)?;
        keep_workers_on(&ring, cores)?;
        // By default there are four for each core, and cold reads could take them all. Linux 5.14 lacks the call.
        drop(ring.submitter().register_iowq_max_workers(&mut [DEPTH, 0]));
        let completions = PollableFd::new(ring.as_raw_fd())?;
        let this = Rc::new(Self {
            state: RefCell::new(State { ring, in_flight: FxHashMap::default(), submitted: 0 }),
            slots: async_lock::Semaphore::new(DEPTH as usize).into(),
        });
        let reaper = Rc::clone(&this);
        drop(executor::spawn_urgent(async move {
            loop {
                // A wait that fails only makes us look early.
                drop(completions.readable().await);
                reaper.state.borrow_mut().reap();
            }
        }));
        Ok(this)
    }

    /// Runs one operation, and gives the resources back. If the future is dropped, the ring keeps them until the end.
    ///
    /// # Safety
    /// `resources` must own every descriptor and buffer that the entry names, and moving it must not move them.
    pub(super) async unsafe fn run<R: 'static>(&self, entry: squeue::Entry, resources: R) -> io::Result<(usize, R)> {
        let slot = self.slots.acquire_arc().await;
        let (done, completed) = oneshot::channel();
        {
            let mut state = self.state.borrow_mut();
            state.submitted += 1;
            let id = state.submitted;
            // SAFETY: what the entry names is kept in `in_flight` until its completion.
            unsafe { state.ring.submission().push(&entry.user_data(id)) }.map_err(io::Error::other)?;
            state.in_flight.insert(id, InFlight { resources: Box::new(resources), done, _slot: slot });
            state.submit()?;
            state.reap();
        }
        let (result, resources) = completed.await.map_err(io::Error::other)?;
        let count = usize::try_from(result).map_err(|_| io::Error::from_raw_os_error(-result))?;
        Ok((count, *resources.downcast().expect("an operation gets its own resources back")))
    }
}

impl State {
    fn submit(&mut self) -> io::Result<()> {
        loop {
            match self.ring.submit() {
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                submitted => return submitted.map(drop),
            }
        }
    }

    fn reap(&mut self) {
        for completion in self.ring.completion() {
            if let Some(op) = self.in_flight.remove(&completion.user_data()) {
                drop(op.done.send((completion.result(), op.resources)));
            }
        }
    }
}

impl Drop for State {
    fn drop(&mut self) {
        // The kernel may still be using these buffers.
        std::mem::forget(std::mem::take(&mut self.in_flight));
    }
}
