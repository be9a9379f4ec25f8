//! A strict RFC 8259 parser. It must accept nothing that a provider could read differently.

use talon_domain::content::BodyFault;

use super::{Document, Kind, ParsedValue, ValueId, string};

/// What the parser does with a key that an object has twice.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Duplicates {
    Refused,
    /// This suits JSON held in a string, where no key has a meaning and every member is scanned.
    Allowed,
}

/// Up to this many keys, comparing every pair is quicker than sorting.
const PAIRWISE_KEYS_MAX: usize = 12;

impl<'a> Document<'a> {
    /// `depth` is the number of levels that already surround `source`.
    pub(crate) fn parse(
        source: &'a str,
        depth: usize,
        duplicates: Duplicates,
    ) -> Result<Self, BodyFault> {
        if u32::try_from(source.len()).is_err() {
            return Err(BodyFault::MalformedJson { offset: u32::MAX.into() });
        }
        let document = Document { source, values: Vec::with_capacity(32), decoded: String::new() };
        let mut parser = Parser { document, at: 0, duplicates };
        parser.value(depth)?;
        match parser.next_token() {
            None => Ok(parser.document),
            Some(_) => Err(parser.malformed()),
        }
    }
}

struct Parser<'a> {
    document: Document<'a>,
    at: usize,
    duplicates: Duplicates,
}

impl<'a> Parser<'a> {
    fn rest(&self) -> &'a [u8] {
        &self.document.source.as_bytes()[self.at..]
    }

    fn malformed(&self) -> BodyFault {
        BodyFault::MalformedJson { offset: self.at as u64 }
    }

    fn next_token(&mut self) -> Option<u8> {
        while self.eat(b" \n\r\t") {}
        self.rest().first().copied()
    }

    #[inline]
    fn eat(&mut self, any_of: &[u8]) -> bool {
        let found = self.rest().first().is_some_and(|byte| any_of.iter().any(|one| one == byte));
        self.at += usize::from(found);
        found
    }

    fn require(&mut self, token: u8) -> Result<(), BodyFault> {
        self.next_token();
        if self.eat(&[token]) { Ok(()) } else { Err(self.malformed()) }
    }

    fn value(&mut self, depth: usize) -> Result<(), BodyFault> {
        let token = self.next_token();
        let start = self.at;
        let kind = match token {
            Some(b'"') => return self.string(),
            Some(b'{') => return self.container(Kind::Object, b'}', depth + 1),
            Some(b'[') => return self.container(Kind::Array, b']', depth + 1),
            Some(b't') => self.literal(b"true", Kind::Bool),
            Some(b'f') => self.literal(b"false", Kind::Bool),
            Some(b'n') => self.literal(b"null", Kind::Null),
            _ => self.number(),
        };
        self.push(kind.ok_or(self.malformed())?, start, 0);
        Ok(())
    }

    fn push(&mut self, kind: Kind, start: usize, decoded_bytes: usize) -> ValueId {
        let id = self.document.values.len();
        let decoded_end = self.document.decoded.len();
        self.document.values.push(ParsedValue {
            kind,
            span: start as u32..self.at as u32,
            after: id as u32 + 1,
            decoded: (decoded_end - decoded_bytes) as u32..decoded_end as u32,
        });
        id
    }

    fn literal(&mut self, word: &[u8], kind: Kind) -> Option<Kind> {
        if !self.rest().starts_with(word) {
            return None;
        }
        self.at += word.len();
        Some(kind)
    }

    fn number(&mut self) -> Option<Kind> {
        self.eat(b"-");
        if !self.eat(b"0") {
            self.digits()?;
        }
        if self.eat(b".") {
            self.digits()?;
        }
        if self.eat(b"eE") {
            self.eat(b"+-");
            self.digits()?;
        }
        Some(Kind::Number)
    }

    fn digits(&mut self) -> Option<()> {
        let count = self.rest().iter().take_while(|byte| byte.is_ascii_digit()).count();
        self.at += count;
        (count > 0).then_some(())
    }

    fn string(&mut self) -> Result<(), BodyFault> {
        let source = self.document.source;
        let start = self.at;
        let decoded = &mut self.document.decoded;
        let decoded_start = decoded.len();
        let mut stop = string::plain_end(source.as_bytes(), start + 1);
        if source.as_bytes().get(stop) == Some(&b'\\') {
            // Decoding never lengthens text, so this allocates once for the whole document.
            decoded.reserve(source.len() - start);
            decoded.push_str(&source[start + 1..stop]);
            stop = string::decode(source, stop, decoded);
        }
        let decoded_bytes = decoded.len() - decoded_start;
        self.at = stop;
        if !self.eat(b"\"") {
            return Err(self.malformed());
        }
        self.push(Kind::String, start, decoded_bytes);
        Ok(())
    }

    fn container(&mut self, kind: Kind, close: u8, depth: usize) -> Result<(), BodyFault> {
        if depth > BodyFault::DEPTH_MAX {
            return Err(BodyFault::TooDeep { offset: self.at as u64 });
        }
        let id = self.push(kind, self.at, 0);
        self.at += 1;
        let mut count = 0;
        while self.next_token() != Some(close) {
            if count > 0 {
                self.require(b',')?;
            }
            if kind == Kind::Object {
                if self.next_token() != Some(b'"') {
                    return Err(self.malformed());
                }
                self.string()?;
                self.require(b':')?;
            }
            self.value(depth)?;
            count += 1;
        }
        self.at += 1;
        self.document.values[id].after = self.document.values.len() as u32;
        self.document.values[id].span.end = self.at as u32;
        if kind == Kind::Object
            && self.duplicates == Duplicates::Refused
            && let Some(offset) = self.repeated_key(id, count)
        {
            return Err(BodyFault::DuplicateKey { offset: offset as u64 });
        }
        Ok(())
    }

    /// The offset of the first key that repeats an earlier one.
    fn repeated_key(&self, object: ValueId, count: usize) -> Option<usize> {
        let keys = self.document.value(object).members();
        let mut keys = keys.map(|(key, _)| (key.text(), key.span().start));
        if count <= PAIRWISE_KEYS_MAX {
            let mut earlier = [""; PAIRWISE_KEYS_MAX];
            return keys.by_ref().enumerate().find_map(|(index, (key, offset))| {
                earlier[index] = key;
                earlier[..index].contains(&key).then_some(offset)
            });
        }
        let mut keys: Vec<_> = keys.collect();
        keys.sort_unstable();
        keys.windows(2).filter(|pair| pair[0].0 == pair[1].0).map(|pair| pair[1].1).min()
    }
}
