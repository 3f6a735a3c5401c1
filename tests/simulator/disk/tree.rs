//! Folders and the names in them. A change to a folder is durable only once that very folder is flushed.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use fastrand::Rng;
use penstock::runtime::chunk::BLOCK_BYTES;

use super::ROOTS;
use super::file::File;
use crate::chance::Chance;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Inode {
    File(usize),
    Folder(usize),
}

type Names = BTreeMap<String, Inode>;

/// Gives an inode a name in place of any that it had, or none. So a rename happens whole or not at all.
struct Change(Inode, Option<String>);

impl Change {
    fn apply(&self, names: &mut Names) {
        names.retain(|_, inode| *inode != self.0);
        names.extend(self.1.clone().map(|name| (name, self.0)));
    }
}

#[derive(Default)]
struct Folder {
    visible: Names,
    durable: Names,
    unflushed: Vec<Change>,
}

pub struct Tree {
    files: Vec<File>,
    /// The first are the roots.
    folders: Vec<Folder>,
}

impl Tree {
    pub fn new() -> Self {
        Self { files: Vec::new(), folders: ROOTS.map(|_| Folder::default()).into() }
    }

    pub fn file(&mut self, path: &Path) -> io::Result<&mut File> {
        match self.find(path) {
            Some(Inode::File(file)) => Ok(&mut self.files[file]),
            _ => Err(ErrorKind::NotFound.into()),
        }
    }

    pub fn list(&self, path: &Path) -> io::Result<Vec<String>> {
        Ok(self.folders[self.folder(path)?].visible.keys().cloned().collect())
    }

    /// Every file at or below a path, in order.
    pub fn walk(&self, path: &Path) -> Vec<PathBuf> {
        match self.list(path) {
            Ok(names) => names.iter().flat_map(|name| self.walk(&path.join(name))).collect(),
            Err(_) => self.find(path).map(|_| path.to_owned()).into_iter().collect(),
        }
    }

    /// In whole blocks, of the files that have a name.
    pub fn used_bytes(&self, path: &Path) -> usize {
        self.find(path).map_or(0, |inode| self.size_of(inode))
    }

    fn size_of(&self, inode: Inode) -> usize {
        match inode {
            Inode::File(file) => self.files[file].bytes().len().next_multiple_of(BLOCK_BYTES),
            Inode::Folder(folder) => self.folders[folder].visible.values().map(|inode| self.size_of(*inode)).sum(),
        }
    }

    /// With its folders. One that exists is emptied.
    pub fn create(&mut self, path: &Path) -> io::Result<()> {
        if let Ok(file) = self.file(path) {
            file.set_length(0);
            return Ok(());
        }
        for folder in path.ancestors().skip(1).collect::<Vec<_>>().into_iter().rev() {
            if ROOTS.iter().any(|root| folder.starts_with(root)) && self.find(folder).is_none() {
                self.folders.push(Folder::default());
                self.name(Inode::Folder(self.folders.len() - 1), folder)?;
            }
        }
        self.files.push(File::default());
        self.name(Inode::File(self.files.len() - 1), path)
    }

    pub fn rename(&mut self, from: &Path, to: &Path) -> io::Result<()> {
        let inode = self.find(from).ok_or(ErrorKind::NotFound)?;
        self.name(inode, to)?;
        if from.parent() != to.parent() {
            // A file system's journal makes both changes durable together.
            self.change(from, Change(inode, None))?;
            [from, to].into_iter().filter_map(Path::parent).try_for_each(|folder| self.sync_folder(folder))?;
        }
        Ok(())
    }

    /// What is in a folder goes first, name by name, so a power cut may leave any part of it.
    pub fn remove(&mut self, path: &Path) -> io::Result<()> {
        for name in self.list(path).unwrap_or_default() {
            self.remove(&path.join(name))?;
        }
        self.find(path).map_or(Ok(()), |inode| self.change(path, Change(inode, None)))
    }

    pub fn sync_folder(&mut self, path: &Path) -> io::Result<()> {
        let number = self.folder(path)?;
        let folder = &mut self.folders[number];
        folder.durable.clone_from(&folder.visible);
        folder.unflushed.clear();
        Ok(())
    }

    /// Returns how many blocks were at risk, and how many changes of names were forgotten.
    pub fn cut_power(&mut self, random: &mut Rng) -> (usize, usize) {
        let mut forgotten = 0;
        for folder in self.folders.iter_mut().filter(|folder| !folder.unflushed.is_empty()) {
            for change in folder.unflushed.drain(..) {
                if random.one_in(2) {
                    change.apply(&mut folder.durable);
                } else {
                    forgotten += 1;
                }
            }
            folder.visible.clone_from(&folder.durable);
        }
        (self.files.iter_mut().map(|file| file.tear(random)).sum(), forgotten)
    }

    fn name(&mut self, inode: Inode, path: &Path) -> io::Result<()> {
        self.change(path, Change(inode, path.file_name().map(|name| name.to_string_lossy().into_owned())))
    }

    fn change(&mut self, path: &Path, change: Change) -> io::Result<()> {
        let parent = self.folder(path.parent().ok_or(ErrorKind::NotFound)?)?;
        change.apply(&mut self.folders[parent].visible);
        self.folders[parent].unflushed.push(change);
        Ok(())
    }

    fn folder(&self, path: &Path) -> io::Result<usize> {
        match self.find(path) {
            Some(Inode::Folder(folder)) => Ok(folder),
            _ => Err(ErrorKind::NotFound.into()),
        }
    }

    fn find(&self, path: &Path) -> Option<Inode> {
        let below_root = ROOTS.iter().enumerate().find_map(|(at, root)| Some((at, path.to_str()?.strip_prefix(root)?)));
        let (root, names) = below_root.unwrap_or_else(|| panic!("{path:?} is outside the data folders"));
        names.split('/').skip(1).try_fold(Inode::Folder(root), |inode, name| match inode {
            Inode::Folder(folder) => self.folders[folder].visible.get(name).copied(),
            Inode::File(_) => None,
        })
    }
}
