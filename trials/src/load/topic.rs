//! A topic whose every record is accounted for.

use std::sync::{Arc, Mutex, MutexGuard};

use anyhow::Result;

use super::client;
use crate::judge::History;

pub const PARTITIONS: i32 = 4;

pub struct Topic {
    pub name: String,
    pub(super) number: usize,
    pub(super) bootstrap: String,
    history: Mutex<History>,
}

impl Topic {
    pub(super) fn create(bootstrap: &str, number: usize) -> Result<Arc<Self>> {
        let name = format!("round-{number}");
        let mut admin = client::admin(bootstrap)?;
        admin.create_topic(&name.clone().into(), PARTITIONS as usize)?;
        admin.describe(&name.clone().into())?;
        Ok(Arc::new(Self { name, number, bootstrap: bootstrap.to_owned(), history: Mutex::default() }))
    }

    pub fn history(&self) -> MutexGuard<'_, History> {
        self.history.lock().expect("a client panicked")
    }

    pub fn delete(&self) -> Result<()> {
        client::admin(&self.bootstrap)?.delete_topic(&self.name.clone().into())
    }
}
