//! What each position in a provider's request or reply means, as tables.
//!
//! The tables list exceptions. Whatever they leave out is the customer's own JSON and is scanned,
//! so a format that grows is still inspected.

mod anthropic;
mod gemini;
mod openai;
mod replies;
mod responses;

use talon_domain::{Route, Unreadable, Zone};

pub(crate) use self::gemini::is_signed_thought;
use crate::json::Value;
use crate::tools::Use;

/// A role applies to each element of an array, and to nothing that is null. A value of another
/// shape than its role expects is scanned as `Text`, unless policy reads it: then it is a fault.
#[derive(Clone, Copy)]
pub(crate) enum Role {
    /// Content, whose keys and numbers are content too.
    Text,
    /// Text that a model wrote.
    Prose,
    /// A number that steers the provider, and so could not become a placeholder.
    Number,
    /// An id or signature that must arrive byte for byte.
    Opaque,
    /// A credential meant for the provider, of any shape.
    Credential,
    /// A part of a reply that holds no text of the model's, such as counts or vectors.
    Ignored,
    /// A part of a reply that repeats its text token by token.
    Logprobs,
    /// A string that is, or refers to, content that Talon cannot read.
    Unread(Unreadable),
    /// The id of an uploaded media item.
    MediaId(Unreadable),
    /// A media item in base64.
    MediaData(Unreadable),
    /// A media item in a `data:` URL, or at a URL, which is text.
    MediaUrl(Unreadable),
    /// Text or token ids.
    Prompt,
    Object(&'static [Field]),
    /// An object whose keys are the customer's and whose values have the role.
    Map(&'static Role),
    /// An object whose role depends on what it holds, usually on its `type`.
    By(fn(Value<'_>) -> Role),
    /// The first role for a string, the second for anything else.
    Either(&'static Role, &'static Role),
    In(Zone, &'static Role),

    Model,
    /// The role, in a place that lets the provider pick a model.
    AnyModel(&'static Role),
    OutputCap,
    Answers,
    Stream,
    Background,

    /// An object that must name a tool.
    Tool(&'static Role),
    /// An object in which each key but these turns on a tool of that name.
    KeyedTools(&'static [Field]),
    ToolName,
    McpServerName,
    /// The role, in a place that turns on the named tool by being there.
    Enables(&'static str, &'static Role),
    Using(Use, &'static Role),
    /// A list that stays when its last tool is removed. Any other takes its holder with it.
    MayBeEmpty(&'static Role),
}

pub(crate) type Field = (&'static str, Role);

/// The fields that decide an object's role.
pub(crate) const SELECTORS: &[Field] = &[("type", Role::Text), ("role", Role::Text)];

/// Fields that any object of a format may have. Listing them lets a finding's path name them.
pub(crate) const COMMON_FIELDS: &[Field] = &[
    ("text", Role::Text),
    ("content", Role::Text),
    ("name", Role::Text),
    ("description", Role::Text),
    ("title", Role::Text),
    ("url", Role::Text),
    ("filename", Role::Text),
    ("refusal", Role::Text),
    ("metadata", Role::Text),
    ("user", Role::Text),
    ("safety_identifier", Role::Text),
    ("prompt_cache_key", Role::Text),
];

const TOOL_CONTENT: Role = Role::In(Zone::ToolContent, &Role::Text);
const STORED: Role = Role::Unread(Unreadable::StoredContent);
const ENCRYPTED: Role = Role::Unread(Unreadable::Encrypted);

/// The shape of a route's replies.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Dialect {
    Chat,
    Responses,
    Anthropic,
    Gemini,
    /// Vectors, or a list of models.
    Data,
}

impl Dialect {
    pub(crate) fn of(route: Route) -> Self {
        use Route::*;
        match route {
            ChatCompletions | Completions => Self::Chat,
            Responses | ResponsesCompact | ResponsesInputTokens | ResponsesSocket
            | ResponsesEvent => Self::Responses,
            Messages | CountTokens => Self::Anthropic,
            GenerateContent | StreamGenerateContent | CountContentTokens => Self::Gemini,
            Embeddings | ListModels => Self::Data,
        }
    }
}

/// `None` for a route that takes no body.
pub(crate) fn body_of(route: Route) -> Option<Role> {
    Some(Role::Object(match route {
        Route::ChatCompletions => openai::CHAT,
        Route::Completions => openai::COMPLETIONS,
        Route::Embeddings => openai::EMBEDDINGS,
        Route::Responses | Route::ResponsesCompact | Route::ResponsesInputTokens => {
            responses::REQUEST
        }
        Route::Messages | Route::CountTokens => anthropic::REQUEST,
        Route::ResponsesEvent => return Some(Role::By(responses::socket_event)),
        Route::GenerateContent | Route::StreamGenerateContent | Route::CountContentTokens => {
            gemini::REQUEST
        }
        Route::ListModels | Route::ResponsesSocket => return None,
    }))
}
