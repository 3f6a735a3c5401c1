//! Subscriptions by pattern. Matching takes linear time, and its work is counted so that it can be cut into steps.

use std::collections::BTreeSet;
use std::sync::Arc;

use regex_automata::Anchored;
use regex_automata::hybrid::dfa::{Cache, DFA};
use regex_automata::nfa::thompson::{self, WhichCaptures};
use regex_automata::util::start;
use regex_syntax::ast::{self, Ast, Flag};
use regex_syntax::hir::translate::TranslatorBuilder;
use regex_syntax::hir::{Hir, Look};

use crate::cluster::{Image, Operation, Requester, ResourceKind};
use crate::coordinator::group::ids::TopicName;
use crate::coordinator::group::limits::{AUTOMATON_MAX_BYTES, PATTERN_MAX_BYTES};
use crate::runtime::clock::Moment;
use crate::wire::{ErrorCode, Refusal, TopicId};

/// What one step of a scan may spend: about a millisecond. The unit is one state visited for one letter.
pub const SCAN_STEP_WORK: usize = 100_000;

/// Finding the next topic.
const TOPIC_WORK: usize = 20;
/// Keeping one that matches.
const MATCH_WORK: usize = 40;
const COMPILE_WORK_PER_STATE: usize = 20;

/// After a scan, the next waits this many times as long as it took.
const REST_FACTOR: u32 = 4;

/// An automaton that is built as names need it.
pub struct Pattern {
    automaton: DFA,
    cache: Cache,
}

impl Pattern {
    pub fn compile(text: &str) -> Result<Self, Refusal> {
        let built = match text.len() {
            ..=PATTERN_MAX_BYTES => build(text).map_err(|error| error.to_string()),
            _ => Err(format!("it is longer than {PATTERN_MAX_BYTES} bytes")),
        };
        built.map(|automaton| Self { cache: automaton.create_cache(), automaton }).map_err(|cause| {
            let cause = cause.lines().last().unwrap_or_default().trim_start_matches("error: ");
            let message = format!("cannot subscribe to {text:.255}: {cause}; give a short pattern in RE2's syntax");
            Refusal::new(ErrorCode::InvalidRegularExpression, message)
        })
    }

    fn states(&self) -> usize {
        self.automaton.get_nfa().states().len()
    }

    /// Whether the whole name matches. A transition that is not in the cache may visit every state.
    pub fn matches(&mut self, name: &str, work: &mut usize) -> Option<bool> {
        let mut state =
            self.automaton.start_state(&mut self.cache, &start::Config::new().anchored(Anchored::Yes)).ok()?;
        for letter in name.bytes() {
            // The pattern ends with the end of the text, so before it the only special state is the dead one.
            if state.is_tagged() {
                return Some(false);
            }
            let is_cached = !self.automaton.next_state_untagged(&self.cache, state, letter).is_unknown();
            *work = work.saturating_sub(if is_cached { 1 } else { self.states() });
            state = self.automaton.next_state(&mut self.cache, state, letter).ok()?;
        }
        Some(self.automaton.next_eoi_state(&mut self.cache, state).ok()?.is_match())
    }
}

/// Topic names are ASCII, and so are RE2's `\w` and `\d`.
fn build(text: &str) -> Result<DFA, Box<dyn std::error::Error>> {
    let text = respell(text);
    let tree = ast::parse::Parser::new().parse(&text)?;
    ast::visit(&tree, AsciiOnly)?;
    let parsed = TranslatorBuilder::new().unicode(false).utf8(false).build().translate(&text, &tree)?;
    let config = thompson::Config::new().utf8(false).which_captures(WhichCaptures::None);
    let states = thompson::Compiler::new()
        .configure(config.nfa_size_limit(Some(AUTOMATON_MAX_BYTES)))
        .build_from_hir(&Hir::concat(vec![parsed, Hir::look(Look::End)]))?;
    let config = DFA::config().cache_capacity(AUTOMATON_MAX_BYTES).skip_cache_capacity_check(true);
    Ok(DFA::builder().configure(config).build_from_nfa(states)?)
}

/// Refuses `(?u)`, which RE2 lacks. With it, folding the case of a few wide classes would take seconds.
struct AsciiOnly;

impl ast::Visitor for AsciiOnly {
    type Output = ();
    type Err = &'static str;

    fn finish(self) -> Result<(), Self::Err> {
        Ok(())
    }

    fn visit_pre(&mut self, node: &Ast) -> Result<(), Self::Err> {
        let flags = match node {
            Ast::Flags(set) => Some(&set.flags),
            Ast::Group(group) => group.flags(),
            _ => None,
        };
        flags.and_then(|flags| flags.flag_state(Flag::Unicode)).map_or(Ok(()), |_| Err("there is no flag u"))
    }
}

/// Spells out what RE2 reads and the parser does not: `\Q...\E`, which Java's `Pattern.quote` writes, and the plain
/// hyphen of `[\w-.]`.
fn respell(mut text: &str) -> String {
    let mut plain = String::new();
    while let Some((before, escaped)) = text.split_once('\\') {
        plain += before;
        if let Some(quoted) = escaped.strip_prefix('Q') {
            let (literal, rest) = quoted.split_once(r"\E").unwrap_or((quoted, ""));
            regex_syntax::escape_into(literal, &mut plain);
            text = rest;
        } else {
            let (letter, rest) = escaped.split_at(escaped.ceil_char_boundary(1.min(escaped.len())));
            plain.extend(["\\", letter]);
            if matches!(letter, "d" | "D" | "s" | "S" | "w" | "W") && rest.starts_with('-') {
                plain.push('\\');
            }
            text = rest;
        }
    }
    plain + text
}

