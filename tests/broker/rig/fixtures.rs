//! Data folders that earlier versions wrote, in `tests/fixtures/KIND/NAME`.
//!
//! With `PENSTOCK_WRITE_FIXTURE=NAME`, this version's are kept there too. One that a release has written never changes.

use std::fs;
use std::path::{Path, PathBuf};

use super::Broker;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures");

/// Those of one kind, which all hold the same.
pub struct Fixtures(pub &'static str);

impl Fixtures {
    pub fn folders(&self) -> Vec<PathBuf> {
        let entries = fs::read_dir(Path::new(ROOT).join(self.0)).unwrap();
        let folders: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
        assert!(!folders.is_empty());
        folders
    }

    pub fn keep_if_asked(&self, broker: &Broker) {
        if let Some(name) = std::env::var_os("PENSTOCK_WRITE_FIXTURE") {
            let kept = Path::new(ROOT).join(self.0).join(name);
            assert!(!kept.exists(), "{kept:?} exists; a fixture is never written over");
            copy(&broker.data_folder(), &kept);
        }
    }
}

impl Broker {
    pub fn prepare_with_copy_of(folder: &Path) -> Self {
        let broker = Self::prepare();
        copy(folder, &broker.data_folder());
        broker
    }
}

/// Without the reserves, which hold nothing.
fn copy(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap).filter(|entry| entry.file_name() != "reserve") {
        match entry.path().is_dir() {
            true => copy(&entry.path(), &to.join(entry.file_name())),
            false => _ = fs::copy(entry.path(), to.join(entry.file_name())).unwrap(),
        }
    }
}
