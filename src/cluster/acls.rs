//! All of a cluster's ACLs, and what they say of a request. A decision allocates nothing.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;

use imbl::OrdMap;

use super::acl::{Acl, AclFilter, Operation, PatternKind, Permission, ResourceKind, Rule, WILDCARD};

const USER_PREFIX: &str = "User:";
const ANY_USER: &str = "User:*";

/// Who sent a request.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Requester {
    principal: Arc<str>,
    pub host: IpAddr,
}

impl Requester {
    pub fn new(user: &str, host: IpAddr) -> Self {
        Self { principal: format!("{USER_PREFIX}{user}").into(), host: host.to_canonical() }
    }

    pub fn anonymous(host: IpAddr) -> Self {
        Self::new("ANONYMOUS", host)
    }

    pub fn principal(&self) -> &str {
        &self.principal
    }

    pub fn user(&self) -> &str {
        &self.principal[USER_PREFIX.len()..]
    }
}

/// Each list is sorted, and none is empty.
type ByName = OrdMap<Arc<str>, Arc<Vec<Rule>>>;

/// Cloning takes constant time.
#[derive(Clone, Default)]
pub struct Acls {
    tables: BTreeMap<(ResourceKind, PatternKind), ByName>,
    count: usize,
}

impl Acls {
    pub fn count(&self) -> usize {
        self.count
    }

    pub fn contains(&self, acl: &Acl) -> bool {
        self.rules(acl.kind, acl.pattern, &acl.name).is_some_and(|rules| rules.binary_search(&acl.rule).is_ok())
    }

    pub(super) fn add(&mut self, acl: &Acl) {
        let table = self.tables.entry((acl.kind, acl.pattern)).or_default();
        let rules = Arc::make_mut(table.entry(acl.name.as_str().into()).or_default());
        if let Err(place) = rules.binary_search(&acl.rule) {
            rules.insert(place, acl.rule.clone());
            self.count += 1;
        }
    }

    pub(super) fn remove(&mut self, acl: &Acl) {
        let table = self.tables.entry((acl.kind, acl.pattern)).or_default();
        let Some(rules) = table.get_mut(acl.name.as_str()).map(Arc::make_mut) else { return };
        if let Ok(place) = rules.binary_search(&acl.rule) {
            rules.remove(place);
            self.count -= 1;
        }
        if rules.is_empty() {
            table.remove(acl.name.as_str());
        }
    }

    pub(super) fn into_entries(self) -> impl Iterator<Item = Acl> {
        self.tables.into_iter().flat_map(|((kind, pattern), table)| {
            table.into_iter().flat_map(move |(name, rules)| {
                let rules = Arc::unwrap_or_clone(rules).into_iter();
                rules.map(move |rule| Acl { kind, pattern, name: name.to_string(), rule })
            })
        })
    }

    /// In order. `work` grows by the number of entries that were looked at.
    pub fn matching(&self, filter: &AclFilter, work: &mut usize) -> Vec<Acl> {
        let mut found = Vec::new();
        for (&(kind, pattern), table) in self.tables.iter().filter(|((kind, of), _)| filter.matches_kinds(*kind, *of)) {
            let mut take = |(name, rules): (&Arc<str>, &Arc<Vec<Rule>>)| {
                let rules = filter.principal.as_ref().map_or(&rules[..], |principal| of_principal(rules, principal));
                let rules = if filter.matches_name(pattern, name) { rules } else { &[] };
                *work += 1 + rules.len();
                let matched = rules.iter().filter(|rule| filter.matches_rule(rule));
                found.extend(matched.map(|rule| Acl { kind, pattern, name: name.to_string(), rule: rule.clone() }));
            };
            match filter.name.as_deref().filter(|_| filter.pattern != super::PatternFilter::Applying) {
                Some(name) => table.get_key_value(name).into_iter().for_each(&mut take),
                None => table.iter().for_each(&mut take),
            }
        }
        found
    }

    /// A denial beats any grant. `None` if no entry, for whichever user, applies to the resource.
    pub fn verdict(&self, requester: &Requester, operation: Operation, kind: ResourceKind, name: &str) -> Option<bool> {
        let literal = [name, WILDCARD].into_iter().filter_map(|name| self.rules(kind, PatternKind::Literal, name));
        let mut verdict = None;
        for rules in literal.chain(self.prefixes_of(kind, name)) {
            let mut is_allowed = verdict == Some(true);
            for rule in applying(rules, requester, operation) {
                match rule.permission {
                    Permission::Deny => return Some(false),
                    Permission::Allow => is_allowed = true,
                }
            }
            verdict = Some(is_allowed);
        }
        verdict
    }

    /// Whether a grant for some resource of this kind stands, with no denial that covers all which it does.
    pub fn grants_any(&self, requester: &Requester, operation: Operation, kind: ResourceKind) -> bool {
        let says =
            |rules: &[Rule], permission| applying(rules, requester, operation).any(|it| it.permission == permission);
        let is_denied = |pattern, name: &str| {
            let own = self.rules(kind, PatternKind::Literal, name).filter(|_| pattern == PatternKind::Literal);
            let wider =
                self.rules(kind, PatternKind::Literal, WILDCARD).into_iter().chain(self.prefixes_of(kind, name));
            wider.chain(own).any(|rules| says(rules, Permission::Deny))
        };
        self.tables.iter().filter(|((of, _), _)| *of == kind).any(|((_, pattern), table)| {
            table.iter().any(|(name, rules)| says(rules, Permission::Allow) && !is_denied(*pattern, name))
        })
    }

    fn rules(&self, kind: ResourceKind, pattern: PatternKind, name: &str) -> Option<&[Rule]> {
        self.tables.get(&(kind, pattern))?.get(name).map(|rules| &rules[..])
    }

    /// The nearest key before a name is a prefix of it, or shows that no prefix is longer than what the two share.
    fn prefixes_of<'a>(&'a self, kind: ResourceKind, mut name: &'a str) -> impl Iterator<Item = &'a [Rule]> {
        let table = self.tables.get(&(kind, PatternKind::Prefixed));
        std::iter::from_fn(move || {
            while !name.is_empty() {
                let (key, rules) = table?.get_prev(name)?;
                let shared_bytes = key.bytes().zip(name.bytes()).take_while(|(ours, theirs)| ours == theirs).count();
                let is_prefix = shared_bytes == key.len();
                name = &name[..name.floor_char_boundary(shared_bytes.saturating_sub(usize::from(is_prefix)))];
                if is_prefix {
                    return Some(&rules[..]);
                }
            }
            None
        })
    }
}

fn of_principal<'a>(rules: &'a [Rule], principal: &str) -> &'a [Rule] {
    let rules = &rules[rules.partition_point(|rule| rule.principal.as_str() < principal)..];
    &rules[..rules.partition_point(|rule| rule.principal == principal)]
}

fn applying<'a>(rules: &'a [Rule], requester: &'a Requester, operation: Operation) -> impl Iterator<Item = &'a Rule> {
    let is_from =
        |host: &str| host == WILDCARD || host.parse().is_ok_and(|it: IpAddr| it.to_canonical() == requester.host);
    let theirs = of_principal(rules, requester.principal()).iter().chain(of_principal(rules, ANY_USER));
    theirs.filter(move |rule| rule.covers(operation) && is_from(&rule.host))
}

#[cfg(test)]
mod tests;
