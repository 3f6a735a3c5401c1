//! The metrics that Prometheus expects of any process.

use std::fmt;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet};
use prometheus_client::metrics::MetricType;
use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System};

use super::exposition::gauge;

#[derive(Debug)]
pub(super) struct ProcessMetrics;

impl Collector for ProcessMetrics {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let (Ok(mut system), this) = (System::new(), Pid::from_u32(std::process::id())) else { return Ok(()) };
        let wanted = ProcessRefreshKind::nothing().without_tasks().with_memory().with_cpu();
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&[this]), false, wanted);
        let Some(process) = system.process(this) else { return Ok(()) };
        encoder
            .encode_descriptor("process_cpu_seconds", "Time on a core, of all threads.", None, MetricType::Counter)?
            .encode_counter::<NoLabelSet, _, u64>(&(process.accumulated_cpu_time() as f64 / 1e3), None)?;
        let gauges = [
            (
                "process_resident_memory_bytes",
                "Memory in use, without the page cache.",
                Some(process.memory() as usize),
            ),
            ("process_start_time_seconds", "When the node started, since 1970.", Some(process.start_time() as usize)),
            ("process_open_fds", "Open descriptors.", process.open_files()),
            ("process_max_fds", "The limit on descriptors.", process.open_files_limit()),
        ];
        let mut known = gauges.into_iter().filter_map(|(name, help, value)| Some((name, help, value?)));
        known.try_for_each(|(name, help, value)| gauge(&mut encoder, name, help, value as f64))
    }
}
