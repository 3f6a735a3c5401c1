//! A disk that keeps what POSIX promises and no more.
//!
//! Bytes are durable after a flush of their file or a completed journal write, and names after a flush of their folder.
//! The rest outlives a process, and is at the mercy of the next power cut. It knows nothing of what the files mean.

mod file;
mod marks;
mod rules;
mod tree;

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use bytes::Bytes;
use fastrand::Rng;
use penstock::runtime::chunk::BLOCK_BYTES;
use penstock::runtime::clock::Moment;
use penstock::runtime::disk::{Access, BlockingDisk, DiskError, DiskOp, DiskReply, FileRef, Space};
use penstock::wire::NodeId;

use self::file::File;
pub use self::marks::Mark;
use self::rules::check_alignment;
pub use self::rules::{UsedFiles, check_no_overlap};
use self::tree::Tree;
use crate::chance::Chance;
use crate::tally::{Tally, trace};

pub const ROOT: &str = "/data";
/// A node uses the first, or both. Each is a file system of its own.
pub const ROOTS: [&str; 2] = [ROOT, "/more"];
const TOTAL_BYTES: u64 = 1 << 40;

pub struct Disk {
    /// Until then, no operation of a running process is carried out.
    pub stalled_until: Moment,
    /// Set when a write or a cut begins more than a block before a segment's flushed end.
    pub has_reused_blocks: bool,
    pub segment_read_count: u64,
    /// Every operation in this data folder fails.
    pub broken_root: Option<&'static str>,
    /// Something other than an index was damaged on purpose.
    pub is_spoilt: bool,
    pub has_been_full: bool,
    /// What other programs have left of each data folder's file system.
    capacities: BTreeMap<&'static str, usize>,
    owner: NodeId,
    tree: Tree,
    /// Those in the journal and segment writes of this disk, and of the machine's earlier ones.
    written: BTreeSet<Mark>,
    random: Rng,
    tally: Tally,
    /// This many more operations succeed, and the next fails.
    failing_after: Option<usize>,
    has_failed: bool,
    has_failed_a_read: bool,
}

impl Disk {
    pub fn new(owner: NodeId, random: Rng, tally: Tally) -> Self {
        let (stalled_until, written) = Default::default();
        Self {
            stalled_until,
            broken_root: None,
            is_spoilt: false,
            has_been_full: false,
            capacities: BTreeMap::new(),
            owner,
            tree: Tree::new(),
            written,
            has_reused_blocks: false,
            segment_read_count: 0,
            random,
            tally,
            failing_after: None,
            has_failed: false,
            has_failed_a_read: false,
        }
    }

    /// Puts other contents in, or none, and gives those that were there.
    pub fn swap(&mut self, contents: Option<Tree>) -> Tree {
        std::mem::replace(&mut self.tree, contents.unwrap_or_else(Tree::new))
    }

    pub fn has_written(&self, mark: Mark) -> bool {
        self.written.contains(&mark)
    }

    pub fn stop_failing(&mut self) {
        (self.failing_after, self.broken_root) = (None, None);
    }

    /// Another program takes all but this much.
    pub fn fill(&mut self, root: &'static str, free_bytes: usize) {
        trace(format_args!("{} has {free_bytes} bytes left in {root}", self.owner));
        self.capacities.insert(root, self.tree.used_bytes(Path::new(root)) + free_bytes);
        self.has_been_full = true;
    }

    pub fn free_space(&mut self) {
        self.capacities.clear();
    }

    fn free_bytes(&self, path: &Path) -> Option<usize> {
        let (root, capacity) = self.capacities.iter().find(|(root, _)| path.starts_with(root))?;
        Some(capacity.saturating_sub(self.tree.used_bytes(Path::new(root))))
    }

