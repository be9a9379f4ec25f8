//! The fields of a page's query or of a form, and addresses that carry such fields.

use std::convert::Infallible;

use axum::extract::FromRequestParts;
use axum::http::StatusCode;
use axum::http::request::Parts;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::document::ErrorPage;
use super::filters::Slips;

/// No page or form has nearly as many.
const FIELDS_MAX: usize = 100;

/// An address with a query.
pub(super) fn url(path: &str, query: &[(&str, &str)]) -> String {
    format!("{path}?{}", encode(query))
}

fn encode(pairs: impl Serialize) -> String {
    // Pairs of texts can always be encoded.
    serde_urlencoded::to_string(pairs).unwrap_or_default()
}

/// Names and values, without those that were left blank. As an extractor, it reads the query.
#[derive(Clone, Default)]
pub(super) struct Fields(Vec<(String, String)>);

impl Fields {
    /// Trims each value, and gives it the line ends that REST's callers would send. Of a name that comes
    /// twice, the last value counts.
    pub(super) fn decode(encoded: &[u8]) -> Self {
        // Any bytes can be read as pairs of texts.
        let pairs: Vec<(String, String)> =
            serde_urlencoded::from_bytes(encoded).unwrap_or_default();
        let mut filled: Vec<(String, String)> = Vec::new();
        for (name, value) in pairs.into_iter().take(FIELDS_MAX) {
            let mut value = value.trim().replace("\r\n", "\n");
            // No agent's name has a capital, and a phone starts what is typed with one.
            if name == "agent_id" {
                value.make_ascii_lowercase();
            }
            filled.retain(|(earlier, _)| *earlier != name);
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

    /// Leaves out every other field, such as those that a mail or chat program adds to a link.
    pub(super) fn only(&self, wanted: &[&str]) -> Self {
        Self(self.0.iter().filter(|(name, _)| wanted.contains(&name.as_str())).cloned().collect())
    }

    pub(super) fn with(&self, name: &str, value: impl ToString) -> Self {
        let Self(mut pairs) = self.without(name);
        pairs.push((name.into(), value.to_string()));
        Self(pairs)
    }

    /// The address of `path` with these fields as its query.
    pub(super) fn url(&self, path: &str) -> String {
        if self.is_empty() { path.into() } else { format!("{path}?{}", encode(&self.0)) }
    }

    /// The same query at `path`, with one field changed.
    pub(super) fn url_with(&self, path: &str, name: &str, value: impl ToString) -> String {
        self.with(name, value).url(path)
    }

    /// Reads the fields of a page's address into a type that has a default for each. A field with a wrong
    /// value keeps its default, and the page must say so.
    pub(super) fn read<T: DeserializeOwned + Default>(&self, slips: &mut Slips) -> T {
        let mut usable = Vec::new();
        for field @ (name, _) in &self.0 {
            match serde_urlencoded::from_str::<T>(&encode([field])) {
                Ok(_) => usable.push(field),
                Err(error) => slips.add(format!("the value of `{name}` cannot be used: {error}")),
            }
        }
        // Each field has been read by itself, and no name comes twice.
        serde_urlencoded::from_str(&encode(usable)).unwrap_or_default()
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
