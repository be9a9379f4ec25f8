//! Finds the hosts that the permits of a Cedar policy admit.
//!
//! It does not evaluate Cedar. It knows a few shapes that tie a permit to named hosts, and takes a permit
//! of any other shape to admit every host. A `forbid` only narrows, and so is ignored.

/// Brackets may nest this deep.
const DEPTH_MAX: usize = 64;
const FILE_ACTIONS: [&str; 2] = ["ReadFile", "WriteFile"];

/// A permit that could admit a connection.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct NetworkPermit {
    /// Its place among the statements, from 1.
    pub(super) ordinal: usize,
    /// The hosts or patterns that it is tied to, or `None` if it may admit any.
    pub(super) hosts: Option<Vec<String>>,
}

#[derive(Debug, PartialEq, Eq)]
enum Token<'s> {
    /// A name, a number or an operator.
    Word(&'s str),
    /// What stands between the quotes of a string, with its escapes as they are written.
    Text(&'s str),
    /// What stands between this opening bracket and its closing one.
    Group(u8, Vec<Token<'s>>),
}

use Token::{Group, Text, Word};

/// Gives `None` if the source is not made of statements.
pub(super) fn network_permits(source: &str) -> Option<Vec<NetworkPermit>> {
    let tokens = read_tokens(source)?;
    let statements = tokens.split(|token| *token == Word(";")).filter(|tokens| !tokens.is_empty());
    let mut permits = Vec::new();
    for (index, statement) in statements.enumerate() {
        match without_annotations(statement) {
            [Word("forbid"), ..] => {}
            [Word("permit"), Group(b'(', scope), conditions @ ..] => {
                let parts: Vec<_> = scope.split(|token| *token == Word(",")).collect();
                let [_principal, action, resource, ..] = parts[..] else { return None };
                if !is_about_files(action, resource) {
                    let hosts =
                        hosts_in_scope(resource).or_else(|| hosts_in_conditions(conditions));
                    permits.push(NetworkPermit { ordinal: index + 1, hosts });
                }
            }
            _ => return None,
        }
    }
    Some(permits)
}

fn read_tokens(source: &str) -> Option<Vec<Token<'_>>> {
    let mut outer: Vec<(u8, Vec<Token<'_>>)> = Vec::new();
    let mut tokens = Vec::new();
    let mut rest = source.trim_start();
    while let Some(first) = rest.bytes().next() {
        let length = token_length(rest)?;
        match first {
            b'/' if rest.starts_with("//") => {}
            b'"' => tokens.push(Text(&rest[1..length - 1])),
            b'(' | b'[' | b'{' if outer.len() == DEPTH_MAX => return None,
            b'(' | b'[' | b'{' => outer.push((first, std::mem::take(&mut tokens))),
            b')' | b']' | b'}' => {
                let (bracket, before) = outer.pop()?;
                let inner = std::mem::replace(&mut tokens, before);
                tokens.push(Group(bracket, inner));
            }
            _ => tokens.push(Word(&rest[..length])),
        }
        rest = rest[length..].trim_start();
    }
    outer.is_empty().then_some(tokens)
}

/// The length of the token or comment with which the text begins, or `None` for a string with no end.
fn token_length(text: &str) -> Option<usize> {
    if text.starts_with("//") {
        // Cedar ends a comment at either of these.
        return Some(text.find(['\n', '\r']).unwrap_or(text.len()));
    }
    if text.starts_with('"') {
        let mut is_escaped = false;
        let end = text.bytes().skip(1).position(|byte| {
            let is_end = byte == b'"' && !is_escaped;
            is_escaped = byte == b'\\' && !is_escaped;
            is_end
        });
        return end.map(|end| end + 2);
    }
    if ["::", "==", "!=", "&&", "||"].iter().any(|operator| text.starts_with(operator)) {
        return Some(2);
    }
    let is_in_a_name = |character: char| character.is_ascii_alphanumeric() || character == '_';
    match text.find(|character| !is_in_a_name(character)) {
        Some(0) => text.chars().next().map(char::len_utf8),
        length => Some(length.unwrap_or(text.len())),
    }
}

fn without_annotations<'t, 's>(mut statement: &'t [Token<'s>]) -> &'t [Token<'s>] {
    while let [Word("@"), Word(_), Group(b'(', _), rest @ ..] | [Word("@"), Word(_), rest @ ..] =
        statement
    {
        statement = rest;
    }
    statement
}