    /// A write that does not fit is carried out as far as it does.
    fn check_space(&mut self, op: &DiskOp) -> io::Result<()> {
        let (file, end) = match op {
            DiskOp::Write { file, position, parts } => {
                (file, *position as usize + parts.iter().map(Bytes::len).sum::<usize>())
            }
            DiskOp::Allocate { file, size_bytes } => (file, *size_bytes as usize),
            DiskOp::Create(file) => (file, 1),
            _ => return Ok(()),
        };
        let Some(free_bytes) = self.free_bytes(file.path()) else { return Ok(()) };
        let most_bytes = self.tree.used_bytes(file.path()) + free_bytes / BLOCK_BYTES * BLOCK_BYTES;
        if end <= most_bytes {
            return Ok(());
        }
        if let DiskOp::Write { position, parts, .. } = op
            && let Some(size_bytes @ 1..) = most_bytes.checked_sub(*position as usize)
        {
            self.open(file)?.write(*position as usize, &parts.concat()[..size_bytes]);
        }
        self.tally.count("operations without space");
        Err(ErrorKind::StorageFull.into())
    }

    pub fn fail_after(&mut self, operations: usize) {
        self.failing_after = Some(operations);
    }

    /// Whether an operation was made to fail since the last [`Self::mend`].
    pub fn has_failed(&self) -> bool {
        self.has_failed
    }

    /// Whether work should have ended so. It ends at the first failure, unless that is of a read, which may be tried again.
    pub fn accounts_for<T, E>(&self, result: &Result<T, E>) -> bool {
        result.is_err() == self.has_failed || self.has_failed_a_read()
    }

    pub fn has_failed_a_read(&self) -> bool {
        self.has_failed && self.has_failed_a_read
    }

    pub fn mend(&mut self) {
        (self.failing_after, self.broken_root, self.has_failed) = (None, None, false);
    }

    /// Carries out none, some or all of an operation whose process has died, and makes nothing durable.
    pub fn abandon(&mut self, op: &DiskOp) {
        trace(format_args!("  {} abandoned: {}", self.owner, describe(op)));
        let (is_whole, mut random) = (self.random.bool(), self.random.fork());
        self.note_marks(op);
        // Nobody is left to hear of a failure.
        let _unheard = match op {
            DiskOp::Write { file, position, parts } => self.open(file).map(|file| {
                let bytes = parts.concat();
                let blocks = bytes.chunks(BLOCK_BYTES).zip((*position as usize..).step_by(BLOCK_BYTES));
                blocks.filter(|_| is_whole || random.bool()).for_each(|(block, start)| file.write(start, block));
            }),
            DiskOp::RemoveFolder(path) if !is_whole => {
                self.tree.walk(path).iter().filter(|_| random.bool()).try_for_each(|file| self.tree.remove(file))
            }
            DiskOp::Sync(_) | DiskOp::SyncFolder(_) => Ok(()),
            _ if is_whole => self.execute(op).map(drop),
            _ => Ok(()),
        };
    }

    pub fn cut_power(&mut self) {
        let (blocks, names) = self.tree.cut_power(&mut self.random);
        self.tally.add("blocks torn", blocks as u64);
        self.tally.add("names forgotten", names as u64);
    }

    pub fn list(&self, folder: &Path) -> Vec<String> {
        self.tree.list(folder).unwrap_or_default()
    }

    /// Every file whose name ends in this way.
    pub fn files(&self, suffix: &str) -> Vec<PathBuf> {
        let mut paths: Vec<_> = ROOTS.iter().flat_map(|root| self.tree.walk(Path::new(root))).collect();
        paths.retain(|path| path.to_string_lossy().ends_with(suffix));
        paths
    }

    /// The names in all data folders, each with its path.
    pub fn list_roots(&self) -> Vec<(String, PathBuf)> {
        let names =
            |root| self.list(Path::new(root)).into_iter().map(move |name| (name.clone(), Path::new(root).join(name)));
        ROOTS.into_iter().flat_map(names).collect()
    }

    pub fn contents(&mut self, path: &Path) -> Vec<u8> {
        self.tree.file(path).expect("the file exists").bytes().to_vec()
    }

