//! One page of a provider's list of stored objects, from which other agents' entries must go.

use talon_domain::family::Family;

use crate::json::{Document, Duplicates, Kind, Value};
use crate::providers::LISTS;
use crate::splice::{self, Edit};
use crate::walk::object_id;

/// A page of files, batches or cached contents, in any family's format.
pub struct Listing<'a> {
    document: Document<'a>,
    source: &'a [u8],
}

impl<'a> Listing<'a> {
    /// Gives `None` for a body that could hold entries where Talon would not find them.
    pub fn parse(body: &'a [u8]) -> Option<Self> {
        let document = Document::parse(str::from_utf8(body).ok()?, 0, Duplicates::Refused).ok()?;
        let root = document.root();
        let is_understood = |(key, value): (Value<'_>, Value<'_>)| match value.kind() {
            Kind::Array if LISTS.contains(&key.text()) => true,
            _ => value.children().next().is_none(),
        };
        let is_a_page = root.kind() == Kind::Object && root.members().all(is_understood);
        is_a_page.then_some(Self { document, source: body })
    }

    fn lists(&self) -> impl Iterator<Item = Value<'_>> {
        LISTS.iter().filter_map(|key| self.document.root().get(key))
    }

    fn entries(&self) -> impl Iterator<Item = Value<'_>> {
        self.lists().flat_map(Value::children)
    }

    /// The id of each entry, in their order. That of an entry without one is empty.
    pub fn ids(&self) -> Vec<String> {
        self.entries().map(|entry| object_id(written_id(entry))).collect()
    }

    /// The page with only some of its entries. `is_kept` has a place for each of [`ids`](Self::ids).
    pub fn keeping(&self, is_kept: &[bool]) -> Vec<u8> {
        let entries = self.entries().zip(is_kept);
        let mut kept: Vec<_> =
            entries.filter_map(|(entry, is_kept)| is_kept.then_some(entry)).collect();
        kept.sort_by_key(|entry| entry.id);
        let mut edits = Vec::new();
        for list in self.lists() {
            let is_removed =
                |entry: Value<'_>| kept.binary_search_by_key(&entry.id, |kept| kept.id).is_err();
            splice::remove_entries(list, is_removed, &mut edits);
        }
        // A client goes on from one of these, which must not be another agent's id.
        for (key, entry) in [("first_id", kept.first()), ("last_id", kept.last())] {
            if let Some(cursor) = self.document.root().get(key) {
                let id = entry.and_then(|entry| entry.get("id"));
                edits.push(Edit {
                    span: cursor.span(),
                    text: id.map_or("null", Value::source).into(),
                });
            }
        }
        splice::apply(self.source, edits).unwrap_or_else(|| self.source.to_vec())
    }

    /// The query that asks for the page after this one, if there is one. `query` asked for this one.
    pub fn next_query(&self, family: Family, query: &str) -> Option<String> {
        let (name, value) = self.next_cursor(family, query)?;
        let others = form_urlencoded::parse(query.as_bytes()).filter(|(other, _)| other != name);
        let mut next = form_urlencoded::Serializer::new(String::new());
        Some(next.extend_pairs(others).append_pair(name, value).finish())
    }

    fn next_cursor(&self, family: Family, query: &str) -> Option<(&'static str, &str)> {
        let root = self.document.root();
        for (field, parameter) in [("nextPageToken", "pageToken"), ("next_page", "page")] {
            if !root.string(field).is_empty() {
                return Some((parameter, root.string(field)));
            }
        }
        root.get("has_more").filter(|has_more| has_more.text() == "true")?;
        if form_urlencoded::parse(query.as_bytes()).any(|(name, _)| name == "before_id") {
            return Some(("before_id", written_id(self.entries().next()?)));
        }
        let parameter = if family == Family::Anthropic { "after_id" } else { "after" };
        Some((parameter, written_id(self.entries().last()?)))
    }
}

/// Google's objects have a name in place of an id.
fn written_id(entry: Value<'_>) -> &str {
    entry.get("id").or(entry.get("name")).map_or("", Value::text)
}
