//! A shard's stores, one for each data folder that the node started with.

use std::ops::{Index, IndexMut};

use rustc_hash::FxHashMap;

use crate::storage::{Limits, Log, Slot, Store};
use crate::wire::{DirectoryId, ReplicaId};

pub(super) struct Stores {
    all: Vec<(DirectoryId, Store)>,
    /// The replicas that are not in the first.
    homes: FxHashMap<ReplicaId, Slot>,
}

impl Stores {
    pub fn new(all: Vec<(DirectoryId, Store)>) -> Self {
        Self { all, homes: FxHashMap::default() }
    }

    pub fn slots(&self) -> impl Iterator<Item = Slot> + use<> {
        (0..self.all.len()).map(Slot)
    }

    /// Also those that have failed, and may still owe the end of a look-up.
    pub fn iter(&self) -> impl Iterator<Item = &Store> {
        self.all.iter().map(|(_, store)| store)
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Store> {
        self.all.iter_mut().map(|(_, store)| store)
    }

    pub fn online(&self) -> impl Iterator<Item = &Store> {
        self.iter().filter(|store| !store.is_abandoned())
    }

    pub fn directory(&self, slot: Slot) -> DirectoryId {
        self.all[slot.0].0
    }

    /// The folder that has or had this id, unless it has failed.
    pub fn find(&self, directory: DirectoryId) -> Option<Slot> {
        self.all.iter().position(|(id, store)| id.folder() == directory.folder() && !store.is_abandoned()).map(Slot)
    }

    pub fn note_home(&mut self, replica: ReplicaId, slot: Slot) {
        self.homes.extend((slot != Slot(0)).then_some((replica, slot)));
    }

    pub fn forget_home(&mut self, replica: ReplicaId) {
        self.homes.remove(&replica);
    }

    /// For a replica that is not here, some store that says so.
    pub fn slot_of(&self, replica: ReplicaId) -> Slot {
        self.homes.get(&replica).copied().unwrap_or(Slot(0))
    }

    pub fn of(&self, replica: ReplicaId) -> &Store {
        &self[self.slot_of(replica)]
    }

    pub fn of_mut(&mut self, replica: ReplicaId) -> &mut Store {
        let slot = self.slot_of(replica);
        &mut self[slot]
    }

    /// # Panics
    /// If the replica is not here.
    pub fn log(&self, replica: ReplicaId) -> &Log {
        self.of(replica).log(replica)
    }

    /// They differ only in the size of their journal files.
    pub fn limits(&self) -> &Limits {
        self[Slot(0)].limits()
    }
}

impl Index<Slot> for Stores {
    type Output = Store;

    fn index(&self, slot: Slot) -> &Store {
        &self.all[slot.0].1
    }
}

impl IndexMut<Slot> for Stores {
    fn index_mut(&mut self, slot: Slot) -> &mut Store {
        &mut self.all[slot.0].1
    }
}
