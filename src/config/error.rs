//! Why a configuration stops the start, and how a user's text appears in a message.

use std::fmt;

/// One line: the key, where its value came from, the cause and the cure.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{subject}: {problem}")]
pub struct ConfigError {
    subject: String,
    problem: String,
}

impl ConfigError {
    /// `problem` reads "cause; cure".
    pub(super) fn new(subject: impl Into<String>, problem: impl Into<String>) -> Self {
        Self { subject: subject.into(), problem: problem.into() }
    }
}

/// A user's text, escaped so that it stays on one line, and cut so that a reply which repeats it stays small.
pub(super) struct Quoted<'a>(pub &'a str);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        const MAX_CHARACTERS: usize = 200;
        match self.0.char_indices().nth(MAX_CHARACTERS) {
            Some((end, _)) => write!(formatter, "{:?}...", &self.0[..end]),
            None => write!(formatter, "{:?}", self.0),
        }
    }
}

/// An address without its login and its query, either of which may be a secret.
pub fn shown_url(url: &str) -> String {
    let (url, query) = url.split_once('?').map_or((url, ""), |(url, _)| (url, "?..."));
    match url.split_once("://").filter(|(scheme, _)| *scheme != "file").zip(url.rsplit_once('@')) {
        Some(((scheme, _), (_, host))) => format!("{scheme}://...@{host}{query}"),
        None => format!("{url}{query}"),
    }
}
