//! The command line, one file for each command.
//!
//! It may use every other folder. A command that fails prints one line to standard error and exits with 1.

mod cluster_recover;
mod data_repair;
mod data_verify;
mod serve;
mod settings;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// A drop-in replacement for Apache Kafka that flushes every acknowledged write.
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Serve(serve::Arguments),
    /// Work on a cluster.
    #[command(subcommand)]
    Cluster(ClusterCommand),
    /// Work on a stopped node's data folders.
    #[command(subcommand)]
    Data(DataCommand),
}

#[derive(Subcommand)]
enum DataCommand {
    Verify(data_verify::Arguments),
    Repair(data_repair::Arguments),
}

#[derive(Subcommand)]
enum ClusterCommand {
    Recover(cluster_recover::Arguments),
}

pub fn run() -> ExitCode {
    let result = match Cli::parse().command {
        Command::Serve(arguments) => serve::run(&arguments),
        Command::Cluster(ClusterCommand::Recover(arguments)) => cluster_recover::run(&arguments),
        Command::Data(DataCommand::Verify(arguments)) => data_verify::run(&arguments),
        Command::Data(DataCommand::Repair(arguments)) => data_repair::run(&arguments),
    };
    result.map_or_else(
        |error| {
            eprintln!("penstock: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
