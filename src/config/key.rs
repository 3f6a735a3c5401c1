//! What one key may hold, and the one spelling in which its value is kept.

use std::collections::BTreeSet;

use super::error::shown_url;
use crate::wire::{NodeId, PartitionIndex};

/// A key's type, numbered as DescribeConfigs sends it (`kind as i8`).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(i8)]
pub enum Kind {
    Unknown = 0,
    Boolean = 1,
    String = 2,
    Int = 3,
    Short = 4,
    Long = 5,
    Double = 6,
    List = 7,
    Class = 8,
    Password = 9,
}

/// What setting a key does here.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Class {
    InForce,
    /// Checked and stored for the named feature, which is not built.
    NotBuilt(&'static str),
    /// It tunes a part of Kafka that has no counterpart here.
    NoMeaning,
    /// A switch that is taken to be off, for this reason.
    NotHonoured(&'static str),
    /// In force where a TLS or SASL listener or the authorizer reads it.
    Security,
    /// Any value but its default asks for the named thing, which cannot be had.
    Refused(&'static str),
}

/// A limit on a key's values, beyond that of its type.
#[derive(Clone, Copy, Debug)]
pub(super) enum Allowed {
    Any,
    Between(i64, i64),
    /// For a list, the choices for each item.
    OneOf(&'static [&'static str]),
    OneOfInAnyCase(&'static [&'static str]),
    Fraction {
        max: f64,
    },
    /// A real number above 0.
    Positive,
    GzipLevel,
    /// `*`, or `partition:broker` pairs.
    Replicas,
    /// Bytes, with or without a unit.
    Size {
        min_mebibytes: u64,
    },
}

