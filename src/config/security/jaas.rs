//! JAAS text: one login module in a key, or named sections of them in a file.
//!
//! The text holds passwords, so a message gives a line number and never a word of it.

use std::collections::BTreeMap;
use std::iter::Peekable;
use std::str::Chars;

pub(super) struct Module {
    pub class: String,
    pub options: BTreeMap<String, String>,
}

#[derive(PartialEq, Eq)]
enum Token {
    Text(String),
    Sign(char),
}

struct Parser<'a> {
    letters: Peekable<Chars<'a>>,
    line: usize,
}

pub(super) fn parse_modules(text: &str) -> Result<Vec<Module>, String> {
    Parser::new(text).modules(None)
}

pub(super) fn parse_sections(text: &str) -> Result<BTreeMap<String, Vec<Module>>, String> {
    let (mut parser, mut sections) = (Parser::new(text), BTreeMap::new());
    while let Some(token) = parser.token()? {
        match token {
            Token::Sign(';') => {}
            Token::Text(name) => {
                parser.sign('{')?;
                sections.insert(name, parser.modules(Some(Token::Sign('}')))?);
            }
            Token::Sign(_) => return Err(parser.lacks("a section's name")),
        }
    }
    Ok(sections)
}

impl<'a> Parser<'a> {
    fn new(text: &'a str) -> Self {
        Self { letters: text.chars().peekable(), line: 1 }
    }

    fn modules(&mut self, end: Option<Token>) -> Result<Vec<Module>, String> {
        let mut modules = Vec::new();
        loop {
            match self.token()? {
                token if token == end => return Ok(modules),
                Some(Token::Text(class)) => modules.push(self.module(class)?),
                _ => return Err(self.lacks("a login module, or a closing brace,")),
            }
        }
    }

    fn module(&mut self, class: String) -> Result<Module, String> {
        let flag = self.text("the word \"required\"")?.to_ascii_lowercase();
        if !["required", "requisite", "sufficient", "optional"].contains(&flag.as_str()) {
            return Err(self.lacks("the word \"required\""));
        }
        let mut options = BTreeMap::new();
        loop {
            match self.token()? {
                Some(Token::Sign(';')) => return Ok(Module { class, options }),
                Some(Token::Text(name)) => {
                    self.sign('=')?;
                    options.insert(name, self.text("an option's value")?);
                }
                _ => return Err(self.lacks("a semicolon")),
            }
        }
    }

    fn text(&mut self, what: &str) -> Result<String, String> {
        if let Some(Token::Text(text)) = self.token()? { Ok(text) } else { Err(self.lacks(what)) }
    }

    fn sign(&mut self, sign: char) -> Result<(), String> {
        if self.token()? == Some(Token::Sign(sign)) { Ok(()) } else { Err(self.lacks(&format!("\"{sign}\""))) }
    }

    fn lacks(&self, what: &str) -> String {
        format!("{what} is missing on line {} of the JAAS text; write Module required name=\"value\" ...;", self.line)
    }

    fn letter(&mut self) -> Option<char> {
        self.letters.next().inspect(|letter| self.line += usize::from(*letter == '\n'))
    }

    fn token(&mut self) -> Result<Option<Token>, String> {
        while let Some(letter) = self.letter() {
            match letter {
                _ if letter.is_whitespace() => {}
                '/' if self.letters.next_if_eq(&'/').is_some() => {
                    while self.letter().is_some_and(|it| !"\r\n".contains(it)) {}
                }
                '/' if self.letters.next_if_eq(&'*').is_some() => self.skip_comment(),
                '{' | '}' | ';' | '=' => return Ok(Some(Token::Sign(letter))),
                '"' | '\'' => return self.quoted(letter).map(|text| Some(Token::Text(text))),
                _ => {
                    let is_of_word = |next: &char| !next.is_whitespace() && !"{};=\"'".contains(*next);
                    let rest = std::iter::from_fn(|| self.letters.next_if(is_of_word));
                    return Ok(Some(Token::Text([letter].into_iter().chain(rest).collect())));
                }
            }
        }
        Ok(None)
    }

    fn skip_comment(&mut self) {
        while self.letter().is_some_and(|letter| letter != '*' || self.letters.next_if_eq(&'/').is_none()) {}
    }

    /// With the escapes of Java's StreamTokenizer.
    fn quoted(&mut self, quote: char) -> Result<String, String> {
        let mut text = String::new();
        loop {
            match self.letters.next_if(|letter| *letter != '\n') {
                None => return Err(self.lacks("a closing quote")),
                Some(letter) if letter == quote => return Ok(text),
                Some('\\') => text.extend(self.escaped()),
                Some(letter) => text.push(letter),
            }
        }
    }

    fn escaped(&mut self) -> Option<char> {
        let letter = self.letter()?;
        let Some(first) = letter.to_digit(8) else {
            return Some("abfnrtv".find(letter).map_or(letter, |place| b"\x07\x08\x0c\n\r\t\x0b"[place].into()));
        };
        let more = std::iter::from_fn(|| self.letters.next_if(|next| next.is_digit(8))?.to_digit(8));
        char::from_u32(more.take(if first < 4 { 2 } else { 1 }).fold(first, |code, digit| 8 * code + digit))
    }
}
