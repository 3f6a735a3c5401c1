//! The grammar of `ssl.principal.mapping.rules`.

use fancy_regex::Regex;

use crate::config::error::Quoted;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum MappingRule {
    /// The whole distinguished name.
    Default,
    Rewrite {
        /// Anchored at both ends, and known to compile.
        pattern: String,
        /// In Java's syntax.
        replacement: String,
        case: NameCase,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NameCase {
    Kept,
    Lower,
    Upper,
}

pub(super) fn parse(mut text: &str) -> Result<Vec<MappingRule>, String> {
    let mut rules = Vec::new();
    loop {
        text = text.trim_start_matches(|letter: char| letter == ',' || letter.is_whitespace());
        if text.is_empty() {
            return Ok(rules);
        }
        let malformed = || format!("{} is not a rule; write DEFAULT or RULE:pattern/replacement/[LU]", Quoted(text));
        let (rule, rest) = next_rule(text).ok_or_else(malformed)?;
        if rest.trim_start().chars().next().is_some_and(|next| next != ',') {
            return Err(malformed());
        }
        if let MappingRule::Rewrite { pattern, .. } = &rule {
            Regex::new(pattern).map_err(|cause| {
                format!("the pattern of {} is not valid: {}; correct it", Quoted(text), Quoted(&cause.to_string()))
            })?;
        }
        rules.push(rule);
        text = rest;
    }
}

fn next_rule(text: &str) -> Option<(MappingRule, &str)> {
    if let Some(rest) = text.strip_prefix("DEFAULT") {
        return Some((MappingRule::Default, rest));
    }
    let (pattern, rest) = until_slash(text.strip_prefix("RULE:")?)?;
    let (replacement, rest) = until_slash(rest)?;
    let (case, rest) = match rest.split_at_checked(1) {
        Some(("L", rest)) => (NameCase::Lower, rest),
        Some(("U", rest)) => (NameCase::Upper, rest),
        _ => (NameCase::Kept, rest),
    };
    Some((MappingRule::Rewrite { pattern: format!("^(?:{pattern})$"), replacement: replacement.into(), case }, rest))
}

/// Splits at the first slash that no backslash escapes.
fn until_slash(text: &str) -> Option<(&str, &str)> {
    let mut letters = text.char_indices();
    loop {
        match letters.next()? {
            (_, '\\') => drop(letters.next()),
            (place, '/') => return Some((&text[..place], &text[place + 1..])),
            _ => {}
        }
    }
}
