//! One Fetch to one shard, and all that must be true of its answer.

use std::sync::Arc;
use std::time::Duration;

use penstock::shard::{Fetch, Fetched, Want, Watch};
use penstock::wire::{BatchHeader, ErrorCode, Offset, StoredBatches};

use super::connection::{Connection, Route};

/// A range of a file is sent later than it is found, and its topic may be deleted meanwhile.
const SOCKET_DELAY: Duration = Duration::from_micros(700);

#[derive(Clone, Copy, Debug)]
pub struct Wish {
    pub route: Route,
    pub offset: Offset,
    pub max_bytes: usize,
}

pub struct Got {
    pub high_watermark: Offset,
    pub batches: Vec<BatchHeader>,
}

impl Got {
    pub fn size_bytes(&self) -> usize {
        self.batches.iter().map(|batch| batch.size_bytes).sum()
    }
}

/// `None` if there was a failure, for a good reason.
pub async fn fetch_one(connection: &Connection, route: Route, offset: Offset, max_bytes: usize) -> Option<Got> {
    fetch(connection, &[Wish { route, offset, max_bytes }], max_bytes, None).await?.pop()
}

/// The wishes must be for one shard. `None` if any failed, for a good reason.
pub async fn fetch(
    connection: &Connection,
    wishes: &[Wish],
    max_bytes: usize,
    watch: Option<Arc<Watch>>,
) -> Option<Vec<Got>> {
    let (wants, known_ends): (_, Vec<_>) = wishes.iter().map(|wish| want(connection, wish)).unzip();
    let request = Fetch {
        wants,
        max_bytes,
        follower_will_do: wishes.iter().any(|wish| wish.route.is_follower),
        read_committed: false,
        watch,
    };
    let outcomes = connection.ask(wishes[0].route.place, |shard, reply, now| shard.fetch(request, reply, now)).await?;
    assert_eq!(outcomes.len(), wishes.len());
    let mut all = Vec::<Got>::new();
    for ((wish, known_end), outcome) in wishes.iter().zip(known_ends).zip(outcomes) {
        if matches!(outcome, Err(ErrorCode::OffsetOutOfRange)) && connection.may_start_at(&wish.route, wish.offset + 1)
        {
            connection.world.tally.count("fetches below the start");
            return None;
        }
        let fetched = outcome.map_err(|code| connection.check_refusal(&wish.route, code)).ok()?;
        let start = fetched.log_start_offset;
        assert!(start <= wish.offset && connection.may_start_at(&wish.route, start), "{wish:?} starts at {start}");
        let got = receive(connection, wish, &fetched).await?;
        check_position(wish, known_end, &fetched, &got);
        check_size(wish, known_end, max_bytes, all.iter().map(Got::size_bytes).sum(), &got);
        all.push(got);
    }
    Some(all)
}

/// Also gives how far the log is known to be committed before the request leaves.
fn want(connection: &Connection, wish: &Wish) -> (Want, Offset) {
    let known_end = connection.visible_end(wish.route.partition);
    let (mut history, Wish { route, offset, max_bytes }) = (connection.world.history.borrow_mut(), *wish);
    let log = history.log(route.partition);
    let last_fetched_epoch = log.batch_holding(offset + -1).and_then(|batch| batch.leader_epoch);
    let want = Want { replica: route.replica, offset, max_bytes, leader_epoch: Some(route.epoch), last_fetched_epoch };
    (want, known_end)
}

async fn receive(connection: &Connection, wish: &Wish, fetched: &Fetched) -> Option<Got> {
    let world = &connection.world;
    let mut bytes = Vec::new();
    if let Some(range) = &fetched.records.file {
        world.sleep(SOCKET_DELAY).await;
        bytes = connection.read_range(&wish.route, wish.offset, range.clone())?;
    }
    world.tally.add("bytes read from files", bytes.len() as u64);
    world.tally.add("bytes read from memory", fetched.records.memory_bytes() as u64);
    fetched.records.memory.iter().for_each(|part| bytes.extend_from_slice(part));
    world.tally.add("bytes read from followers", if wish.route.is_follower { bytes.len() as u64 } else { 0 });
    // Damage may be sent before it is found, and a consumer checks the checksums.
    if connection.is_spoilt(&wish.route) && !bytes.is_empty() {
        StoredBatches::parse(&bytes).filter(|batches| batches.checksums_match())?;
    }
    let mut history = world.history.borrow_mut();
    let (owner, batches) = history.note_read(&bytes, wish).unwrap_or((wish.route.partition, Vec::new()));
    assert_eq!(owner, wish.route.partition, "a fetch gave another partition's batches");
    history.log(owner).note_high_watermark(fetched.high_watermark);
    Some(Got { high_watermark: fetched.high_watermark, batches })
}

fn check_position(wish: &Wish, known_end: Offset, fetched: &Fetched, got: &Got) {
    let (high_watermark, end) = (got.high_watermark, got.batches.last().map_or(wish.offset, BatchHeader::next_offset));
    assert!(high_watermark >= known_end, "{wish:?}: the high watermark fell from {known_end} to {high_watermark}");
    assert_eq!(fetched.diverging_epoch, None, "{wish:?}");
    assert!(
        got.batches.is_empty() || end <= high_watermark,
        "{wish:?} read up to {end}, past the high watermark {high_watermark}"
    );
    assert!(fetched.records.more || end >= known_end, "{wish:?} stopped at {end}, and was told there is no more");
    if let Some(first) = got.batches.first() {
        assert!((first.base_offset..first.next_offset()).contains(&wish.offset), "{wish:?} began with {first:?}");
    }
}

/// The request's first batch comes whatever its size. All else must fit both limits.
fn check_size(wish: &Wish, known_end: Offset, request_max_bytes: usize, earlier_bytes: usize, got: &Got) {
    let (room_bytes, size_bytes) =
        (wish.max_bytes.min(request_max_bytes.saturating_sub(earlier_bytes)), got.size_bytes());
    let is_first_batch = earlier_bytes == 0 && got.batches.len() == 1;
    assert!(size_bytes <= room_bytes || is_first_batch, "{wish:?} got {size_bytes} bytes with room for {room_bytes}");
    assert!(earlier_bytes + size_bytes > 0 || wish.offset >= known_end, "{wish:?} got nothing, below {known_end}");
}
