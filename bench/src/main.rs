//! The program behind `bench/run`.

use std::process::ExitCode;

use clap::Parser;
use penstock_bench::{Options, Report};

fn main() -> ExitCode {
    let options = Options::parse();
    let mut report = Report::default();
    let outcome = penstock_bench::exit_cleanly_on_signals().and_then(|()| penstock_bench::run(&options, &mut report));
    print!("{report}");
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
