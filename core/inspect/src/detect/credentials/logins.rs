//! Passwords that stand beside a user's name: in URLs, in calls and in the options of commands.

use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::Regex;

use super::scrambled::{self, is_scrambled};
use super::syntax::NAME;
use super::values::{Literal, is_generated, is_password};
use super::{Reading, SECRET_BYTES_MIN, after, assignments, before, contains};
use crate::detect::pattern::pattern;
use crate::detect::rules::BuiltIn::{LabelledSecret, UrlPassword};

/// A cloud's database tokens are the longest passwords in URLs, at under 2 KiB.
const LOGIN_BYTES_MAX: usize = 4096;
/// How far before an option its command is looked for.
const COMMAND_REACH_BYTES: usize = 200;

/// Reads the `user:password@` after `://`.
pub(super) fn read_url(text: &str, cue: Range<usize>, reading: &mut Reading) -> usize {
    read_scrambled_login(text.as_bytes(), cue.end, reading);
    let rest = after(text.as_bytes(), cue.end, LOGIN_BYTES_MAX);
    let authority = &rest[..authority_bytes(rest)];
    if cue.end + authority.len() == text.len() {
        reading.leave_open(cue.end);
    }
    // People leave an `@` in a password unescaped, so the last one begins the host.
    let Some(sign) = memchr::memrchr(b'@', authority) else { return cue.end };
    // An image is named `docker://name:tag@sha256:…`.
    let is_image = authority[sign..].starts_with(b"@sha256:");
    if !is_image && let Some(secret) = secret_in_login(&authority[..sign], Literal::Surely) {
        reading.add(UrlPassword, cue.end + secret.start..cue.end + secret.end);
    }
    cue.end
}

/// Reads a generated password that was put in a URL as it is, with symbols that would end a login.
fn read_scrambled_login(text: &[u8], login_start: usize, reading: &mut Reading) {
    const USER_BYTES_MAX: usize = 64;
    const HOST_BYTES_MAX: usize = 128;

    let colon = login_start + NAME.run_length(after(text, login_start, USER_BYTES_MAX));
    if text.get(colon) != Some(&b':') {
        return;
    }
    let start = colon + 1;
    let run = scrambled::run_at(text, start, scrambled::BYTES_MAX + HOST_BYTES_MAX);
    let digits = run.iter().take_while(|byte| byte.is_ascii_digit()).count();
    let is_port = digits >= 2 && matches!(run.get(digits), Some(b'/' | b'?'));
    if is_port {
        return;
    }
    if start + run.len() == text.len() {
        reading.leave_open(login_start);
    }
    // A path or a query may have an `@` too, so the first one before a clear host is preferred.
    let signs = || memchr::memchr_iter(b'@', run);
    let sign = signs().find(|sign| begins_with_host(&run[sign + 1..])).or(signs().next_back());
    if let Some(sign) = sign
        && is_scrambled(&run[..sign])
    {
        reading.add(UrlPassword, start..start + sign);
    }
}

fn begins_with_host(text: &[u8]) -> bool {
    let (host, rest) = text.split_at(NAME.run_length(text));
    let is_dotted = host.len() >= 8 && host.contains(&b'.');
    host.len() >= 2
        && !host.iter().any(u8::is_ascii_uppercase)
        && (is_dotted || matches!(rest, [b'/', ..] | [b':', b'0'..=b'9', b'0'..=b'9', ..]))
}

/// How many bytes at the start of `rest` could be a login and a host.
fn authority_bytes(rest: &[u8]) -> usize {
    let mut first_colon = None;
    let mut has_host = false;
    for (at, &byte) in rest.iter().enumerate() {
        match byte {
            b'"' | b'\'' | b'`' | b'\\' | b'<' | b'>' => return at,
            b':' => first_colon = first_colon.or(Some(at)),
            b'@' => has_host = first_colon.is_some(),
            b',' | b';' | b')' | b'?' if has_host => return at,
            // A generated password can hold these marks. After a host or a port, they end it.
            b'/' | b'?' | b'#' => {
                let may_be_password = first_colon
                    .is_some_and(|colon| !rest[colon + 1..at].iter().all(u8::is_ascii_digit));
                let ends_path = byte == b'/' && (has_host || rest[..at].ends_with(b":"));
                if ends_path || !may_be_password || rest[0] == b'[' {
                    return at;
                }
            }
            _ if !byte.is_ascii_graphic() => return at,
            _ => {}
        }
    }
    rest.len()
}

/// The password in `user:password`, or else the user, if that is a token.
fn secret_in_login(login: &[u8], literal: Literal) -> Option<Range<usize>> {
    let user_bytes = memchr::memchr(b':', login).unwrap_or(login.len());
    let password = login.len().min(user_bytes + 1)..login.len();
    if is_chosen_or_generated(&login[password.clone()], literal) {
        return Some(password);
    }
    is_generated(&login[..user_bytes], 20).then_some(0..user_bytes)
}

pub(super) fn is_chosen_or_generated(value: &[u8], literal: Literal) -> bool {
    // This is what GitHub asks for in a password's place when the user is a token.
    value != b"x-oauth-basic"
        && (is_password(value, literal) || is_generated(value, 16) || is_scrambled(value))
}

