//! `penstock consume`.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::time::Duration;

use futures_util::future::OptionFuture;
use tokio::time::{Instant, sleep_until};

use super::connection::{Connection, Outcome};
use super::flags;
use super::interrupt::Interrupt;
use super::output::{counted, warn};
use super::record_printer::{Field, Printer};
use crate::admin::{Position, resolve};
use crate::client::{Client, Consumer, Delivery, Isolation, Retry, Span, TopicPartition, about, all_of, unanswered};
use crate::wire::{ErrorCode, Offset, PartitionIndex};

/// How often it commits, and looks for new partitions.
const CHORE_INTERVAL: Duration = Duration::from_secs(5);

/// Print a topic's records as they arrive.
#[derive(clap::Args)]
#[command(after_help = flags::POSITIONS)]
pub struct Arguments {
    topic: String,
    /// Start at the oldest record, instead of the end. A group's committed offset comes first.
    #[arg(long, conflicts_with = "offset")]
    from_beginning: bool,
    /// Start here in each partition, whatever a group has committed.
    #[arg(short, long, visible_alias = "from", value_name = "POSITION", allow_hyphen_values = true)]
    offset: Option<Position>,
    /// Stop before this in each partition, or at its present end. It starts at the oldest record unless told otherwise.
    #[arg(short, long, value_name = "POSITION", allow_hyphen_values = true)]
    until: Option<Position>,
    /// Stop after this many records.
    #[arg(short = 'n', long, value_name = "COUNT")]
    max_messages: Option<u64>,
    /// Stop when no record has come for this long, such as 10s.
    #[arg(long, value_name = "TIME", value_parser = flags::duration)]
    timeout: Option<Duration>,
    /// Only these partitions.
    #[arg(short, long = "partition", value_name = "NUMBER,...", value_delimiter = ',', value_parser = flags::partition)]
    partitions: Vec<PartitionIndex>,
    /// Only records with this key.
    #[arg(short, long, conflicts_with = "group")]
    key: Option<String>,
    /// Resume from this group's offsets, and commit what is printed. It does not join the group, which must have no members.
    #[arg(short, long)]
    group: Option<String>,
    /// Leave out the records of aborted and open transactions.
    #[arg(long)]
    read_committed: bool,
    /// What to print of each record, with tabs between.
    #[arg(long, value_name = "FIELD,...", value_delimiter = ',', default_value = "value", conflicts_with = "json")]
    print: Vec<Field>,
    #[command(flatten)]
    connection: Connection,
}

type Offsets = BTreeMap<TopicPartition, Offset>;

struct Session<'a> {
    arguments: &'a Arguments,
    client: &'a Client,
    consumer: Consumer,
    printer: Printer,
    /// After the last record that was printed or passed over.
    positions: Offsets,
    committed: Offsets,
    wanted_count: u64,
}

pub fn run(arguments: &Arguments) -> Outcome {
    arguments.connection.run(async |client| {
        let mut session = Session::start(arguments, client).await?;
        let outcome = session.follow().await;
        // What could not be written is not committed.
        let is_written = !outcome.as_ref().is_err_and(|error| error.is::<io::Error>());
        let outcome = if is_written { outcome.and(session.commit().await) } else { outcome };
        match outcome.map_err(|error| error.downcast::<io::Error>()) {
            Err(Ok(error)) if error.kind() != ErrorKind::BrokenPipe => {
                Err(format!("cannot write the output: {error}").into())
            }
            Err(Err(error)) => Err(error),
            _ => Ok(()),
        }
    })
}

