//! Passwords in the addresses that database drivers take, where those are not URLs.

use std::ops::Range;

use super::logins::is_chosen_or_generated;
use super::scrambled::{self, has_placeholder, is_in_password, run_at};
use super::syntax::NAME;
use super::values::Literal;
use super::{Reading, before};
use crate::detect::rules::BuiltIn::UrlPassword;

/// What follows the password in `user:password@tcp(host)/name`, which Go's MySQL driver takes.
pub(super) const GO_HOST_START: &str = "@tcp(";
const GO_PASSWORD_BYTES_MAX: usize = 64;

pub(super) fn read_go_login(text: &str, cue: Range<usize>, reading: &mut Reading) -> usize {
    let text = text.as_bytes();
    if let Some(start) = password_start(text, cue.start, GO_PASSWORD_BYTES_MAX) {
        add_password(text, start..cue.start, reading);
    }
    cue.end
}

/// The cue of such a login follows its password, so a stream waits for the end of any `name:value`.
pub(super) fn open_go_login(text: &[u8]) -> Option<usize> {
    password_start(text, text.len(), GO_PASSWORD_BYTES_MAX + GO_HOST_START.len())
}

/// The place after the first `name:` in the word that ends at `end`. A URL's scheme is no name.
fn password_start(text: &[u8], end: usize, bytes_max: usize) -> Option<usize> {
    let earlier = before(text, end, bytes_max + "u:".len());
    let word_start = end - earlier.iter().rev().take_while(|byte| is_in_password(**byte)).count();
    let is_user_end = |at: &usize| match text[*at..end] {
        [_, b':'] | [_, b':', b':', ..] | [_, b':', b'/', b'/', ..] => false,
        [last, b':', ..] => NAME.has(last),
        _ => false,
    };
    (word_start..end).find(is_user_end).map(|at| at + "u:".len())
}

/// Reads the `user/password@` after `jdbc:oracle:thin:`.
pub(super) fn read_oracle_login(text: &str, cue: Range<usize>, reading: &mut Reading) -> usize {
    let text = text.as_bytes();
    let run = run_at(text, cue.end, scrambled::BYTES_MAX);
    if cue.end + run.len() == text.len() {
        reading.leave_open(cue.end);
    }
    let user_bytes = NAME.run_length(run);
    if run.get(user_bytes) == Some(&b'/')
        && let Some(sign) = memchr::memrchr(b'@', run)
    {
        add_password(text, cue.end + user_bytes + 1..cue.end + sign, reading);
    }
    cue.end
}

fn add_password(text: &[u8], span: Range<usize>, reading: &mut Reading) {
    let password = &text[span.clone()];
    if is_chosen_or_generated(password, Literal::Surely) && !has_placeholder(password) {
        reading.add(UrlPassword, span);
    }
}
