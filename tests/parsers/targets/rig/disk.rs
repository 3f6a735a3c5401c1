//! A disk in memory. A clone shares the files that neither changes.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use penstock::runtime::disk::{BlockingDisk, DiskError, DiskOp, DiskReply, FileRef, Space};

pub const ROOT: &str = "/data";
const FILE_MAX_BYTES: u64 = 1 << 20;

#[derive(Clone, Default)]
pub struct Disk(BTreeMap<String, Arc<Vec<u8>>>);

impl Disk {
    /// In the order of their paths.
    pub fn files_ending(&self, suffix: &str) -> impl Iterator<Item = (&str, &[u8])> {
        self.0.iter().filter(move |(path, _)| path.ends_with(suffix)).map(|(path, bytes)| (path.as_str(), &bytes[..]))
    }

    pub fn put(&mut self, path: &str, contents: Vec<u8>) {
        self.0.insert(path.into(), contents.into());
    }

    pub fn remove_folder(&mut self, folder: &str) {
        self.0.retain(|path, _| !path.strip_prefix(folder).is_some_and(|rest| rest.starts_with('/')));
    }

    fn open(&mut self, file: &FileRef) -> io::Result<&mut Arc<Vec<u8>>> {
        let draft = file.draft_path().map(text).filter(|draft| self.0.contains_key(*draft));
        let contents = self.0.get_mut(draft.unwrap_or(text(file.path()))).filter(|_| !file.is_retired());
        Ok(contents.ok_or(ErrorKind::NotFound)?)
    }

    fn grown(&mut self, file: &FileRef, least_bytes: u64) -> io::Result<&mut Vec<u8>> {
        if least_bytes > FILE_MAX_BYTES {
            return Err(ErrorKind::FileTooLarge.into());
        }
        let contents = Arc::make_mut(self.open(file)?);
        if contents.len() < least_bytes as usize {
            contents.extend_from_slice(&vec![0; least_bytes as usize - contents.len()]);
        }
        Ok(contents)
    }

    fn execute(&mut self, op: &DiskOp) -> io::Result<DiskReply> {
        match op {
            DiskOp::Create(file) => self.put(text(file.path()), Vec::new()),
            DiskOp::Write { file, position, parts } => {
                let bytes = parts.concat();
                let contents = self.grown(file, position.saturating_add(bytes.len() as u64))?;
                contents[*position as usize..][..bytes.len()].copy_from_slice(&bytes);
            }
            DiskOp::Read { file, position, size_bytes } => {
                let rest = self.open(file)?.get(*position as usize..).unwrap_or_default();
                return Ok(Bytes::copy_from_slice(&rest[..rest.len().min(*size_bytes)]).into());
            }
            DiskOp::SetLength { file, size_bytes } => self.grown(file, *size_bytes)?.truncate(*size_bytes as usize),
            DiskOp::Sync(file) => _ = self.open(file)?,
            DiskOp::SyncFolder(_) | DiskOp::Allocate { .. } => {}
            DiskOp::Measure(_) => {
                return Ok(DiskReply {
                    space: Space { total_bytes: 1 << 40, usable_bytes: 1 << 40 },
                    ..DiskReply::default()
                });
            }
            DiskOp::Rename { from, to } => {
                let moved: Vec<_> = self.0.extract_if(.., |path, _| Path::new(path).starts_with(from)).collect();
                moved.first().ok_or(ErrorKind::NotFound)?;
                self.0.extend(moved.into_iter().map(|(path, bytes)| (path.replacen(text(from), text(to), 1), bytes)));
            }
            DiskOp::RemoveFolder(folder) => self.remove_folder(text(folder)),
            DiskOp::RemoveFile(path) => _ = self.0.remove(text(path)).ok_or(ErrorKind::NotFound)?,
            DiskOp::List(folder) => {
                let prefix = format!("{}/", text(folder));
                let names = self.0.keys().filter_map(|path| path.strip_prefix(&prefix)?.split('/').next());
                let mut names: Vec<_> = names.map(str::to_owned).collect();
                names.sort();
                names.dedup();
                return Ok(DiskReply { names, ..DiskReply::default() });
            }
        }
        Ok(DiskReply::default())
    }
}

fn text(path: &Path) -> &str {
    let text = path.to_str().unwrap();
    assert!(text.starts_with(ROOT) && !text.contains("/../"), "{text:?} is outside the data folder");
    text
}

impl BlockingDisk for Disk {
    fn run(&mut self, op: DiskOp) -> Result<DiskReply, DiskError> {
        self.execute(&op).map_err(|cause| op.failed(cause))
    }
}
