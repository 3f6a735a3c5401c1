//! A key as one listener sees it: `listener.name.<listener>.<mechanism>.<key>`, then the same without the mechanism,
//! then the bare key.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::str::FromStr;

use super::Secret;
use crate::config::error::ConfigError;
use crate::config::key::items;
use crate::config::registry::LISTENER_PREFIX;
use crate::config::values::Values;

/// One pass over the security keys.
pub(super) struct Reading<'a> {
    values: &'a Values,
    used: RefCell<BTreeSet<String>>,
    warnings: RefCell<Vec<String>>,
}

impl<'a> Reading<'a> {
    pub fn new(values: &'a Values) -> Self {
        Self { values, used: RefCell::default(), warnings: RefCell::default() }
    }

    pub fn scope(&'a self, listener: &'a str) -> Scope<'a> {
        Scope { reading: self, values: self.values, listener, mechanism: None, is_client: false }
    }

    /// A client's keys have no prefix.
    pub fn client_scope(&'a self) -> Scope<'a> {
        Scope { is_client: true, ..self.scope("") }
    }

    /// The keys that were set and read, and the warnings.
    pub fn finish(self) -> (BTreeSet<String>, Vec<String>) {
        (self.used.into_inner(), self.warnings.into_inner())
    }
}

#[derive(Clone, Copy)]
pub(super) struct Scope<'a> {
    reading: &'a Reading<'a>,
    pub values: &'a Values,
    pub listener: &'a str,
    mechanism: Option<&'a str>,
    pub is_client: bool,
}

impl<'a> Scope<'a> {
    pub fn of_mechanism(self, mechanism: &'a str) -> Self {
        Self { mechanism: Some(mechanism), ..self }
    }

    /// The narrowest name of a key, as its user would write it.
    pub fn full_name(&self, key: &str) -> String {
        if self.is_client {
            return key.into();
        }
        let mechanism = self.mechanism.map_or(String::new(), |name| format!("{name}."));
        format!("{LISTENER_PREFIX}{}.{mechanism}{key}", self.listener).to_ascii_lowercase()
    }

    fn find(&self, wanted: &str) -> Option<&'a str> {
        let mut names = self.values.dynamic_names().chain(self.values.settings().map(|(name, _)| name));
        names.find(|name| name.eq_ignore_ascii_case(wanted))
    }

    /// The name under which the key is set for this scope.
    fn name_of(&self, key: &'a str) -> &'a str {
        let of_listener = || self.find(&Self { mechanism: None, ..*self }.full_name(key));
        self.find(&self.full_name(key)).or_else(of_listener).unwrap_or(key)
    }

    fn read(&self, name: &str) -> Option<&'a str> {
        if self.values.explicit(name).is_some() {
            self.reading.used.borrow_mut().insert(name.to_owned());
        }
        self.values.get(name).filter(|text| !text.is_empty())
    }

    /// The value, unless it is empty.
    pub fn text(&self, key: &'a str) -> Option<&'a str> {
        self.read(self.name_of(key))
    }

    /// For a key that counts only under its narrowest name.
    pub fn own_text(&self, key: &str) -> Option<&'a str> {
        self.read(self.find(&self.full_name(key))?)
    }

    pub fn secret(&self, key: &'a str) -> Option<Secret> {
        self.text(key).map(Secret::new)
    }

    pub fn list(&self, key: &'a str) -> Vec<&'a str> {
        items(self.text(key).unwrap_or_default()).collect()
    }

    /// For a key that has a default, and whose range `T` holds.
    pub fn typed<T: FromStr>(&self, key: &'a str) -> T {
        let value = self.text(key).and_then(|text| text.parse().ok());
        value.unwrap_or_else(|| panic!("the registry lets {key} hold what its field cannot"))
    }

    pub fn cite(&self, key: &'a str) -> String {
        self.values.cite(self.name_of(key))
    }

    pub fn error(&self, key: &'a str, problem: impl Into<String>) -> ConfigError {
        self.values.error(self.name_of(key), problem)
    }

    pub fn warn(&self, line: String) {
        let mut warnings = self.reading.warnings.borrow_mut();
        if !warnings.contains(&line) {
            warnings.push(line);
        }
    }
}
