//! Records on standard output, one on each line.

use std::io::{self, BufWriter, IsTerminal, StdoutLock, Write};

use jiff::Timestamp;

use super::output::{self, escaped};
use crate::admin::records::RecordView;
use crate::client::TopicPartition;
use crate::wire::Record;

const BUFFER_BYTES: usize = 64 << 10;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Field {
    Partition,
    Offset,
    Time,
    Key,
    Headers,
    Value,
}

pub struct Printer {
    /// `None` prints JSON.
    fields: Option<Vec<Field>>,
    is_terminal: bool,
    output: BufWriter<StdoutLock<'static>>,
}

impl Printer {
    pub fn new(fields: Option<Vec<Field>>) -> Self {
        let output = BufWriter::with_capacity(BUFFER_BYTES, io::stdout().lock());
        Self { fields, is_terminal: io::stdout().is_terminal(), output }
    }

    pub fn print(&mut self, partition: &TopicPartition, record: &Record) -> io::Result<()> {
        let Self { fields, is_terminal, output } = self;
        let Some(fields) = fields else {
            let json = output::json(&RecordView::new(partition, record, usize::MAX));
            return writeln!(output, "{}", json.map_err(|error| io::Error::other(error.to_string()))?);
        };
        let show = |output: &mut BufWriter<_>, bytes: Option<&[u8]>| match bytes {
            None if *is_terminal => output.write_all(b"(null)"),
            Some(bytes) if *is_terminal => bytes
                .utf8_chunks()
                .try_for_each(|chunk| write!(output, "{}{}", escaped(chunk.valid()), chunk.invalid().escape_ascii())),
            _ => output.write_all(bytes.unwrap_or_default()),
        };
        for (place, field) in fields.iter().enumerate() {
            output.write_all(if place > 0 { b"\t" } else { b"" })?;
            match field {
                Field::Partition => write!(output, "{}", partition.partition)?,
                Field::Offset => write!(output, "{}", record.offset)?,
                Field::Time => match Timestamp::from_millisecond(record.timestamp_ms) {
                    Ok(time) => write!(output, "{time:.3}")?,
                    Err(_) => write!(output, "@{}", record.timestamp_ms)?,
                },
                Field::Key => show(output, record.key.as_deref())?,
                Field::Value => show(output, record.value.as_deref())?,
                Field::Headers => {
                    for (place, header) in record.headers.iter().enumerate() {
                        output.write_all(if place > 0 { b"," } else { b"" })?;
                        show(output, Some(&header.name))?;
                        output.write_all(b"=")?;
                        show(output, header.value.as_deref())?;
                    }
                }
            }
        }
        output.write_all(b"\n")
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.output.flush()
    }
}