    /// The disk notices one time in three, and then fails every read of that block.
    pub fn flip_bit(&mut self, path: &Path, position: usize) {
        trace(format_args!("flipped a bit of {path:?} at {position}"));
        self.note_spoilt(path);
        let mut bytes = self.contents(path);
        bytes[position] ^= 1 << self.random.u8(..8);
        let file = self.tree.file(path).expect("the file exists");
        file.replace(bytes);
        if self.random.one_in(3) {
            trace(format_args!("  and its block cannot be read"));
            file.lose_block_at(position);
        }
    }

    pub fn lose_last_block(&mut self, path: &Path) {
        self.note_spoilt(path);
        let file = self.tree.file(path).expect("the file exists");
        file.lose_block_at(file.bytes().len() - 1);
    }

    pub fn lose(&mut self, path: &Path) {
        trace(format_args!("lost {path:?}"));
        self.note_spoilt(path);
        self.tree.remove(path).expect("the file exists");
        // No power cut brings it back.
        self.tree.sync_folder(path.parent().expect("it is in a folder")).expect("the folder exists");
    }

    fn note_spoilt(&mut self, path: &Path) {
        self.is_spoilt |= path.extension().is_none_or(|suffix| suffix != "marks");
    }

    /// Loses a file, cuts it short, or spoils some of it.
    pub fn damage(&mut self, path: &Path) {
        let mut bytes = self.contents(path);
        if bytes.is_empty() || self.random.one_in(6) {
            return self.lose(path);
        }
        // Headers come first, and are where damage can mislead.
        let start = self.random.magnitude(bytes.len() - 1);
        let size_bytes = self.random.magnitude((bytes.len() - start).min(2 * BLOCK_BYTES));
        match self.random.u8(..5) {
            0 => bytes.truncate(start),
            1 => bytes[start..][..size_bytes].fill(self.random.pick(&[0, 0x7f, 0xff])),
            2 => bytes[start..][..size_bytes].copy_from_slice(self.random.noise(size_bytes)),
            _ => return self.flip_bit(path, start),
        }
        self.note_spoilt(path);
        trace(format_args!("damaged {path:?} from {start}"));
        self.tree.file(path).expect("the file exists").replace(bytes);
    }

    fn note_marks(&mut self, op: &DiskOp) {
        if let DiskOp::Write { file, parts, .. } = op
            && file.access() != Access::Buffered
        {
            self.written.extend(Mark::all_in(&parts.concat()));
        }
    }

    fn note_segment_use(&mut self, op: &DiskOp) {
        match op {
            DiskOp::Read { file, .. } if file.access() == Access::Segment => self.segment_read_count += 1,
            DiskOp::Write { file, position, .. } | DiskOp::SetLength { file, size_bytes: position }
                if file.access() == Access::Segment =>
            {
                let next_block = *position as usize + BLOCK_BYTES;
                self.has_reused_blocks |= self.open(file).is_ok_and(|file| file.durable_bytes() > next_block);
            }
            _ => {}
        }
    }

