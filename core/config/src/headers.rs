//! Validates a provider's `headers:`, which the operator fixes whatever a caller sends.

use std::collections::BTreeMap;
use std::fmt;

use http::HeaderName;
use serde::{Deserialize, Serialize};
use talon_inspect::providers;

use crate::Problem;
use crate::yaml::{Document, LocatedValue, Value};

const HEADERS_MAX: usize = 32;
const NAME_BYTES_MAX: usize = 128;
const VALUE_BYTES_MAX: usize = 4096;
/// These describe the connection or the body, so another value would break the request or hide the
/// reply from inspection.
const SET_BY_TALON: &[&str] = &[
    "accept-encoding",
    "connection",
    "content-encoding",
    "content-length",
    "content-type",
    "expect",
    "host",
    "keep-alive",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];

/// The headers that the operator has fixed for one provider. Their values are never printed.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct FixedHeaders(BTreeMap<String, String>);

impl FixedHeaders {
    /// Each name, in lower case, with its value. An empty value drops the header.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// `key` is that of the `headers:` map.
    pub(crate) fn read(
        written: BTreeMap<String, Option<String>>,
        document: &Document,
        key: &str,
    ) -> Result<Self, Problem> {
        let mut values = BTreeMap::new();
        for (name, value) in written {
            values.insert(name, value.as_deref().unwrap_or_default().trim().to_owned());
        }
        Ok(Self(by_name(values, document, key, |name, value| check(name, value))?))
    }
}

/// Validates a map of headers at `key`, and puts its names in lower case. `check` is given each such name
/// with its value.
pub(crate) fn by_name<T>(
    written: BTreeMap<String, T>,
    document: &Document,
    key: &str,
    check: impl Fn(&str, &T) -> Result<(), &'static str>,
) -> Result<BTreeMap<String, T>, Problem> {
    if written.len() > HEADERS_MAX {
        return Err(document.problem(key, format!("at most {HEADERS_MAX} headers")));
    }
    let mut headers = BTreeMap::new();
    for (name, value) in written {
        // A name that is none may be a whole line with its value, so it is not repeated.
        if name.len() > NAME_BYTES_MAX || name.parse::<HeaderName>().is_err() {
            let expected = "a header's name has up to 128 letters, digits and signs such as \
                `-`, with no space or colon";
            return Err(document.problem(key, expected));
        }
        let problem = |message| document.problem(&format!("{key}.{name}"), message);
        let lower_case = name.to_ascii_lowercase();
        if SET_BY_TALON.contains(&lower_case.as_str()) {
            return Err(problem(
                "this header describes the connection or the body, and cannot be changed",
            ));
        }
        check(&lower_case, &value).map_err(problem)?;
        if headers.insert(lower_case, value).is_some() {
            return Err(problem("another header has this name in another letter case"));
        }
    }
    Ok(headers)
}

impl fmt::Debug for FixedHeaders {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_set().entries(self.0.keys()).finish()
    }
}

/// Elsewhere in a file, a key with nothing after it counts as absent. As a header it has an empty value.
pub(crate) fn fill_in_empty_values(document: &mut Document) {
    let gateways = children(&mut document.root, Some("gateway"));
    let providers = gateways.flat_map(|gateway| children(gateway, Some("providers")));
    let blocks = providers.flat_map(|providers| children(providers, None));
    let maps = blocks.flat_map(|block| children(block, Some("headers")));
    for header in maps.flat_map(|headers| children(headers, None)) {
        if matches!(header.value, Value::Null) {
            header.value = Value::Scalar(String::new());
        }
    }
}

/// The value at `key`, or every value if no key is given.
fn children<'v>(
    parent: &'v mut LocatedValue,
    key: Option<&'static str>,
) -> impl Iterator<Item = &'v mut LocatedValue> {
    let entries = match &mut parent.value {
        Value::Map(entries) => entries.as_mut_slice(),
        _ => &mut [],
    };
    let wanted = entries.iter_mut().filter(move |(name, _)| key.is_none_or(|key| key == name));
    wanted.map(|(_, value)| value)
}

fn check(name: &str, value: &str) -> Result<(), &'static str> {
    if name == "authorization" || providers::key_headers().any(|header| header == name) {
        return Err("this header carries a key; put the key in the vault, and set secret_name");
    }
    let is_printable = |byte: u8| byte == b' ' || byte.is_ascii_graphic();
    if value.len() > VALUE_BYTES_MAX || !value.bytes().all(is_printable) {
        return Err("expected one line of up to 4096 printable ASCII characters");
    }
    Ok(())
}
