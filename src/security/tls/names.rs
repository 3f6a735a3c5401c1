//! From a certificate to a user: its subject as Java spells it, rewritten by `ssl.principal.mapping.rules`.

use std::fmt::Write;

use fancy_regex::{Captures, Regex};
use x509_parser::asn1_rs::{Tag, ToDer};
use x509_parser::prelude::{AttributeTypeAndValue, X509Certificate};

use super::trust;
use crate::config::{MappingRule, NameCase};
use crate::security::audit::cut;

/// RFC 2253's. Java spells any other attribute, an email address too, by its number and its bytes.
const KEYWORDS: [(&str, &str); 9] = [
    ("2.5.4.3", "CN"),
    ("2.5.4.6", "C"),
    ("2.5.4.7", "L"),
    ("2.5.4.8", "ST"),
    ("2.5.4.9", "STREET"),
    ("2.5.4.10", "O"),
    ("2.5.4.11", "OU"),
    ("0.9.2342.19200300.100.1.1", "UID"),
    ("0.9.2342.19200300.100.1.25", "DC"),
];

/// `None` keeps the whole subject.
type Rule = Option<(Regex, String, NameCase)>;

pub(in crate::security) struct Names(Vec<Rule>);

impl Names {
    pub(super) fn new(rules: &[MappingRule]) -> Result<Self, String> {
        let compile = |rule: &MappingRule| match rule {
            MappingRule::Default => Ok(None),
            MappingRule::Rewrite { pattern, replacement, case } => {
                Ok(Some((Regex::new(pattern).map_err(|error| error.to_string())?, replacement.clone(), *case)))
            }
        };
        rules.iter().map(compile).collect::<Result<_, _>>().map(Self)
    }

    pub fn user_of(&self, certificate: &[u8]) -> Result<String, String> {
        self.map(&subject(&trust::parse(certificate)?))
    }

    fn map(&self, subject: &str) -> Result<String, String> {
        let unmapped = || format!("no rule of ssl.principal.mapping.rules applies to {:?}", cut(subject));
        for rule in &self.0 {
            let Some((pattern, replacement, case)) = rule else { return Ok(subject.to_owned()) };
            let Some(groups) = pattern.captures(subject).map_err(|_| unmapped())? else { continue };
            let name = expand(replacement, &groups);
            return Ok(match case {
                NameCase::Kept => name,
                NameCase::Lower => name.to_lowercase(),
                NameCase::Upper => name.to_uppercase(),
            });
        }
        Err(unmapped())
    }
}

/// As Java does: `$1` takes as many digits as still name a group, and a backslash makes the next letter plain.
fn expand(replacement: &str, groups: &Captures<str>) -> String {
    let (mut name, mut letters) = (String::new(), replacement.chars().peekable());
    while let Some(letter) = letters.next() {
        let mut digit = |before: usize| {
            let number = |next: &char| next.to_digit(10).map(|digit| 10 * before + digit as usize);
            number(&letters.next_if(|next| number(next).is_some_and(|number| number < groups.len()))?)
        };
        match (letter, (letter == '$').then(|| digit(0)).flatten()) {
            (_, Some(first)) => {
                let number = std::iter::successors(Some(first), |before| digit(*before)).last().unwrap_or(first);
                name.extend(groups.get(number).map(|group| group.as_str()));
            }
            ('$', None) if letters.next_if_eq(&'{').is_some() => {
                let label: String = letters.by_ref().take_while(|next| *next != '}').collect();
                name.extend(groups.name(&label).map(|group| group.as_str()));
            }
            ('\\', None) => name.extend(letters.next()),
            _ => name.push(letter),
        }
    }
    name
}

pub(super) fn subject(certificate: &X509Certificate) -> String {
    let parts = certificate.subject().iter_rdn().map(|part| part.iter().map(attribute).collect::<Vec<_>>().join("+"));
    let mut parts: Vec<_> = parts.collect();
    parts.reverse();
    parts.join(",")
}

