//! Allow and block lists of names.

use std::borrow::Cow;
use std::fmt;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;
use wildmatch::WildMatch;

/// A name in which `*` stands for any run of characters and `?` for one.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "SmolStr", into = "SmolStr")]
pub struct Glob {
    text: SmolStr,
    /// This is `None` for a plain name, which is compared directly.
    matchers: Option<Box<Matchers>>,
}

#[derive(Debug, Clone, PartialEq)]
struct Matchers {
    exact_case: WildMatch,
    any_case: WildMatch,
}

impl Glob {
    /// The pattern as it was written.
    pub fn as_str(&self) -> &str {
        &self.text
    }

    pub(super) fn matches(&self, name: &str) -> bool {
        match &self.matchers {
            Some(matchers) => matchers.exact_case.matches(name),
            None => self.text == name,
        }
    }

    /// Whether the pattern matches the whole name, ignoring letter case.
    pub fn matches_in_any_case(&self, name: &str) -> bool {
        match &self.matchers {
            Some(matchers) => matchers.any_case.matches(name),
            None => self.text.eq_ignore_ascii_case(name),
        }
    }
}

impl TryFrom<SmolStr> for Glob {
    type Error = &'static str;

    fn try_from(text: SmolStr) -> Result<Self, Self::Error> {
        // `a, b` as one entry would block nothing, and say nothing.
        let fits = |byte: u8| byte.is_ascii_graphic() && byte != b',';
        if !(1..=256).contains(&text.len()) || !text.bytes().all(fits) {
            return Err("a list entry is one name of 1 to 256 characters, with no space or comma");
        }
        if !text.contains(['*', '?']) {
            return Ok(Self { text, matchers: None });
        }
        let exact_case = WildMatch::new(&text);
        let any_case = WildMatch::new_case_insensitive(&text);
        Ok(Self { text, matchers: Some(Box::new(Matchers { exact_case, any_case })) })
    }
}

impl From<Glob> for SmolStr {
    fn from(glob: Glob) -> Self {
        glob.text
    }
}

impl fmt::Display for Glob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.text)
    }
}

impl schemars::JsonSchema for Glob {
    fn schema_name() -> Cow<'static, str> {
        "Glob".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({ "type": "string", "minLength": 1, "maxLength": 256 })
    }
}

/// An allow list and a block list. An empty allow list allows everything. Doubt goes against the
/// caller: the allow list needs the exact letter case, and the block list matches any.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Lists {
    pub allowed: Vec<Glob>,
    pub blocked: Vec<Glob>,
}

/// Which list refused a name.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum List {
    Allowed,
    Blocked,
}

impl Lists {
    /// Whether neither list has an entry, so that every name passes.
    pub fn is_empty(&self) -> bool {
        self.allowed.is_empty() && self.blocked.is_empty()
    }

    /// The list that refuses a name, if one does. `other_names` are further spellings that the
    /// block list also covers.
    pub(crate) fn refuses(&self, name: &str, other_names: &[&str]) -> Option<List> {
        let blocks = |name: &&str| self.blocked.iter().any(|glob| glob.matches_in_any_case(name));
        if blocks(&name) || other_names.iter().any(blocks) {
            return Some(List::Blocked);
        }
        let allowed = self.allowed.is_empty() || self.allowed.iter().any(|glob| glob.matches(name));
        (!allowed).then_some(List::Allowed)
    }
}
