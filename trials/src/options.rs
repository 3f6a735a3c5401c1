//! The command line.

use std::path::PathBuf;

use clap::{Parser, Subcommand, value_parser};

use crate::rig::FileSystem;
use crate::schedule::Kind;

/// Tests the Penstock binary from outside. It needs root, for namespaces and loop devices.
#[derive(Parser)]
#[command(name = "trials/run")]
pub struct Options {
    #[command(subcommand)]
    pub(crate) trial: Trial,

    /// The binary to test [default: a release build of this checkout]
    #[arg(long, global = true, value_name = "FILE")]
    pub(crate) penstock_binary: Option<PathBuf>,

    /// A setting for every Penstock node. It may be repeated.
    #[arg(long, global = true, value_name = "KEY=VALUE")]
    pub(crate) penstock_property: Vec<String>,

    /// Where to put disk images and logs, which are kept after a failure [default: target/trials]
    #[arg(long, global = true, value_name = "FOLDER")]
    pub(crate) data_dir: Option<PathBuf>,

    /// Decides the faults, their timing and the clients' choices [default: random]
    #[arg(long, global = true)]
    pub(crate) seed: Option<u64>,
}

#[derive(Subcommand)]
pub enum Trial {
    /// Kills, pauses, partitions and fills a cluster of three, and checks every record.
    Faults {
        /// No round begins after this long.
        #[arg(long, default_value_t = 3600, value_parser = value_parser!(u32).range(1..))]
        seconds: u32,

        /// The faults to inject, separated by commas [default: all]
        #[arg(long, value_delimiter = ',')]
        faults: Vec<Kind>,
    },
    /// Restarts one node from a copy of its disk taken under load, and checks every record.
    PowerCuts {
        /// How many, shared among the file systems.
        #[arg(long, default_value_t = 50, value_parser = value_parser!(u16).range(1..))]
        cuts: u16,

        #[arg(long, value_delimiter = ',', default_value = "ext4,xfs")]
        file_systems: Vec<FileSystem>,

        /// Tests Apache Kafka with its defaults instead, which loses records.
        #[arg(long, conflicts_with_all = ["penstock_binary", "penstock_property"])]
        kafka: bool,
    },
    /// Runs a mixed load, and checks that memory, descriptors, disk use and p99 stay flat.
    Soak {
        /// The first third is a warm-up.
        #[arg(long, default_value_t = 3600, value_parser = value_parser!(u32).range(60..))]
        seconds: u32,

        #[arg(long, default_value_t = 3, value_parser = value_parser!(u8).range(1..=3))]
        nodes: u8,
    },
}