/// The most that a compiled pattern and its cache take.
pub const SCAN_BYTES: usize = 2 * AUTOMATON_MAX_BYTES;
const MATCH_BYTES: usize = 192;

#[derive(Default)]
pub struct Matches {
    pub ids: BTreeSet<TopicId>,
    pub names: Arc<BTreeSet<TopicName>>,
}

/// A pattern and the topics that it matches. They are not stored: each coordinator finds them for itself.
pub struct Matcher {
    text: Arc<str>,
    /// The last member that was heard. As in Kafka, a scan finds only the topics that it may describe.
    pub viewer: Option<Requester>,
    matches: Option<Matches>,
    /// The version of the topics at which the latest scan began.
    version: Option<u64>,
    scan: Option<Scan>,
    rests_until: Moment,
}

struct Scan {
    /// Compiled by the first step.
    pattern: Option<Box<Pattern>>,
    began_at: Moment,
    next_name: Arc<str>,
    matches: Matches,
}

impl Matcher {
    pub fn new(text: Arc<str>) -> Self {
        Self { text, viewer: None, matches: None, version: None, scan: None, rests_until: Moment::default() }
    }

    /// `None` until the first scan has ended.
    pub fn matches(&self) -> Option<&Matches> {
        self.matches.as_ref()
    }

    pub fn is_scanning(&self) -> bool {
        self.scan.is_some()
    }

    /// About what it takes in memory.
    pub fn size_bytes(&self) -> usize {
        let all = self.matches.iter().chain(self.scan.as_ref().map(|scan| &scan.matches));
        let scan_bytes = if self.is_scanning() { SCAN_BYTES } else { 0 };
        scan_bytes + all.map(|matches| matches.ids.len() * MATCH_BYTES).sum::<usize>()
    }

    /// Begins a scan if the topics or the ACLs have changed since the last began.
    pub fn follow(&mut self, image: &Image, topics_version: u64, now: Moment) {
        let has_viewer = self.viewer.is_some() || image.config().security.authorizer.is_none();
        if has_viewer && self.scan.is_none() && self.version != Some(topics_version) && now >= self.rests_until {
            self.version = Some(topics_version);
            self.scan = Some(Scan { pattern: None, began_at: now, next_name: "".into(), matches: Matches::default() });
        }
    }

    /// Goes on until the work is spent. Returns whether a scan has ended.
    pub fn scan(&mut self, image: &Image, now: Moment, work: &mut usize) -> bool {
        let Some(mut scan) = self.scan.take_if(|_| *work > 0) else { return false };
        if scan.pattern.is_none() {
            scan.pattern = Pattern::compile(&self.text).map(Box::new).ok();
            *work = work.saturating_sub(scan.pattern.as_ref().map_or(0, |it| it.states() * COMPILE_WORK_PER_STATE));
        }
        for topic in image.topics_from(&scan.next_name) {
            let Some(pattern) = &mut scan.pattern else { break };
            if *work == 0 {
                self.scan = Some(Scan { next_name: topic.name.clone(), ..scan });
                return false;
            }
            *work = work.saturating_sub(TOPIC_WORK);
            if pattern.matches(&topic.name, work) != Some(true) {
                continue;
            }
            *work = work.saturating_sub(MATCH_WORK);
            if self
                .viewer
                .as_ref()
                .is_none_or(|it| image.allows(it, Operation::Describe, ResourceKind::Topic, &topic.name))
            {
                scan.matches.ids.insert(topic.id);
                Arc::make_mut(&mut scan.matches.names).insert((*topic.name).into());
            }
        }
        self.rests_until = now + now.since(scan.began_at) * REST_FACTOR;
        self.matches = Some(scan.matches);
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn matches(pattern: &str, name: &str) -> bool {
        Pattern::compile(pattern).unwrap().matches(name, &mut 0).unwrap()
    }

    #[test]
    fn only_whole_names_match() {
        for (pattern, yes, no) in [
            ("a|ab", "ab", "abc"),
            ("b", "b", "ab"),
            ("(^foo.*)|(^bar$)", "foo.1", "bar1"),
            (r"(?i)LOG-\d+?", "log-12", "log-"),
            (r"\w+\b", "a_1", "a-1"),
            (r"[\w-.]+\d-x", "a-b.1-x", "a-b.1x"),
            ("[^_].*", "a", "__consumer_offsets"),
            (r"\Qa.b\E-.", "a.b-1", "axb-1"),
            (r"a\\Q|b\Q.", "b.", "bx"),
        ] {
            assert!(matches(pattern, yes) && !matches(pattern, no), "{pattern}");
        }
    }

    #[test]
    fn broken_and_huge_patterns_are_refused() {
        let (long, deep) = ("a".repeat(PATTERN_MAX_BYTES + 1), "(".repeat(1000) + &")".repeat(1000));
        for pattern in
            ["(", "a)|(b", r"(a)\1", "(?!a)", "(?iu)a", "(?u:a)", "\\", "\\é", "((a{100}){100}){100}", &long, &deep]
        {
            let code = Pattern::compile(pattern).err().map(|refusal| refusal.code);
            assert_eq!(code, Some(ErrorCode::InvalidRegularExpression), "{pattern}");
        }
        assert!(matches(&long[1..], &long[1..]));
    }

    #[test]
    fn pattern_that_defeats_the_cache_is_charged_for_it() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut spent_on_last = |text| {
            let (mut pattern, mut work) = (Pattern::compile(text).unwrap(), 0);
            for _ in 0..20 {
                work = usize::MAX;
                pattern.matches(&(0..200).map(|_| random.char('a'..='b')).collect::<String>(), &mut work);
            }
            usize::MAX - work
        };
        assert_eq!(spent_on_last("(a*)*(b*)*.*c"), 200);
        assert!(spent_on_last(".*a.{100}") > 10_000);
    }
}