    fn execute(&mut self, op: &DiskOp) -> io::Result<DiskReply> {
        self.check_space(op)?;
        self.note_segment_use(op);
        self.note_marks(op);
        self.tally.add("drafts renamed", matches!(op, DiskOp::Rename { from, .. } if is_draft(from)).into());
        self.tally.add("drafts removed", matches!(op, DiskOp::RemoveFile(path) if is_draft(path)).into());
        match op {
            DiskOp::Read { file, position, size_bytes } => {
                let bytes = self.open(file)?.read(*position as usize, *size_bytes).map(Bytes::copy_from_slice);
                self.tally.add("reads of bad blocks", bytes.is_none().into());
                return bytes.map(Into::into).ok_or(io::Error::from_raw_os_error(libc::EIO));
            }
            DiskOp::List(folder) => return Ok(DiskReply { names: self.tree.list(folder)?, ..DiskReply::default() }),
            DiskOp::Measure(root) => {
                let usable_bytes = self.free_bytes(root).map_or(TOTAL_BYTES, |free_bytes| free_bytes as u64);
                return Ok(DiskReply {
                    space: Space { total_bytes: TOTAL_BYTES, usable_bytes },
                    ..DiskReply::default()
                });
            }
            DiskOp::Create(file) => self.tree.create(file.path())?,
            DiskOp::Allocate { file, size_bytes } => {
                if self.open(file).is_err() {
                    self.tree.create(file.path())?;
                }
                let file = self.open(file)?;
                file.set_length(file.bytes().len().max(*size_bytes as usize));
                file.sync();
            }
            DiskOp::Write { file, position, parts } if file.access() == Access::Journal => {
                self.open(file)?.write_through(*position as usize, &parts.concat());
            }
            DiskOp::Write { file, position, parts } => self.open(file)?.write(*position as usize, &parts.concat()),
            DiskOp::SetLength { file, size_bytes } => self.open(file)?.set_length(*size_bytes as usize),
            DiskOp::Sync(file) => self.open(file)?.sync(),
            DiskOp::SyncFolder(folder) => self.tree.sync_folder(folder)?,
            DiskOp::Rename { from, to } => self.tree.rename(from, to)?,
            DiskOp::RemoveFolder(path) | DiskOp::RemoveFile(path) => self.tree.remove(path)?,
        }
        Ok(DiskReply::default())
    }

    /// A flush that fails may lose all that it covered, and the next one would report success.
    fn fail(&mut self, op: &DiskOp) -> io::Error {
        (self.has_failed, self.has_failed_a_read) = (true, matches!(op, DiskOp::Read { .. }));
        self.abandon(op);
        let mut random = self.random.fork();
        if let DiskOp::Sync(file) = op
            && let Ok(file) = self.open(file)
        {
            file.tear(&mut random);
        }
        io::Error::from_raw_os_error(libc::EIO)
    }

    fn open(&mut self, file: &FileRef) -> io::Result<&mut File> {
        let path = file.draft_path().filter(|draft| self.tree.file(draft).is_ok()).unwrap_or(file.path());
        if file.is_retired() { Err(ErrorKind::NotFound.into()) } else { self.tree.file(path) }
    }
}

impl BlockingDisk for Disk {
    fn run(&mut self, op: DiskOp) -> Result<DiskReply, DiskError> {
        check_alignment(&op);
        let is_broken = self.broken_root.is_some_and(|root| op.failed(ErrorKind::Other.into()).path.starts_with(root));
        let is_due = self.failing_after == Some(0) || is_broken;
        self.failing_after = self.failing_after.and_then(|operations| operations.checked_sub(1));
        let result = if is_due { Err(self.fail(&op)) } else { self.execute(&op) };
        trace(format_args!("  {} {}{}", self.owner, describe(&op), if result.is_ok() { "" } else { " FAILED" }));
        result.map_err(|cause| op.failed(cause))
    }
}

/// Whether it is a segment that compaction is writing.
pub fn is_draft(path: &Path) -> bool {
    path.extension().is_some_and(|suffix| suffix == "compacted")
}

/// Without the bytes of a write.
fn describe(op: &DiskOp) -> impl std::fmt::Display {
    std::fmt::from_fn(move |formatter| {
        let DiskError { action, path, .. } = op.failed(ErrorKind::Other.into());
        write!(formatter, "{action} {}", path.display())?;
        match op {
            DiskOp::Write { position, parts, .. } => write!(formatter, " {position}+{}", parts.concat().len()),
            DiskOp::Read { position, size_bytes, .. } => write!(formatter, " {position}+{size_bytes}"),
            DiskOp::SetLength { size_bytes, .. } => write!(formatter, " to {size_bytes}"),
            DiskOp::Rename { to, .. } => write!(formatter, " to {}", to.display()),
            _ => Ok(()),
        }
    })
}
