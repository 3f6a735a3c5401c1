//! Reads a journal back at start-up, and tells a torn end from damage.
//!
//! One round is written at a time, so only the last can be torn. A bad round with a good one after it is damage.

use std::path::Path;

use super::record::{Framed, Unreadable};
use super::round::Round;
use super::{FileNumber, JournalHome, RoundNumber, SUFFIX, marker};
use crate::runtime::chunk::BLOCK_BYTES;
use crate::runtime::disk::{BlockingDisk, DiskOp};
use crate::storage::StorageError;
use crate::storage::bad_blocks::{Salvaged, read_around};

/// What a writer needs to carry on.
#[derive(Debug, Default)]
pub struct JournalEnd {
    pub(super) live: Vec<FileNumber>,
    pub(super) free: Vec<FileNumber>,
    pub(super) last_round: RoundNumber,
    pub(super) marked: Option<FileNumber>,
}

/// The unbroken run of rounds at the start of a file.
struct Run {
    rounds: Vec<(u64, Round)>,
    end: u64,
}

/// Hands over every record that recovery needs, in order, with the file that holds it.
pub fn read(
    disk: &mut dyn BlockingDisk,
    home: &JournalHome,
    mut take: impl FnMut(FileNumber, Framed),
) -> Result<JournalEnd, StorageError> {
    let names = disk.run(DiskOp::List(home.folder.clone()))?.names;
    let numbers: Vec<_> = names.iter().filter_map(|name| FileNumber::from_name(name, SUFFIX)).collect();
    let marked = names.iter().filter_map(|name| FileNumber::from_name(name, marker::SUFFIX)).max();
    let (newest, newest_run) = find_newest(disk, home, &numbers, marked)?;
    // After kill -9 the last round may be readable and not yet durable. Nothing may be built on it until it is.
    disk.run(DiskOp::Sync(home.file(newest)))?;
    let oldest = newest_run.rounds.last().map_or(newest, |(_, round)| round.header.oldest_file);
    if oldest > newest {
        return Err(StorageError::damaged(home.file(newest).path(), 0, "its last round needs only later files"));
    }
    if !numbers.contains(&oldest) {
        return Err(StorageError::damaged(home.file(oldest).path(), 0, "the file is missing"));
    }

    let (live, free) = numbers.iter().partition(|number| (oldest..=newest).contains(number));
    let mut end = JournalEnd { live, free, last_round: RoundNumber::default(), marked };
    let (mut newest_run, mut previous) = (Some(newest_run), None);
    for &number in &end.live {
        let file = home.file(number);
        let run = newest_run.take_if(|_| number == newest).map_or_else(|| read_run(disk, home, number), Ok)?;
        let Some((_, first)) = run.rounds.first() else {
            // A spare that a restart left unused has no round, but the oldest file always has.
            previous.ok_or_else(|| StorageError::damaged(file.path(), 0, "its first round is unreadable"))?;
            continue;
        };
        if let Some((earlier, position)) = previous.filter(|_| first.header.number != end.last_round.next()) {
            return Err(broken_chain(home, earlier, position, number));
        }
        for (position, mut round) in run.rounds {
            end.last_round = round.header.number;
            while !round.body.is_empty() {
                take(number, Framed::decode(&mut round.body).map_err(|why| unreadable(file.path(), position, &why))?);
            }
        }
        previous = Some((number, run.end));
    }
    Ok(end)
}

/// A journal is born with a round, so one that has none has been lost.
fn find_newest(
    disk: &mut dyn BlockingDisk,
    home: &JournalHome,
    numbers: &[FileNumber],
    marked: Option<FileNumber>,
) -> Result<(FileNumber, Run), StorageError> {
    for &number in numbers.iter().rev().take_while(|number| Some(**number) >= marked) {
        let run = read_run(disk, home, number)?;
        if !run.rounds.is_empty() {
            return Ok((number, run));
        }
    }
    Err(match marked {
        Some(number) if numbers.contains(&number) => {
            StorageError::damaged(home.file(number).path(), 0, "its first round is unreadable")
        }
        Some(number) => StorageError::damaged(home.file(number).path(), 0, "the file is missing"),
        None => StorageError::damaged(&home.folder, 0, "it holds no journal round"),
    })
}

/// Rounds are missing between two files. Restarts skip file numbers, so any file in between may have held them.
fn broken_chain(home: &JournalHome, earlier: FileNumber, position: u64, later: FileNumber) -> StorageError {
    let name = |number| FileNumber(number).name(SUFFIX);
    let what = match (earlier.0 + 1, later.0 - 1) {
        (first, last) if first > last => "the next round is unreadable".into(),
        (only, last) if only == last => format!("the next round is unreadable, or was lost with {}", name(only)),
        (first, last) => {
            format!("the next round is unreadable, or was lost with one of {} to {}", name(first), name(last))
        }
    };
    StorageError::damaged(home.file(earlier).path(), position, what)
}

fn read_run(disk: &mut dyn BlockingDisk, home: &JournalHome, number: FileNumber) -> Result<Run, StorageError> {
    let file = home.file(number);
    let Salvaged { bytes: contents, first_bad } = read_around(disk, &file, 0, usize::MAX)?;
    // Even past the last round that can be read, since it may have held the next.
    if let Some((position, what)) = first_bad {
        return Err(StorageError::damaged(file.path(), position, what));
    }
    let parse = |position| Round::parse(&contents, position, home.salt, number);
    let (mut rounds, mut position) = (Vec::<(u64, Round)>::new(), 0);
    while let Some(round) = parse(position)
        && rounds.last().is_none_or(|(_, last)| last.header.number.next() == round.header.number)
    {
        let start = position as u64;
        position += round.size_bytes;
        rounds.push((start, round));
    }
    if (position..contents.len()).step_by(BLOCK_BYTES).any(|later| parse(later).is_some()) {
        return Err(StorageError::damaged(
            file.path(),
            position as u64,
            "a round is unreadable, and later ones are whole",
        ));
    }
    Ok(Run { rounds, end: position as u64 })
}

fn unreadable(path: &Path, position: u64, why: &Unreadable) -> StorageError {
    match why {
        Unreadable::Malformed => StorageError::damaged(path, position, "a record is malformed"),
        Unreadable::UnknownKind(kind) => {
            StorageError::TooNew { path: path.to_owned(), what: format!("record kind {kind}") }
        }
    }
}
