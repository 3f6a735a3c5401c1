//! The command line.

use std::ops::RangeInclusive;
use std::path::PathBuf;

use clap::{Parser, ValueEnum, value_parser};

use crate::workload::Workload;

const SCALES: RangeInclusive<f64> = 0.001..=100.0;
const DAY_S: u64 = 24 * 60 * 60;

/// Runs workloads on Penstock and on Apache Kafka, on the same cores, and compares them.
#[derive(Debug, Parser)]
#[command(name = "bench/run", bin_name = "bench/run")]
pub struct Options {
    /// The workloads to run [default: keyed tiny bulk latency replay start partitions]
    pub(crate) workloads: Vec<Workload>,

    /// Run every workload
    #[arg(long, conflicts_with = "workloads")]
    pub(crate) all: bool,

    /// Run each workload this often, on the brokers in turn, and report the median
    #[arg(long, default_value_t = 1, value_parser = value_parser!(u32).range(1..))]
    pub(crate) repeats: u32,

    /// Where the table, the JSON and the plots go [default: target/bench-results]
    #[arg(long, value_name = "FOLDER")]
    pub(crate) out: Option<PathBuf>,

    /// Multiply the data, lag, keys and partition counts that workloads fix, for a quick look
    #[arg(long, value_name = "FACTOR", default_value_t = 1.0, value_parser = parse_scale)]
    pub(crate) scale: f64,

    /// Measure one of the two brokers
    #[arg(long, value_name = "BROKER")]
    pub(crate) only: Option<Contender>,

    /// How long to measure
    #[arg(long, default_value_t = 15, value_parser = value_parser!(u64).range(1..=DAY_S))]
    pub(crate) seconds: u64,

    /// How long to load the broker before measuring [default: 5 for Penstock, otherwise 45; three times that on three nodes; 65 for Penstock's latency]
    #[arg(long, value_name = "SECONDS", value_parser = value_parser!(u64).range(0..=DAY_S))]
    pub(crate) warm_up_seconds: Option<u64>,

    /// The longest to wait for idle nodes' CPU use to level off
    #[arg(long, value_name = "SECONDS", default_value_t = 300, value_parser = value_parser!(u64).range(0..=DAY_S))]
    pub(crate) settle_seconds: u64,

    /// Cut a run short when it has written this much; keyed3 and bulk3 delete topics to stay below it
    #[arg(long, value_name = "GB", default_value_t = 30, value_parser = value_parser!(u32).range(1..))]
    pub(crate) max_gb: u32,

    /// A folder on the disk to measure [default: target/bench]
    #[arg(long, value_name = "FOLDER")]
    pub(crate) data_dir: Option<PathBuf>,

    /// Run this Penstock binary instead of building one
    #[arg(long, value_name = "FILE")]
    pub(crate) penstock_binary: Option<PathBuf>,

    /// A setting for Penstock alone; may be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    pub(crate) penstock_property: Vec<String>,

    /// Do not fill the page cache before each run: quicker, but unfair to Kafka
    #[arg(long)]
    pub(crate) skip_cache_fill: bool,

    /// Load a broker that is already running, through topics that are deleted afterwards; of a list, the first is used
    #[arg(long, value_name = "HOST:PORT", value_parser = first_address)]
    #[arg(conflicts_with_all = ["only", "data_dir", "penstock_binary", "penstock_property", "skip_cache_fill", "settle_seconds"])]
    pub(crate) bootstrap_server: Option<String>,
}

fn first_address(list: &str) -> Result<String, &'static str> {
    list.split(',').map(str::trim).find(|address| !address.is_empty()).map(str::to_owned).ok_or("give HOST:PORT")
}

fn parse_scale(text: &str) -> Result<f64, String> {
    let scale = text.parse().ok().filter(|scale| SCALES.contains(scale));
    scale.ok_or_else(|| format!("give a number from {} to {}", SCALES.start(), SCALES.end()))
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Contender {
    Penstock,
    Kafka,
}
