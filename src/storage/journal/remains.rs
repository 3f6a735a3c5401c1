//! Reads what is left of a damaged journal.

use super::record::Framed;
use super::round::Round;
use super::{FileNumber, JournalHome, SUFFIX};
use crate::runtime::chunk::BLOCK_BYTES;
use crate::runtime::disk::{BlockingDisk, DiskOp};
use crate::storage::StorageError;
use crate::storage::bad_blocks::read_around;

/// Hands over the records of every whole round in the files that the newest asks for, in order.
pub fn read_remains(
    disk: &mut dyn BlockingDisk,
    home: &JournalHome,
    mut take: impl FnMut(FileNumber, Framed),
) -> Result<(), StorageError> {
    let names = match disk.run(DiskOp::List(home.folder.clone())) {
        Err(error) if error.is_not_found() => Vec::new(),
        listed => listed?.names,
    };
    let mut files: Vec<Vec<Round>> = Vec::new();
    for number in names.iter().rev().filter_map(|name| FileNumber::from_name(name, SUFFIX)) {
        if files.iter().find_map(|rounds| rounds.last()).is_some_and(|newest| number < newest.header.oldest_file) {
            break;
        }
        let contents = read_around(disk, &home.file(number), 0, usize::MAX)?.bytes;
        let positions = (0..contents.len()).step_by(BLOCK_BYTES);
        files.push(positions.filter_map(|position| Round::parse(&contents, position, home.salt, number)).collect());
    }
    for mut round in files.into_iter().rev().flatten() {
        while let Ok(record) = Framed::decode(&mut round.body) {
            take(round.header.file, record);
        }
    }
    Ok(())
}
