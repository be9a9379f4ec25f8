//! The few fields of a request that the proxy sets itself.

use talon_domain::ids::ModelName;

use crate::json::{Document, Duplicates, Kind, Value};
use crate::multipart;
use crate::splice::{self, Edit};

/// A change to one field of a request. A route's module says which, if any, it gets.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Setting {
    /// Sets `stream_options.include_usage`, so that a stream reports its tokens.
    IncludeUsage,
    /// Sets `store` to true.
    Store,
    /// Sets `store` to true, unless the request has a value for it.
    StoreIfAbsent,
}

impl Setting {
    /// The keys that it may add to a request.
    pub(crate) fn keys(self) -> &'static [&'static str] {
        match self {
            Self::IncludeUsage => &["stream_options", "include_usage"],
            Self::Store | Self::StoreIfAbsent => &["store"],
        }
    }

    /// `None` if the request says so already.
    pub(crate) fn edit(self, root: Value<'_>) -> Option<Edit> {
        let options = root.get("stream_options").filter(|options| options.kind() == Kind::Object);
        match (self, options) {
            (Self::IncludeUsage, Some(options)) => set(options, "include_usage", "true"),
            (Self::IncludeUsage, None) => set(root, "stream_options", r#"{"include_usage":true}"#),
            (Self::StoreIfAbsent, _) if root.get("store").is_some() => None,
            (Self::Store | Self::StoreIfAbsent, _) => set(root, "store", "true"),
        }
    }
}

fn set(object: Value<'_>, name: &str, json: &str) -> Option<Edit> {
    if let Some((_, value)) = object.members().find(|(key, _)| key.text() == name) {
        return (value.source() != json).then(|| Edit { span: value.span(), text: json.into() });
    }
    let end = object.span().end - 1;
    let comma = if object.children().next().is_some() { "," } else { "" };
    Some(Edit { span: end..end, text: format!("{comma}\"{name}\":{json}") })
}

/// The form with another `model`. `None` if it is no form, or names none.
pub fn form_with_model(content_type: &str, body: &[u8], model: &ModelName) -> Option<Vec<u8>> {
    let parts = multipart::parts(content_type, body).ok()?;
    let field = parts.into_iter().find(|part| part.name == "model")?;
    splice::apply(body, vec![Edit { span: field.content, text: model.to_string() }])
}

/// The request with another `model`. `None` if it names none, or that one.
pub fn with_model(body: &[u8], model: &ModelName) -> Option<Vec<u8>> {
    let document = Document::parse(str::from_utf8(body).ok()?, 0, Duplicates::Refused).ok()?;
    let root = document.root();
    root.get("model")?;
    let edit = set(root, "model", &format!("\"{model}\""))?;
    splice::apply(body, vec![edit])
}
