//! Validates a provider's `headers:`, which the operator fixes whatever a caller sends.

use std::collections::BTreeMap;
use std::fmt;

use http::HeaderName;
use serde::{Deserialize, Serialize};
use talon_inspect::providers;

use crate::Problem;
use crate::yaml::Document;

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
            let value = value.as_deref().unwrap_or_default().trim();
            check(&lower_case, value).map_err(problem)?;
            if headers.insert(lower_case, value.to_owned()).is_some() {
                return Err(problem("another header has this name in another letter case"));
            }
        }
        Ok(Self(headers))
    }
}

impl fmt::Debug for FixedHeaders {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_set().entries(self.0.keys()).finish()
    }
}

fn check(name: &str, value: &str) -> Result<(), &'static str> {
    if SET_BY_TALON.contains(&name) {
        return Err("this header describes the connection or the body, and cannot be changed");
    }
    if name == "authorization" || providers::key_headers().any(|header| header == name) {
        return Err("this header carries a key; put the key in the vault, and set secret_name");
    }
    let is_printable = |byte: u8| byte == b' ' || byte.is_ascii_graphic();
    if value.len() > VALUE_BYTES_MAX || !value.bytes().all(is_printable) {
        return Err("expected one line of up to 4096 printable ASCII characters");
    }
    Ok(())
}
