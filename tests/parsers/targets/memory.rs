//! A bound on what an input makes the broker allocate. The count is the whole process's, and includes what was freed.

use std::alloc::System;

use stats_alloc::{INSTRUMENTED_SYSTEM, Region, StatsAlloc};

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

#[track_caller]
pub fn within<T>(limit_bytes: usize, work: impl FnOnce() -> T) -> T {
    let region = Region::new(ALLOCATOR);
    let result = work();
    let size_bytes = region.change().bytes_allocated;
    assert!(size_bytes <= limit_bytes, "it allocated {size_bytes} bytes, and may allocate {limit_bytes}");
    result
}
