//! The distributions that the simulator draws from.

use std::sync::LazyLock;
use std::time::Duration;

use fastrand::Rng;

const NOISE_BYTES: usize = 1 << 20;

pub trait Chance {
    fn one_in(&mut self, count: u32) -> bool;

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T;

    /// Up to `most` different items, in any order.
    fn pick_some<T: Clone>(&mut self, choices: &[T], most: usize) -> Vec<T>;

    /// From 0 to `most`, with each order of magnitude about as likely as the next.
    fn magnitude(&mut self, most: usize) -> usize;

    fn delay(&mut self, most: Duration) -> Duration;

    /// A stretch of fixed random bytes, since drawing each byte is slow in a debug build.
    fn noise(&mut self, size_bytes: usize) -> &'static [u8];
}

impl Chance for Rng {
    fn one_in(&mut self, count: u32) -> bool {
        self.u32(..count) == 0
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.usize(..choices.len())].clone()
    }

    fn pick_some<T: Clone>(&mut self, choices: &[T], most: usize) -> Vec<T> {
        let mut picked = choices.to_vec();
        self.shuffle(&mut picked);
        picked.truncate(self.usize(1..=most));
        picked
    }

    fn magnitude(&mut self, most: usize) -> usize {
        let halvings = self.u32(..=most.max(1).ilog2());
        self.usize(..=most >> halvings)
    }

    fn delay(&mut self, most: Duration) -> Duration {
        Duration::from_micros(self.u64(1..=most.as_micros() as u64))
    }

    fn noise(&mut self, size_bytes: usize) -> &'static [u8] {
        static NOISE: LazyLock<Vec<u8>> = LazyLock::new(|| {
            let mut bytes = vec![0; NOISE_BYTES];
            Rng::with_seed(0).fill(&mut bytes);
            bytes
        });
        &NOISE[self.usize(..=NOISE_BYTES - size_bytes)..][..size_bytes]
    }
}
