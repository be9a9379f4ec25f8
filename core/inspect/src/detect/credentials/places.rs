//! Judges a value by its place: the label before it, and how the two are joined.

use super::contains;
use super::format::BASE64;
use super::labels::LabelKind;
use super::lookalikes::{is_lookup_key, is_plain_name, is_random_only_in_hex, is_resource_name};
use super::phrases::is_password_phrase;
use super::randomness::is_patterned;
use super::values::{Literal, is_encoded_login, is_generated, is_password};
use crate::detect::rules::BuiltIn;

/// A shorter random value is not told from a name.
const KEY_BYTES_MIN: usize = 12;
/// Where the label or its join says little, the value must be this long.
const LONG_KEY_BYTES_MIN: usize = 20;

/// How a name and its value are joined.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Join {
    /// `NAME=value` as a shell has it, `--name=value`, or a parameter.
    Shell,
    /// Any other assignment, member or element.
    Assignment,
    /// The name and the value are neighbours in a list of arguments or in a sentence.
    Neighbours,
}

/// The place of a value: the name before it, and how the two are written.
pub(super) struct Assignment<'t> {
    pub(super) before_name: &'t [u8],
    pub(super) name: &'t [u8],
    pub(super) join: Join,
    pub(super) is_quoted: bool,
    /// A comma or the like follows the value, as it does an argument or a statement.
    pub(super) ends_as_code: bool,
    /// Nothing but a quote or the end of the line follows the value.
    pub(super) ends_line: bool,
}

impl Assignment<'_> {
    /// The rule that a value without spaces matches in this place.
    pub(super) fn rule(&self, value: &[u8]) -> Option<BuiltIn> {
        /// The length of an AWS secret key. Azure's are longer.
        const CLOUD_KEY_BYTES_MIN: usize = 40;

        let is_listed_word = self.is_word_in_listed_variable(value);
        if self.join != Join::Shell && !self.is_quoted && !is_listed_word && is_plain_name(value) {
            return None;
        }
        let is_secret = match LabelKind::in_sentence(self.before_name, self.name)? {
            LabelKind::CloudKey
                if BASE64.run_length(value) == value.len()
                    && is_generated(value, CLOUD_KEY_BYTES_MIN) =>
            {
                return Some(BuiltIn::CloudKey);
            }
            LabelKind::Secret if is_resource_name(value) => false,
            LabelKind::Password if is_listed_word => true,
            LabelKind::Password | LabelKind::Secret => {
                self.is_key(value, KEY_BYTES_MIN)
                    || self.literal().is_some_and(|literal| is_password(value, literal))
            }
            LabelKind::Credential | LabelKind::CloudKey => {
                let is_chosen = || {
                    self.join == Join::Shell
                        && value.len() >= KEY_BYTES_MIN
                        && is_password(value, Literal::Maybe)
                };
                self.is_key(value, KEY_BYTES_MIN) || is_chosen() || is_encoded_login(value)
            }
            LabelKind::Doubtful => self.is_key(value, LONG_KEY_BYTES_MIN) && !is_lookup_key(value),
            LabelKind::Vague => {
                let is_command = self.join == Join::Shell || self.name.starts_with(b"--");
                let may_be_id = !is_command && is_random_only_in_hex(value);
                self.is_key(value, LONG_KEY_BYTES_MIN) && !is_lookup_key(value) && !may_be_id
            }
        };
        is_secret.then_some(BuiltIn::LabelledSecret)
    }

    /// The rule that a value with spaces or backslashes matches in this place.
    pub(super) fn rule_for_phrase(&self, value: &[u8]) -> Option<BuiltIn> {
        // Tests and build tools give their results under `pass`, in words.
        let is_secret = is_password_phrase(value, self.literal()?)
            && !self.name.eq_ignore_ascii_case(b"pass")
            && LabelKind::in_sentence(self.before_name, self.name)? == LabelKind::Password;
        is_secret.then_some(BuiltIn::LabelledSecret)
    }

    /// Whether a random value here is a secret, whatever symbols it has.
    pub(super) fn takes_scrambled(&self, value: &[u8]) -> bool {
        /// The shorter values after `token` or `Basic` are samples.
        const TOKEN_BYTES_MIN: usize = 16;

        match LabelKind::in_sentence(self.before_name, self.name) {
            _ if self.join == Join::Neighbours => false,
            Some(LabelKind::Password | LabelKind::Secret) => true,
            Some(LabelKind::Credential) => value.len() >= TOKEN_BYTES_MIN,
            _ => false,
        }
    }

    /// Whether this is like `DB_PASSWORD: plainword`, as YAML lists an environment.
    fn is_word_in_listed_variable(&self, value: &[u8]) -> bool {
        // Code has tables of constants whose strings are short words.
        let bytes_min = if self.is_quoted { 16 } else { 8 };
        self.join == Join::Assignment
            && self.ends_line
            && value.len() >= bytes_min
            && !self.name.iter().any(u8::is_ascii_lowercase)
            && self.name.contains(&b'_')
            && value.iter().all(u8::is_ascii_lowercase)
            && !contains(value, "pass")
            && is_password(value, Literal::Surely)
    }

    /// `None` where the value is more likely code or prose than a literal.
    fn literal(&self) -> Option<Literal> {
        match self.join {
            Join::Shell => Some(Literal::Surely),
            Join::Assignment if self.is_quoted => Some(Literal::Quoted),
            Join::Assignment if !self.ends_as_code => Some(Literal::Maybe),
            Join::Assignment | Join::Neighbours => None,
        }
    }

    /// Whether the value is random, and long enough for this place.
    fn is_key(&self, value: &[u8], bytes_min: usize) -> bool {
        let bytes_min = if self.literal().is_some() { bytes_min } else { LONG_KEY_BYTES_MIN };
        // Whatever an environment holds is in use, even if it looks made up.
        let is_made_up = || is_patterned(value) || contains(value, "EXAMPLE");
        is_generated(value, bytes_min) && (self.join == Join::Shell || !is_made_up())
    }
}