/// A broker key that a topic or group key falls back on, and what its value is multiplied by.
pub(super) type Fallback = (&'static str, i64);

#[derive(Clone, Copy, Debug)]
pub(super) struct Key {
    pub name: &'static str,
    pub kind: Kind,
    pub default: Option<&'static str>,
    pub allowed: Allowed,
    pub class: Class,
    pub help: &'static str,
    /// It may be set at run time.
    pub dynamic: bool,
    /// DescribeConfigs lists it only when it is set.
    pub hidden: bool,
    /// The first of these that has a value gives a topic or group key its own.
    pub fallbacks: &'static [Fallback],
}

impl Key {
    pub const fn new(name: &'static str, kind: Kind) -> Self {
        let (allowed, class) = (Allowed::Any, Class::InForce);
        Self { name, kind, default: None, allowed, class, help: "", dynamic: false, hidden: false, fallbacks: &[] }
    }

    pub const fn or(self, default: &'static str) -> Self {
        Self { default: Some(default), ..self }
    }

    pub const fn only(self, allowed: Allowed) -> Self {
        Self { allowed, ..self }
    }

    pub const fn min(self, min: i64) -> Self {
        self.between(min, i64::MAX)
    }

    pub const fn between(self, min: i64, max: i64) -> Self {
        self.only(Allowed::Between(min, max))
    }

    pub const fn one_of(self, choices: &'static [&'static str]) -> Self {
        self.only(Allowed::OneOf(choices))
    }

    pub const fn help(self, help: &'static str) -> Self {
        Self { help, ..self }
    }

    pub const fn dynamic(self) -> Self {
        Self { dynamic: true, ..self }
    }

    pub const fn hidden(self) -> Self {
        Self { hidden: true, ..self }
    }

    pub const fn inherits(self, fallbacks: &'static [Fallback]) -> Self {
        Self { fallbacks, ..self }
    }

    /// What a message or a description may say of a value.
    pub fn shown(&self, text: &str) -> Option<String> {
        (!self.is_secret()).then(|| if self.name.ends_with(".url") { shown_url(text) } else { text.into() })
    }

    /// An unknown key may be a misspelt secret.
    pub fn is_secret(&self) -> bool {
        matches!(self.kind, Kind::Password | Kind::Unknown)
    }

    pub fn is_read_only(&self) -> bool {
        !self.dynamic
    }

    /// The value as Kafka would print it, or `None` if the key cannot hold it.
    pub fn normalise(&self, text: &str) -> Option<String> {
        let text = text.trim();
        match self.kind {
            Kind::Boolean => text.to_ascii_lowercase().parse::<bool>().ok().map(|flag| flag.to_string()),
            Kind::Short | Kind::Int | Kind::Long => self.whole_number(text).map(|number| number.to_string()),
            Kind::Double => self.real_number(text).map(|number| format!("{number:?}").replace('e', "E")),
            Kind::List => self.list(text),
            Kind::String | Kind::Class | Kind::Password | Kind::Unknown => self.word(text).map(str::to_owned),
        }
    }

    /// What the key can hold, in words that follow "set it to".
    pub fn expected(&self) -> String {
        match (self.kind, self.allowed) {
            (Kind::Boolean, _) => "true or false".into(),
            (_, Allowed::GzipLevel) => "a whole number from 1 to 9, or -1".into(),
            (_, Allowed::Size { min_mebibytes: 0 }) => "a size".into(),
            (_, Allowed::Size { min_mebibytes }) => format!("a size of at least {min_mebibytes}MiB"),
            (_, Allowed::Fraction { max }) => format!("a number from 0 to {max}"),
            (_, Allowed::Positive) => "a number above 0".into(),
            (_, Allowed::Replicas) => "*, or a list of partition:broker".into(),
            (Kind::List, Allowed::OneOf(choices)) => format!("a list of any of {}", choices.join(", ")),
            (_, Allowed::OneOf(choices) | Allowed::OneOfInAnyCase(choices)) => {
                format!("one of {}", choices.join(", ").trim_start_matches(", "))
            }
            (Kind::Short | Kind::Int | Kind::Long, _) => match self.bounds() {
                (i64::MIN, i64::MAX) => "a whole number".into(),
                (min, i64::MAX) => format!("a whole number of at least {min}"),
                (min, max) => format!("a whole number from {min} to {max}"),
            },
            (Kind::Double, _) => "a number".into(),
            (Kind::List, _) => "a list, with single commas between its items".into(),
            _ => "text".into(),
        }
    }

    fn bounds(&self) -> (i64, i64) {
        let (lowest, highest) = match self.kind {
            Kind::Short => (i16::MIN.into(), i16::MAX.into()),
            Kind::Int => (i32::MIN.into(), i32::MAX.into()),
            _ => (i64::MIN, i64::MAX),
        };
        match self.allowed {
            Allowed::Between(min, max) => (min.max(lowest), max.min(highest)),
            _ => (lowest, highest),
        }
    }

    fn whole_number(&self, text: &str) -> Option<i64> {
        let (min, max) = self.bounds();
        match self.allowed {
            Allowed::GzipLevel => text.parse().ok().filter(|level| matches!(level, -1 | 1..=9)),
            Allowed::Size { min_mebibytes } => {
                let bytes = parse_size::Config::new().with_binary().parse_size(text).ok()?;
                i64::try_from(bytes).ok().filter(|_| bytes >= min_mebibytes << 20)
            }
            _ => text.parse().ok().filter(|number| (min..=max).contains(number)),
        }
    }

    fn real_number(&self, text: &str) -> Option<f64> {
        text.parse().ok().filter(|number: &f64| match self.allowed {
            Allowed::Fraction { max } => (0.0..=max).contains(number),
            Allowed::Positive => number.is_finite() && *number > 0.0,
            _ => number.is_finite(),
        })
    }

    fn word<'a>(&self, text: &'a str) -> Option<&'a str> {
        match self.allowed {
            Allowed::OneOf(choices) => choices.contains(&text).then_some(text),
            Allowed::OneOfInAnyCase(choices) => choices.iter().copied().find(|word| word.eq_ignore_ascii_case(text)),
            _ => Some(text),
        }
    }

    fn list(&self, text: &str) -> Option<String> {
        let mut seen = BTreeSet::new();
        let distinct: Vec<&str> = items(text).filter(|item| seen.insert(*item)).collect();
        let valid = match self.allowed {
            Allowed::Replicas => {
                distinct == ["*"] || distinct.iter().all(|item| item.is_empty() || replica(item).is_some())
            }
            _ => distinct.iter().all(|item| !item.is_empty() && self.word(item).is_some()),
        };
        valid.then(|| distinct.join(","))
    }
}

/// The items of a list value. Blank text has none.
pub(super) fn items(text: &str) -> impl Iterator<Item = &str> {
    text.split(',').map(str::trim).filter(move |_| !text.trim().is_empty())
}

/// An item of a list of throttled replicas.
pub(super) fn replica(item: &str) -> Option<(PartitionIndex, NodeId)> {
    let (partition, node) = item.split_once(':')?;
    let number = |text: &str| text.parse().ok().filter(|number| *number >= 0);
    Some((PartitionIndex(number(partition)?), NodeId(number(node)?)))
}
