//! Finds what each `$ref` in a server's schema means. It looks only inside that schema.

use std::collections::BTreeMap;

use percent_encoding::percent_decode_str;
use serde_json::Value;
use url::Url;

/// Relative ids are compared as addresses under this one. Nothing is ever requested from it.
const DEFAULT_BASE: &str = "https://schema.invalid/";
/// A longer id is ignored, since each relative reference would copy it.
const ID_BYTES_MAX: usize = 1024;

/// The parts of one schema that a `$ref` can name. Parts are told apart by their place in memory.
pub(super) struct References<'a> {
    root: &'a Value,
    base: Option<Url>,
    by_id: BTreeMap<Url, &'a Value>,
    /// The key is the resource, which is the nearest schema with an id, and then the anchor's name.
    by_anchor: BTreeMap<(*const Value, &'a str), &'a Value>,
    /// The resource around each schema that has a `$ref`.
    resources: BTreeMap<*const Value, &'a Value>,
}

impl<'a> References<'a> {
    pub(super) fn index(root: &'a Value) -> Self {
        let default_base = Url::parse(DEFAULT_BASE).ok();
        let own_base = id_of(root).and_then(|id| default_base.as_ref()?.join(id).ok());
        let mut references = Self {
            root,
            base: own_base.or(default_base),
            by_id: BTreeMap::new(),
            by_anchor: BTreeMap::new(),
            resources: BTreeMap::new(),
        };
        references.add(root, root);
        references
    }

    /// Returns the schema that this schema's `$ref` names, unless that is outside or missing.
    pub(super) fn target_of(&self, schema: &Value) -> Option<&'a Value> {
        let reference = schema["$ref"].as_str()?;
        let (address, fragment) = reference.split_once('#').unwrap_or((reference, ""));
        if !address.is_empty() {
            let resource = self.by_id.get(&self.absolute(address)?)?;
            return self.find(resource, fragment);
        }
        let resource = self.resources.get(&std::ptr::from_ref(schema))?;
        // Some generators give a part an id, and still write its references from the top.
        self.find(resource, fragment).or_else(|| self.find(self.root, fragment))
    }

    /// Indexes every object, since a reference may point under any keyword, such as `components`.
    fn add(&mut self, value: &'a Value, mut resource: &'a Value) {
        let id = id_of(value).unwrap_or_default();
        let (address, old_style_anchor) = id.split_once('#').unwrap_or((id, ""));
        if !address.is_empty()
            && let Some(address) = self.absolute(address)
        {
            resource = value;
            self.by_id.entry(address).or_insert(value);
        }
        let anchor = value["$anchor"].as_str().unwrap_or(old_style_anchor);
        if !anchor.is_empty() {
            self.by_anchor.entry((resource, anchor)).or_insert(value);
        }
        if value["$ref"].is_string() {
            self.resources.insert(value, resource);
        }

        for item in value.as_array().into_iter().flatten() {
            self.add(item, resource);
        }
        for (_, member) in value.as_object().into_iter().flatten() {
            self.add(member, resource);
        }
    }

    fn absolute(&self, address: &str) -> Option<Url> {
        self.base.as_ref()?.join(address).ok()
    }

    fn find(&self, resource: &'a Value, fragment: &str) -> Option<&'a Value> {
        let found = if fragment.is_empty() || fragment.starts_with('/') {
            // Some generators do not escape a `%` in a name.
            let decoded = percent_decode(fragment).and_then(|pointer| resource.pointer(&pointer));
            decoded.or_else(|| resource.pointer(fragment))?
        } else {
            *self.by_anchor.get(&(resource, fragment))?
        };
        (found.is_object() || found.is_boolean()).then_some(found)
    }
}

/// Returns the JSON Pointer in a reference like `#/$defs/Name`, if the reference is a well-formed URI.
pub(super) fn local_pointer(reference: &str) -> Option<String> {
    let fragment = reference.strip_prefix('#')?;
    let is_allowed =
        |byte: u8| byte.is_ascii_alphanumeric() || b"-._~!$&'()*+,;=:@/?%".contains(&byte);
    if !fragment.bytes().all(is_allowed) {
        return None;
    }
    percent_decode(fragment)
}

/// Draft 04 writes `id` where later drafts write `$id`.
fn id_of(schema: &Value) -> Option<&str> {
    let id = schema["$id"].as_str().or(schema["id"].as_str())?;
    (id.len() <= ID_BYTES_MAX).then_some(id)
}

fn percent_decode(text: &str) -> Option<String> {
    let is_an_escape = |after: &str| {
        after.as_bytes().get(..2).is_some_and(|digits| digits.iter().all(u8::is_ascii_hexdigit))
    };
    // The library lets a stray `%` pass, and a client's validator would not.
    if !text.split('%').skip(1).all(is_an_escape) {
        return None;
    }
    percent_decode_str(text).decode_utf8().ok().map(String::from)
}
