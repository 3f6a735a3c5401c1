//! The lines of standard input, read on a thread of their own and handed over as soon as they are whole.

use std::io::{self, BufRead, BufReader, Read};
use std::thread;

use bytes::Bytes;
use tokio::sync::mpsc::{self, Receiver, Sender};

use super::connection::Outcome;

const BUFFER_BYTES: usize = 128 << 10;
const QUEUED_CHUNKS: usize = 16;
/// Far above what a topic takes by default. It guards against input that has no lines.
const LINE_MAX_BYTES: usize = 64 << 20;
const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

pub struct Lines {
    /// Each holds whole lines.
    chunks: Receiver<io::Result<Bytes>>,
    /// It is reported after the lines that came before it.
    failure: Option<io::Error>,
}

impl Lines {
    pub fn of_stdin() -> Outcome<Self> {
        let (sender, chunks) = mpsc::channel(QUEUED_CHUNKS);
        thread::Builder::new().name("input".into()).spawn(move || {
            if let Err(error) = read(&sender) {
                drop(sender.blocking_send(Err(error)));
            }
        })?;
        Ok(Self { chunks, failure: None })
    }

    /// All that have arrived, without their LF or CRLF. `None` at the end.
    pub async fn next(&mut self) -> Outcome<Option<Vec<Bytes>>> {
        if let Some(error) = self.failure.take() {
            return Err(format!("cannot read standard input: {error}").into());
        }
        let (mut chunks, mut lines) = (Vec::new(), Vec::new());
        let has_more = self.chunks.recv_many(&mut chunks, QUEUED_CHUNKS).await > 0;
        for chunk in chunks {
            match chunk {
                Ok(chunk) => {
                    lines.extend(chunk.split_inclusive(|byte| *byte == b'\n').map(|line| chunk.slice_ref(bare(line))))
                }
                Err(error) => self.failure = Some(error),
            }
        }
        Ok(has_more.then_some(lines))
    }
}

fn bare(line: &[u8]) -> &[u8] {
    line.strip_suffix(b"\r\n").or(line.strip_suffix(b"\n")).unwrap_or(line)
}

fn read(sender: &Sender<io::Result<Bytes>>) -> io::Result<()> {
    let (mut input, mut is_first) = (BufReader::with_capacity(BUFFER_BYTES, io::stdin()), true);
    loop {
        let mut chunk = Vec::new();
        match (&mut input).take(LINE_MAX_BYTES as u64 + 1).read_until(b'\n', &mut chunk)? {
            0 => return Ok(()),
            1..=LINE_MAX_BYTES => {}
            _ => return Err(io::Error::other(format!("a line is longer than {LINE_MAX_BYTES} bytes"))),
        }
        // Only what is at hand, since the rest of a line may be long in coming.
        let whole_bytes = input.buffer().iter().rposition(|byte| *byte == b'\n').map_or(0, |place| place + 1);
        chunk.extend_from_slice(&input.buffer()[..whole_bytes]);
        input.consume(whole_bytes);
        if is_first && (chunk.starts_with(b"\xff\xfe") || chunk.starts_with(b"\xfe\xff")) {
            return Err(io::Error::other("it is UTF-16; convert it, such as with iconv -f UTF-16 -t UTF-8"));
        }
        let start = if is_first && chunk.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK.len() } else { 0 };
        is_first = false;
        if sender.blocking_send(Ok(Bytes::from(chunk).slice(start..))).is_err() {
            return Ok(());
        }
    }
}
