//! The program behind `trials/run`.

use std::process::ExitCode;

use clap::Parser;
use penstock_trials::Options;

fn main() -> ExitCode {
    match penstock_trials::run(&Options::parse()) {
        Ok(()) => {
            println!("passed");
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("failed: {error:#}");
            ExitCode::FAILURE
        }
    }
}