/// The id in an entity of this type, such as `Sandbox::Action::"ReadFile"`.
fn entity_id<'s>(tokens: &[Token<'s>], kind: &str) -> Option<&'s str> {
    match tokens {
        [Word("Sandbox"), Word("::"), Word(found), Word("::"), Text(id)] if *found == kind => {
            Some(id)
        }
        _ => None,
    }
}

/// Reads each item of a list, and gives `None` unless all can be read.
fn each_item<'s, T>(
    list: &[Token<'s>],
    read: impl Fn(&[Token<'s>]) -> Option<T>,
) -> Option<Vec<T>> {
    list.split(|token| *token == Word(",")).filter(|item| !item.is_empty()).map(read).collect()
}

fn is_about_files(action: &[Token<'_>], resource: &[Token<'_>]) -> bool {
    let file_action = |tokens: &[Token<'_>]| {
        entity_id(tokens, "Action").is_some_and(|id| FILE_ACTIONS.contains(&id)).then_some(())
    };
    let has_only_file_actions = match action {
        [Word("action"), Word("in"), Group(b'[', list)] => each_item(list, file_action).is_some(),
        [Word("action"), Word("==" | "in"), entity @ ..] => file_action(entity).is_some(),
        _ => false,
    };
    let is_a_path = matches!(
        resource,
        [
            Word("resource"),
            Word("==" | "in" | "is"),
            Word("Sandbox"),
            Word("::"),
            Word("FilesystemPath"),
            ..
        ]
    );
    has_only_file_actions || is_a_path
}

fn hosts_in_scope(resource: &[Token<'_>]) -> Option<Vec<String>> {
    let [Word("resource"), Word("==" | "in"), entity @ ..] = resource else { return None };
    Some(vec![host_before_port(entity_id(entity, "NetworkEndpoint")?)?])
}

/// Every `when` must hold, so one that names hosts is enough.
fn hosts_in_conditions(conditions: &[Token<'_>]) -> Option<Vec<String>> {
    conditions.chunks(2).find_map(|condition| match condition {
        [Word("when"), Group(b'{', expression)] => hosts_required_by(expression),
        _ => None,
    })
}

/// The hosts of which the resource must be one if the expression is to be true.
fn hosts_required_by(expression: &[Token<'_>]) -> Option<Vec<String>> {
    // An `if` binds more loosely than either operator below, so splitting at those would be wrong.
    if expression.contains(&Word("if")) {
        return None;
    }
    if expression.contains(&Word("||")) {
        let alternatives = expression.split(|token| *token == Word("||"));
        let hosts: Option<Vec<_>> = alternatives.map(hosts_required_by).collect();
        return Some(hosts?.concat());
    }
    expression.split(|token| *token == Word("&&")).find_map(hosts_in_comparison)
}

fn hosts_in_comparison(comparison: &[Token<'_>]) -> Option<Vec<String>> {
    match comparison {
        [Group(b'(', inner)] => hosts_required_by(inner),
        [Word("resource"), Word("."), Word(attribute), Word("==" | "like"), Text(value)] => {
            Some(vec![host_in(attribute, value)?])
        }
        [Group(b'[', list), Word("."), Word("contains"), Group(b'(', argument)] => {
            let [Word("resource"), Word("."), Word(attribute)] = argument[..] else { return None };
            each_item(list, |item| match item {
                [Text(value)] => host_in(attribute, value),
                _ => None,
            })
        }
        _ => hosts_in_scope(comparison),
    }
}

fn host_in(attribute: &str, value: &str) -> Option<String> {
    match attribute {
        "host" => plain_host(value),
        "host_port" => host_before_port(value),
        _ => None,
    }
}

fn host_before_port(host_and_port: &str) -> Option<String> {
    plain_host(host_and_port.rsplit_once(':')?.0)
}

/// A host with an escape in it is not what it seems to be.
fn plain_host(host: &str) -> Option<String> {
    (!host.is_empty() && !host.contains('\\')).then(|| host.into())
}