/// Reads the arguments in `auth=("ana", "…")` or `NetworkCredential(user, "…")`.
pub(super) fn read_call(text: &str, cue: Range<usize>, reading: &mut Reading) -> usize {
    const ARGUMENTS_BYTES_MAX: usize = 160;
    static ARGUMENTS: LazyLock<Regex> =
        LazyLock::new(|| pattern(r#"^["']?[\w.@-]*["']?, ?["']([[:graph:]&&[^"'\\]]+)["']"#));

    let rest = after(text.as_bytes(), cue.end, ARGUMENTS_BYTES_MAX);
    if let Some(password) = ARGUMENTS.captures(rest).and_then(|parts| parts.get(1)) {
        if is_chosen_or_generated(password.as_bytes(), Literal::Quoted) {
            reading.add(LabelledSecret, cue.end + password.start()..cue.end + password.end());
        }
    } else if rest.len() < ARGUMENTS_BYTES_MAX && !rest.contains(&b'\n') {
        reading.leave_open(cue.end);
    }
    // The name may also label a lone argument, as in `setAuth("…")`.
    let name = text[cue.clone()].trim_end_matches(['=', '(']);
    assignments::read(text, cue.start..cue.start + name.len(), reading)
}

/// Reads `-u user:password`.
pub(super) fn read_user_option(text: &str, cue: Range<usize>, reading: &mut Reading) -> usize {
    let text = text.as_bytes();
    let argument = read_argument(text, cue.end, reading);
    let login = &text[argument.clone()];
    if !login.contains(&b':') || contains(login, "://") {
        return cue.end;
    }
    // For other commands, such as `docker run`, the argument may be a user and a group.
    let earlier = before(text, cue.start, COMMAND_REACH_BYTES);
    let is_curl = contains(earlier, "curl");
    if !is_curl && is_user_and_group(login, earlier) {
        return cue.end;
    }
    let literal = if is_curl { Literal::Surely } else { Literal::Maybe };
    if let Some(secret) = secret_in_login(login, literal) {
        reading.add(LabelledSecret, argument.start + secret.start..argument.start + secret.end);
    }
    cue.end
}

/// Whether the argument is like `1000:docker01`, or is `app:staff2` after a command for containers.
fn is_user_and_group(argument: &[u8], earlier: &[u8]) -> bool {
    let is_in_name = |byte: &u8| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_');
    let mut parts = argument.splitn(2, |byte| *byte == b':');
    let has_user_id = parts.next().is_some_and(|user| user.iter().all(u8::is_ascii_digit));
    let has_group =
        parts.next().is_some_and(|group| group.iter().all(is_in_name) && !is_generated(group, 16));
    let runs_container = ["docker", "podman", "nerdctl"].iter().any(|name| contains(earlier, name));
    has_group && (has_user_id || runs_container)
}

/// Reads `redis-cli -a password`.
pub(super) fn read_redis_option(text: &str, cue: Range<usize>, reading: &mut Reading) -> usize {
    let text = text.as_bytes();
    let argument = read_argument(text, cue.end, reading);
    let command = command_before(text, cue.start);
    let clients = ["redis-cli", "redis-benchmark", "valkey-cli"];
    let takes_password = clients.iter().any(|name| contains(command, name));
    if takes_password && is_chosen_or_generated(&text[argument.clone()], Literal::Surely) {
        reading.add(LabelledSecret, argument);
    }
    cue.end
}

/// The command that has an option at this place, up to that option.
fn command_before(text: &[u8], option_start: usize) -> &[u8] {
    let line = before(text, option_start, COMMAND_REACH_BYTES);
    line.rsplit(|byte| b"\n|;&".contains(byte)).next().unwrap_or_default()
}

/// Reads `-p password`, for the commands to which it means that.
pub(super) fn read_password_option(text: &str, cue: Range<usize>, reading: &mut Reading) -> usize {
    let text = text.as_bytes();
    let argument = read_argument(text, cue.end, reading);
    if argument.len() < SECRET_BYTES_MIN {
        return cue.end;
    }
    let command = command_before(text, cue.start);
    // To MySQL, what follows `-p` and a space is a database.
    let takes_password = if text.get(cue.end) == Some(&b' ') {
        let command = command.to_ascii_lowercase();
        command.ends_with(b"sshpass")
            || [" login ", "mongo", "psexec"].iter().any(|name| contains(&command, name))
    } else {
        contains(command, "mysql") || contains(command, "mariadb")
    };
    // `docker run --name mongo -p 27017:27017` publishes a port.
    let value = &text[argument.clone()];
    let has_letter = value.iter().any(u8::is_ascii_alphabetic);
    if takes_password && has_letter && is_chosen_or_generated(value, Literal::Quoted) {
        reading.add(LabelledSecret, argument);
    }
    cue.end
}

/// Reads the argument of a command or a setting that takes nothing but a secret.
pub(super) fn read_secret_argument(text: &str, cue: Range<usize>, reading: &mut Reading) -> usize {
    let text = text.as_bytes();
    let argument = read_argument(text, cue.end, reading);
    if is_chosen_or_generated(&text[argument.clone()], Literal::Quoted) {
        reading.add(LabelledSecret, argument);
    }
    cue.end
}

/// The argument of the option that ends at `option_end`, without its quotes.
fn read_argument(text: &[u8], option_end: usize, reading: &mut Reading) -> Range<usize> {
    const ARGUMENT_BYTES_MAX: usize = 320;
    const LEAD_BYTES_MAX: usize = 4;
    let lead = after(text, option_end, LEAD_BYTES_MAX);
    let start = option_end + lead.iter().take_while(|byte| b" =\\\"'".contains(byte)).count();
    let rest = after(text, start, ARGUMENT_BYTES_MAX);
    let is_inside = |byte: &&u8| byte.is_ascii_graphic() && !b"\\\"'`".contains(byte);
    let end = start + rest.iter().take_while(is_inside).count();
    if end == text.len() {
        reading.leave_open(start);
    }
    start..end
}
