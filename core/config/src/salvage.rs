//! Reads the settings that locate the log out of a configuration that does not parse.
//!
//! Indentation cuts the file into entries, and the YAML parser reads each entry by itself, so a
//! mistake in one does not hide the others. A setting is never guessed: if it is written where it
//! cannot be read, or twice with different values, the caller is told which one.

use std::collections::BTreeMap;
use std::path::Path;

use crate::yaml::{Document, LocatedValue, Value};

/// The settings that are salvaged. `postgres_url` belongs under `log`, and the others at the top.
pub(crate) const KEYS: [&str; 6] =
    ["data_dir", "signing_key", "secrets_key", "postgres_url", "agents_dir", "default_policy"];

/// How far a broken entry is taken apart. It leaves room for keys that are indented too far.
const DEPTH_MAX: usize = 4;

/// The file may set this key, but its value cannot be known.
pub(crate) struct LostKey(pub(crate) &'static str);

/// The values of those `wanted` keys that the text sets.
pub(crate) fn settings(
    text: &str,
    wanted: &[&'static str],
) -> Result<BTreeMap<&'static str, String>, LostKey> {
    let lines: Vec<&str> = text.lines().collect();
    let mut salvage = Salvage { wanted, found: BTreeMap::new() };
    salvage.read_entries(&lines, 0)?;
    Ok(salvage.found)
}

struct Salvage<'a> {
    wanted: &'a [&'static str],
    found: BTreeMap<&'static str, String>,
}

impl Salvage<'_> {
    /// An entry is a line, and the lines after it that are indented further.
    fn read_entries(&mut self, lines: &[&str], depth: usize) -> Result<(), LostKey> {
        let mut rest = lines;
        while let Some(start) = rest.iter().position(|line| has_content(line)) {
            rest = &rest[start..];
            let first_indent = indentation(rest[0]).len();
            let below = rest[1..].iter().take_while(|line| continues_entry(line, first_indent));
            let (entry, later) = rest.split_at(1 + below.count());
            self.read_entry(entry, depth)?;
            rest = later;
        }
        Ok(())
    }

    fn read_entry(&mut self, entry: &[&str], depth: usize) -> Result<(), LostKey> {
        let Some(key) = self.key_named_in(entry) else { return Ok(()) };
        if let Some(whole) = parse_mapping(entry) {
            return self.take_settings(&whole);
        }
        // The lines below mean nothing by themselves if the first leaves a quote or bracket open.
        let (first_line, below) = entry.split_at(1);
        let head = parse_mapping(first_line).filter(|_| depth < DEPTH_MAX).ok_or(LostKey(key))?;
        for key in self.wanted {
            let has_its_value_below = head.child(key).is_some() && head.text(key).is_none();
            if has_its_value_below {
                return Err(LostKey(key));
            }
        }
        self.take_settings(&head)?;
        self.read_entries(below, depth + 1)
    }

    fn key_named_in(&self, lines: &[&str]) -> Option<&'static str> {
        let is_named = |key: &&str| lines.iter().any(|line| without_comment(line).contains(key));
        self.wanted.iter().copied().find(is_named)
    }

    fn take_settings(&mut self, mapping: &LocatedValue) -> Result<(), LostKey> {
        for &key in self.wanted {
            let Some(value) = setting_in(mapping, key) else { continue };
            let is_garbled = value.contains(char::REPLACEMENT_CHARACTER);
            let earlier = self.found.insert(key, value.to_owned());
            if is_garbled || earlier.is_some_and(|earlier| earlier != value) {
                return Err(LostKey(key));
            }
        }
        Ok(())
    }
}

/// One of [`KEYS`], or any other top-level setting, in a file or a part of one.
pub(crate) fn setting_in<'m>(mapping: &'m LocatedValue, key: &str) -> Option<&'m str> {
    let log = mapping.child("log").filter(|_| key == "postgres_url");
    log.and_then(|log| log.text(key)).or_else(|| mapping.text(key))
}

/// `None` unless the lines, moved to the left margin, are keys with values.
fn parse_mapping(lines: &[&str]) -> Option<LocatedValue> {
    let margin = indentation(lines.first()?);
    let mut text = String::new();
    for line in lines {
        text.extend([line.strip_prefix(margin).unwrap_or(line), "\n"]);
    }
    // The caller already has the error of the whole file, which is the one to show.
    let root = Document::parse(Path::new(""), text.as_bytes()).ok()?.root;
    matches!(root.value, Value::Map(_)).then_some(root)
}

fn continues_entry(line: &str, first_indent: usize) -> bool {
    let closes_a_bracket = line.trim_start().starts_with(['}', ']']);
    !has_content(line) || indentation(line).len() > first_indent || closes_a_bracket
}

fn indentation(line: &str) -> &str {
    &line[..line.len() - line.trim_start().len()]
}

/// A blank line, a comment and the marker that starts a document have none.
fn has_content(line: &str) -> bool {
    !matches!(without_comment(line).trim_end(), "" | "---")
}

fn without_comment(line: &str) -> &str {
    let line = line.trim_start();
    if line.starts_with('#') { "" } else { line.split_once(" #").map_or(line, |(code, _)| code) }
}
