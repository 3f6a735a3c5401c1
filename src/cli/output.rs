//! Tables, figures and warnings. No text from a cluster reaches a terminal with its control characters.

use std::fmt::{Display, Write as _};
use std::io::{self, ErrorKind, Write};
use std::time::Duration;

use comfy_table::{Table, presets};
use indicatif::{HumanBytes, ProgressBar, ProgressStyle};
use serde::Serialize;

use super::connection::Outcome;
use crate::admin::Gaps;

const MAX_FAILURES_SHOWN: usize = 20;

/// It would move the cursor, or reorder the text around it.
fn is_unsafe(letter: char) -> bool {
    letter.is_control() || matches!(letter, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

pub fn escaped(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for letter in text.chars() {
        if is_unsafe(letter) { shown.extend(letter.escape_default()) } else { shown.push(letter) }
    }
    shown
}

/// On one line.
pub fn json(value: &impl Serialize) -> Outcome<String> {
    let text = serde_json::to_string(value)?;
    if !text.contains(is_unsafe) {
        return Ok(text);
    }
    let mut safe = String::new();
    for letter in text.chars() {
        if is_unsafe(letter) { write!(safe, "\\u{:04x}", u32::from(letter))? } else { safe.push(letter) }
    }
    Ok(safe)
}

/// With a newline, unless it is empty. A closed pipe is no failure, and the command still finishes its work.
pub fn print(text: &str) -> Outcome {
    match if text.is_empty() { Ok(()) } else { writeln!(io::stdout(), "{text}") } {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(format!("cannot write the output: {error}").into()),
        _ => Ok(()),
    }
}

/// To standard error.
pub fn warn(line: impl Display) {
    drop(writeln!(io::stderr(), "penstock: {}", escaped(&line.to_string())));
}

pub fn warn_of(gaps: &Gaps) {
    gaps.0.iter().for_each(warn);
}

/// Fails if there is any, having named each.
pub fn conclude(failures: impl IntoIterator<Item = impl Display>) -> Outcome {
    let mut lines: Vec<_> = failures.into_iter().map(|failure| failure.to_string()).collect();
    if lines.len() > MAX_FAILURES_SHOWN {
        let rest = lines.split_off(MAX_FAILURES_SHOWN - 1);
        lines.push(format!("and {} more failures", rest.len()));
    }
    let Some(last) = lines.pop() else { return Ok(()) };
    lines.iter().for_each(warn);
    Err(last.into())
}

/// `header` has a space between its columns' names.
pub fn table<R: IntoIterator<Item = String>>(header: &str, rows: impl IntoIterator<Item = R>) -> String {
    let mut table = Table::new();
    if !header.is_empty() {
        table.set_header(header.split(' '));
    }
    let cell = |text: String| if text.is_empty() { "-".into() } else { escaped(&text) };
    table.add_rows(rows.into_iter().map(|row| row.into_iter().map(cell).collect::<Vec<_>>()));
    for column in table.load_style(presets::NOTHING).column_iter_mut() {
        column.set_padding((0, 2));
    }
    table.trim_fmt()
}

/// Names and values, one under the other.
pub fn fields<'a>(pairs: impl IntoIterator<Item = (&'a str, String)>) -> String {
    table("", pairs.into_iter().map(|(name, value)| [name.to_owned(), value]))
}

/// Those that are not empty, with a blank line between.
pub fn sections(parts: impl IntoIterator<Item = String>) -> String {
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n")
}

pub fn maybe(value: Option<impl Display>) -> String {
    value.map_or_else(String::new, |value| value.to_string())
}

pub fn listed(values: impl IntoIterator<Item = impl Display>) -> String {
    values.into_iter().map(|value| value.to_string()).collect::<Vec<_>>().join(",")
}

pub fn size(bytes: Option<u64>) -> String {
    maybe(bytes.map(HumanBytes))
}

pub fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}

/// In its two largest units, as in "3m 20s".
pub fn span(milliseconds: Option<i64>) -> String {
    maybe(milliseconds.map(|ms| match ms / 1000 {
        ..1 => format!("{ms}ms"),
        1..60 => format!("{:.1}s", ms as f64 / 1000.0),
        seconds @ 60..3600 => format!("{}m {}s", seconds / 60, seconds % 60),
        seconds @ 3600..86_400 => format!("{}h {}m", seconds / 3600, seconds % 3600 / 60),
        seconds => format!("{}d {}h", seconds / 86_400, seconds % 86_400 / 3600),
    }))
}

/// As in "1 partition" and "2 partitions".
pub fn counted(count: impl Display, noun: &str) -> String {
    let count = count.to_string();
    format!("{count} {noun}{}", if count == "1" { "" } else { "s" })
}

/// On standard error, if that is a terminal. It vanishes when dropped.
pub fn progress(length: u64, template: &str) -> Outcome<ProgressBar> {
    let bar = ProgressBar::new(length).with_style(ProgressStyle::with_template(template)?);
    if !bar.is_hidden() {
        bar.enable_steady_tick(Duration::from_millis(200));
    }
    Ok(bar)
}
