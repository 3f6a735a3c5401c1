//! Runs the targets of `tests/parsers` under libFuzzer.

#[path = "../../tests/parsers/targets/mod.rs"]
pub mod targets;

use std::fs;
use std::path::Path;

/// Writes a target's seeds to the folder that `cargo fuzz run` takes its corpus from.
pub fn sow(name: &str, target: &targets::Target) {
    let corpus = Path::new(env!("CARGO_MANIFEST_DIR")).join("corpus").join(name);
    fs::create_dir_all(&corpus).expect("the corpus folder can be made");
    for (number, seed) in (target.seeds)().into_iter().enumerate() {
        fs::write(corpus.join(format!("seed-{number}")), seed).expect("a seed can be written");
    }
}

#[macro_export]
macro_rules! fuzz {
    ($target:ident) => {
        libfuzzer_sys::fuzz_target!(
            init: $crate::sow(env!("CARGO_BIN_NAME"), &$crate::targets::$target),
            |input: &[u8]| {
                _ = ($crate::targets::$target.check)(input);
            }
        );
    };
}
