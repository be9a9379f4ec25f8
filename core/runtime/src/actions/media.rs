//! Keeps the images, sounds and files of a tool's result apart while its text is screened. A detector
//! would find nothing true in base64, and a false match would spoil the file. A file that is text is
//! screened as text.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;
use talon_domain::content::Unreadable;

/// Shorter data that is no text stays where it is, and is scanned. An IBAN or a token is valid base64 too.
const BINARY_BYTES_MIN: usize = 512;

/// One string of base64, and each place in the result that held it.
struct MediaItem {
    /// There is none for a text, which stands decoded in the first of its places meanwhile.
    unreadable: Option<Unreadable>,
    data: String,
    pointers: Vec<String>,
}

#[derive(Default)]
pub(super) struct Media(Vec<MediaItem>);

impl Media {
    /// Takes each block's data out of the result, and its copies out of the structured content.
    pub(super) fn take_from(result: &mut Value) -> Self {
        let mut items = Vec::new();
        for (index, block) in result["content"].as_array_mut().into_iter().flatten().enumerate() {
            let (kind, field) = match block["type"].as_str() {
                Some("image") => (Unreadable::Image, "/data"),
                Some("audio") => (Unreadable::Audio, "/data"),
                _ => (Unreadable::File, "/resource/blob"),
            };
            let Some(Value::String(data)) = block.pointer_mut(field) else { continue };
            let (unreadable, left_in_place) = match text_in(data) {
                Some(text) => (None, text),
                None if is_long_base64(data) => (Some(kind), String::new()),
                None => continue,
            };
            let pointers = vec![format!("/content/{index}{field}")];
            items.push(MediaItem {
                unreadable,
                data: std::mem::replace(data, left_in_place),
                pointers,
            });
        }
        if !items.is_empty() {
            let mut copies =
                items.iter_mut().map(|item| (item.data.as_str(), &mut item.pointers)).collect();
            take_copies(
                &mut result["structuredContent"],
                &mut "/structuredContent".into(),
                &mut copies,
            );
        }
        Self(items)
    }

    /// How many bytes they add to the result.
    pub(super) fn bytes(&self) -> usize {
        self.0.iter().map(|item| item.data.len() * item.pointers.len()).sum()
    }

    pub(super) fn kinds(&self) -> BTreeSet<Unreadable> {
        self.0.iter().filter_map(|item| item.unreadable).collect()
    }

    /// The rest of the result followed by the data, which is what the reply's digest covers.
    pub(super) fn appended_to<'a>(&self, rest: &'a [u8]) -> Cow<'a, [u8]> {
        let mut whole = Cow::from(rest);
        for item in &self.0 {
            whole.to_mut().extend_from_slice(item.data.as_bytes());
        }
        whole
    }

    /// Fills the places again in the screened result. One under a key that was redacted stays empty.
    pub(super) fn put_back(&self, screened: String) -> String {
        if self.0.is_empty() {
            return screened;
        }
        let Ok(mut result) = serde_json::from_str::<Value>(&screened) else { return screened };
        for item in &self.0 {
            let screened_text =
                result.pointer(&item.pointers[0]).and_then(Value::as_str).unwrap_or_default();
            let data = match item.unreadable {
                Some(_) => item.data.clone(),
                None => BASE64_STANDARD.encode(screened_text),
            };
            for pointer in &item.pointers {
                if let Some(place) = result.pointer_mut(pointer) {
                    *place = data.as_str().into();
                }
            }
        }
        result.to_string()
    }
}

/// The text that a string of base64 holds, if it is one and holds text.
pub(super) fn text_in(base64: &str) -> Option<String> {
    let text = String::from_utf8(BASE64_STANDARD.decode(base64).ok()?).ok()?;
    (!text.is_empty() && !text.contains('\0')).then_some(text)
}

fn is_long_base64(text: &str) -> bool {
    let is_a_symbol = |byte: u8| byte.is_ascii_alphanumeric() || b"+/=\r\n".contains(&byte);
    text.len() >= BINARY_BYTES_MIN && text.bytes().all(is_a_symbol)
}

/// `pointer` leads to `value`. The parser of the result has bounded its depth.
fn take_copies(
    value: &mut Value,
    pointer: &mut String,
    copies: &mut BTreeMap<&str, &mut Vec<String>>,
) {
    let children: Vec<(String, &mut Value)> = match value {
        Value::String(text) => {
            if let Some(pointers) = copies.get_mut(text.as_str()) {
                pointers.push(pointer.clone());
                text.clear();
            }
            return;
        }
        Value::Array(items) => {
            items.iter_mut().enumerate().map(|(index, item)| (index.to_string(), item)).collect()
        }
        Value::Object(members) => members
            .iter_mut()
            .map(|(key, member)| (key.replace('~', "~0").replace('/', "~1"), member))
            .collect(),
        _ => return,
    };
    let length = pointer.len();
    for (step, child) in children {
        pointer.extend(["/", &step]);
        take_copies(child, pointer, copies);
        pointer.truncate(length);
    }
}