/// For a message.
pub(super) fn brief(certificate: &X509Certificate) -> String {
    cut(&subject(certificate)).to_owned()
}

fn attribute(pair: &AttributeTypeAndValue) -> String {
    let (number, value) = (pair.attr_type().to_id_string(), pair.attr_value());
    let keyword = KEYWORDS.iter().find(|(known, _)| *known == number).map(|(_, keyword)| *keyword);
    let text = match value.tag() {
        Tag::Utf8String | Tag::PrintableString | Tag::Ia5String => str::from_utf8(value.data).ok().map(str::to_owned),
        Tag::T61String => Some(encoding_rs::mem::decode_latin1(value.data).into_owned()),
        Tag::BmpString => Some(encoding_rs::UTF_16BE.decode_without_bom_handling(value.data).0.into_owned()),
        _ => None,
    };
    if let Some((keyword, text)) = keyword.zip(text) {
        return format!("{keyword}={}", escape(&text));
    }
    let lead = format!("{}=#", keyword.unwrap_or(&number));
    value.to_der_vec().unwrap_or_default().iter().fold(lead, |mut text, byte| {
        let _ = write!(text, "{byte:02x}");
        text
    })
}

fn escape(text: &str) -> String {
    let blanks = [' ', '\r'];
    let inner = text.len() - text.trim_start_matches(blanks).len()..text.trim_end_matches(blanks).len();
    let escaped = text.char_indices().map(|(place, letter)| match letter {
        '\0' => "\\00".into(),
        _ if ",=+<>#;\"\\".contains(letter) || !inner.contains(&place) => format!("\\{letter}"),
        _ => letter.to_string(),
    });
    escaped.collect()
}

#[cfg(test)]
mod tests {
    use rcgen::{CertificateParams, DistinguishedName, DnType, DnValue, KeyPair};

    use super::*;
    use crate::config::BrokerConfig;

    fn names(rules: &str) -> Names {
        let pairs = [("listeners", "SSL://:1"), ("ssl.keystore.location", "x"), ("ssl.principal.mapping.rules", rules)];
        let config = BrokerConfig::from_pairs(&pairs).unwrap();
        Names::new(&config.security.channels["SSL"].tls.as_ref().unwrap().mapping_rules).unwrap()
    }

    #[test]
    fn first_rule_that_matches_the_whole_subject_names_the_user() {
        let names = names(r"RULE:^CN=(.*?),OU=a\/b$/$1/L, RULE:CN=(\w+),OU=(?<unit>(?!x)\w+)/$12\/${unit}$3/U,DEFAULT");
        for (subject, user) in [("CN=Al,OU=a/b", "al"), ("CN=al,OU=ops", "AL2/OPS$3"), ("CN=al,OU=x", "CN=al,OU=x")] {
            assert_eq!(names.map(subject).as_deref(), Ok(user));
        }
        assert!(self::names("RULE:CN=(a)/$1/").map("CN=ab").unwrap_err().contains("no rule"));
    }

    #[test]
    fn subject_is_spelt_as_java_spells_it() {
        let mut params = CertificateParams::default();
        params.distinguished_name = DistinguishedName::new();
        params.distinguished_name.push(DnType::OrganizationName, " Acme, Inc. ");
        params.distinguished_name.push(DnType::CommonName, "a=é");
        let email = DnType::CustomDnType(vec![1, 2, 840, 113_549, 1, 9, 1]);
        params.distinguished_name.push(email, DnValue::Ia5String("a@b".try_into().unwrap()));
        let certificate = params.self_signed(&KeyPair::generate().unwrap()).unwrap();
        let expected = r"1.2.840.113549.1.9.1=#1603614062,CN=a\=é,O=\ Acme\, Inc.\ ";
        assert_eq!(names("DEFAULT").user_of(certificate.der()).unwrap(), expected);
    }
}
