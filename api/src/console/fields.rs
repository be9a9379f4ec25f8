//! The fields of a page's query or of a form, and addresses that carry such fields.

use std::convert::Infallible;

use axum::extract::FromRequestParts;
use axum::http::StatusCode;
use axum::http::request::Parts;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::document::ErrorPage;

/// An address with a query.
pub(super) fn url(path: &str, query: &[(&str, &str)]) -> String {
    format!("{path}?{}", encode(query))
}

fn encode(pairs: impl Serialize) -> String {
    // Pairs of texts can always be encoded.
    serde_urlencoded::to_string(pairs).unwrap_or_default()
}

/// Names and values, without those that were left blank. As an extractor, it reads the query.
#[derive(Clone)]
pub(super) struct Fields(Vec<(String, String)>);

impl Fields {
    /// Trims each value, and gives it the line ends that REST's callers would send.
    pub(super) fn decode(encoded: &[u8]) -> Self {
        // Any bytes can be read as pairs of texts.
        let pairs: Vec<(String, String)> =
            serde_urlencoded::from_bytes(encoded).unwrap_or_default();
        let mut filled = Vec::new();
        for (name, value) in pairs {
            let value = value.trim().replace("\r\n", "\n");
            if !value.is_empty() {
                filled.push((name, value));
            }
        }
        Self(filled)
    }

    /// The value of a field, or an empty text.
    pub(super) fn get(&self, wanted: &str) -> &str {
        self.0.iter().find(|(name, _)| name == wanted).map_or("", |(_, value)| value)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn without(&self, unwanted: &str) -> Self {
        Self(self.0.iter().filter(|(name, _)| name != unwanted).cloned().collect())
    }

    /// The same query at `path`, with one field changed.
    pub(super) fn url_with(&self, path: &str, name: &str, value: impl ToString) -> String {
        let Self(mut pairs) = self.without(name);
        pairs.push((name.into(), value.to_string()));
        format!("{path}?{}", encode(pairs))
    }

    /// Reads the fields into a type, or answers 400.
    pub(super) fn parse<T: DeserializeOwned>(&self) -> Result<T, ErrorPage> {
        serde_urlencoded::from_str(&encode(&self.0)).map_err(|error| {
            let message = format!("a field of this address or form is wrong ({error})");
            ErrorPage::new(StatusCode::BAD_REQUEST, message)
        })
    }
}

impl<State: Sync> FromRequestParts<State> for Fields {
    type Rejection = Infallible;

    async fn from_request_parts(request: &mut Parts, _: &State) -> Result<Self, Infallible> {
        Ok(Self::decode(request.uri.query().unwrap_or_default().as_bytes()))
    }
}