impl<'a> Session<'a> {
    async fn start(arguments: &'a Arguments, client: &'a Client) -> Outcome<Self> {
        let isolation = if arguments.read_committed { Isolation::Committed } else { Isolation::Uncommitted };
        let keys = client.topic(&arguments.topic).await?.select(&arguments.partitions)?;
        let default =
            if arguments.from_beginning || arguments.until.is_some() { Position::Start } else { Position::End };
        let (mut positions, ends) = match (arguments.offset.unwrap_or(default), arguments.until) {
            (Position::Start, None) => (all_of(client.starts(&keys).await)?, Offsets::new()),
            (from, until) => {
                let bounds = all_of(client.bounds(&keys, isolation).await)?;
                let ends = OptionFuture::from(until.map(|until| resolve(client, &bounds, until))).await.transpose()?;
                (resolve(client, &bounds, from).await?, ends.unwrap_or_default())
            }
        };
        if let Some(group) = arguments.group.as_ref().filter(|_| arguments.offset.is_none()) {
            let committed = client.committed(std::slice::from_ref(group)).await.remove(group).ok_or_else(unanswered)?;
            let committed = committed.map_err(about(format!("group {group:?}")))?;
            positions.iter_mut().for_each(|(key, offset)| *offset = committed.get(key).copied().unwrap_or(*offset));
        }
        let mut consumer = Consumer::new(client, isolation);
        positions
            .iter()
            .for_each(|(key, from)| consumer.add(key.clone(), Span { from: *from, until: ends.get(key).copied() }));
        let printer = Printer::new((!arguments.connection.json).then(|| arguments.print.clone()));
        let wanted_count = arguments.max_messages.unwrap_or(u64::MAX);
        let mut session =
            Self { arguments, client, consumer, printer, positions, committed: Offsets::new(), wanted_count };
        // So that a group which takes no commit says so before anything is printed.
        session.commit().await?;
        Ok(session)
    }

    async fn follow(&mut self) -> Outcome {
        let mut interrupt = self.arguments.group.as_ref().map(|_| Interrupt::catch()).transpose()?;
        let (mut chores_at, mut heard_at) = (Instant::now() + CHORE_INTERVAL, Instant::now());
        while self.wanted_count > 0 {
            if !self.consumer.has_more_at_hand() {
                self.printer.flush()?;
            }
            let silence = OptionFuture::from(self.arguments.timeout.map(|limit| sleep_until(heard_at + limit)));
            tokio::select! {
                biased;
                Some(()) = OptionFuture::from(interrupt.as_mut().map(Interrupt::wait)) => break,
                () = sleep_until(chores_at) => {
                    self.do_chores().await?;
                    chores_at = Instant::now() + CHORE_INTERVAL;
                }
                step = self.consumer.next() => match step {
                    None => break,
                    Some(Ok(delivery)) => {
                        self.print(delivery)?;
                        heard_at = Instant::now();
                    }
                    // One who follows a topic waits out an outage.
                    Some(Err((_, error))) if self.is_endless() && Retry::may_pass(&error) && error.code != ErrorCode::UnknownTopicOrPartition => {
                        warn(format!("{error}; still trying"));
                    }
                    Some(Err((_, error))) => return Err(error.into()),
                },
                Some(()) = silence => break,
            }
        }
        Ok(())
    }

    fn is_endless(&self) -> bool {
        self.arguments.until.is_none()
    }

    fn print(&mut self, delivery: Delivery) -> io::Result<()> {
        let Delivery { partition, records, mut next, lost } = delivery;
        if lost > 0 {
            warn(format!("{} of {partition} had been deleted; going on from {next}", counted(lost, "offset")));
        }
        // An offset beyond a partition's end was moved back to the end.
        let first = if let Some(Position::Offset(offset)) = self.arguments.offset { offset } else { Offset(0) };
        let key = self.arguments.key.as_ref().map(String::as_bytes);
        for record in records.iter().filter(|it| it.offset >= first && (key.is_none() || it.key.as_deref() == key)) {
            if self.wanted_count == 0 {
                next = record.offset;
                break;
            }
            self.printer.print(&partition, record)?;
            self.wanted_count -= 1;
        }
        self.positions.insert(partition, next);
        Ok(())
    }

    async fn do_chores(&mut self) -> Outcome {
        match self.commit().await {
            Err(error) if error.downcast_ref().is_some_and(Retry::may_pass) => warn(format!("{error}; still trying")),
            outcome => outcome?,
        }
        if self.is_endless() && self.arguments.partitions.is_empty() {
            // If this fails, so do the fetches, which report it.
            for key in self.client.briefly().topic(&self.arguments.topic).await.iter().flat_map(|topic| topic.keys()) {
                if !self.positions.contains_key(&key) {
                    self.consumer.add(key.clone(), Span { from: Offset(0), until: None });
                    self.positions.insert(key, Offset(0));
                }
            }
        }
        Ok(())
    }

    async fn commit(&mut self) -> Outcome {
        self.printer.flush()?;
        if let Some(group) = self.arguments.group.as_ref().filter(|_| self.positions != self.committed) {
            self.client.commit(group, &self.positions).await?;
            self.committed = self.positions.clone();
        }
        Ok(())
    }
}
