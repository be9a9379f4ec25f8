//! Judges a whole string of a JSON document, by its key and by what the document declares it to be.

use super::kubernetes::{is_encoded_secret, is_plain_secret};
use super::labels::only_describes;
use super::phrases::is_declared_phrase;
use super::places::{Assignment, Join};
use super::scrambled::is_scrambled;
use super::syntax::{NAME_REACH_BYTES, is_in_value, scheme_bytes};
use super::{CUES, Secret, before};
use crate::detect::context::Text;
use crate::detect::rules::BuiltIn;

/// What the structure around a string says that it is.
///
/// It travels as a prefix of the string's key, so that a text and a key still decide what is found.
/// A real key that has such a prefix only makes more of its own value count as a secret.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Declared {
    /// A secret, whatever its name is.
    Secret,
    /// The same, in base64.
    EncodedSecret,
    /// The value of an environment variable.
    Variable,
}

impl Declared {
    /// The key for a string of this kind that has this name.
    pub(crate) fn label(self, name: &str) -> String {
        [self.prefix(), name].concat()
    }

    /// Takes apart what [`label`](Self::label) made. Gives `None` for any other key.
    #[inline]
    pub(crate) fn split(key: &str) -> Option<(Self, &str)> {
        let kinds = [Self::Secret, Self::EncodedSecret, Self::Variable];
        kinds.into_iter().find_map(|kind| Some((kind, key.strip_prefix(kind.prefix())?)))
    }

    /// None of these has a letter, so none is a word of context for any rule.
    fn prefix(self) -> &'static str {
        match self {
            Self::Secret => "\0!",
            Self::EncodedSecret => "\0=",
            Self::Variable => "\0$",
        }
    }
}

pub(super) fn find(text: Text<'_>) -> Option<Secret> {
    let (declared, name) = match Declared::split(text.key) {
        Some((declared, name)) => (Some(declared), name),
        None => (None, text.key),
    };
    let name = before(name.as_bytes(), name.len(), 2 * NAME_REACH_BYTES);
    let join = if declared == Some(Declared::Variable) { Join::Shell } else { Join::Assignment };
    find_by_name(text.bytes(), name, join).or_else(|| {
        let is_secret = is_declared_secret(text.bytes(), name, declared?);
        is_secret.then_some(Secret { rule: BuiltIn::LabelledSecret, span: 0..text.text.len() })
    })
}

fn find_by_name(text: &[u8], name: &[u8], join: Join) -> Option<Secret> {
    if !CUES.finder.is_match(name) {
        return None;
    }
    let assignment = Assignment {
        before_name: b"",
        name,
        join,
        is_quoted: true,
        ends_as_code: false,
        ends_line: true,
    };
    let start = scheme_bytes(text);
    let value = &text[start..];
    let rule = if is_one_word(value) {
        let is_generated = || is_scrambled(value) && assignment.takes_scrambled(value);
        assignment.rule(value).or_else(|| is_generated().then_some(BuiltIn::LabelledSecret))?
    } else {
        assignment.rule_for_phrase(value)?
    };
    Some(Secret { rule, span: start..text.len() })
}

fn is_declared_secret(value: &[u8], name: &[u8], declared: Declared) -> bool {
    match declared {
        Declared::Variable => false,
        Declared::EncodedSecret => is_encoded_secret(value, true),
        // A stored login has its `host` and `username` beside its password.
        Declared::Secret if only_describes(name) => false,
        Declared::Secret if is_one_word(value) => is_plain_secret(value),
        Declared::Secret => is_declared_phrase(value),
    }
}

fn is_one_word(value: &[u8]) -> bool {
    value.iter().copied().all(is_in_value)
}
