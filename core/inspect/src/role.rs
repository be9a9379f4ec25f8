//! The vocabulary in which a family's module says what each position of its JSON means.
//!
//! A format is a table of roles, and the tables list only exceptions. Whatever they leave out is the
//! customer's own JSON and is scanned, so a format that grows is still inspected.

use talon_domain::content::{Unreadable, Zone};
use talon_domain::route::Route;

use crate::json::Value;

/// What a position in a request or reply means.
///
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
    /// The role, for a string that names an object which the provider stores.
    Reference(&'static Role),
    /// The same for a container to run code in, whose id the reply repeats.
    Container(&'static Role),
    /// The role, for an object whose `id` names one that the provider stores.
    NamedById(&'static Role),
    /// The id of the file that holds a batch's requests.
    BatchFile,
    /// The id of an uploaded media item.
    MediaId(Unreadable),
    /// The address of a media item, which may be one of Gemini's uploaded files.
    MediaUri(Unreadable),
    /// A media item in base64.
    MediaData(Unreadable),
    /// A file in base64 or in a `data:` URL, which is read if it is text or a PDF.
    Attachment(DeclaredType),
    /// A text file that a string holds as it is.
    AttachedText,
    /// A media item in a `data:` URL, or at a URL, which is text.
    MediaUrl(Unreadable),
    /// Text or token ids.
    Prompt,
    /// An object with these fields, besides [`SELECTORS`] and [`COMMON_FIELDS`].
    Object(&'static [Field]),
    /// An object whose keys are the customer's and whose values have the role.
    Map(&'static Role),
    /// An object whose role depends on what it holds, usually on its `type`.
    By(fn(Value<'_>) -> Role),
    /// The first role for a string, the second for anything else.
    Either(&'static Role, &'static Role),
    /// The role, with its findings counted in this zone.
    In(Zone, &'static Role),

    /// A whole request on this route, inside a batch.
    Batched(Route),
    /// A string with JSON in base64, which has the role.
    Base64Json(&'static Role),
    /// A value that providers could read in two ways, and that is a fault.
    Ambiguous,

    /// The name of a model that may serve the request.
    Model,
    /// The same at the end of one of Google's resource names, such as `models/gemini-2.5-pro`.
    ModelResource,
    /// The role, in a place that lets the provider pick a model.
    AnyModel(&'static Role),
    /// The most tokens that an answer may have. A negative number sets no limit.
    OutputCap,
    /// How many answers the model writes.
    Answers,
    /// The service tier or speed at which the request asks to be served.
    ServiceTier,
    /// Whether the reply is streamed.
    Stream,
    /// Whether the reply is fetched by a later request.
    Background,

    /// An object that must name a tool.
    Tool(&'static Role),
    /// An object in which each key turns on the provider's tool of that name, unless its role here is
    /// [`Role::Tool`].
    KeyedTools(&'static [Field]),
    /// The name of a tool.
    ToolName,
    /// The name of a tool that the provider defines.
    ProviderToolName,
    /// An object whose tools are members of the provider's toolset of this name.
    InToolset(&'static str, &'static Role),
    /// An object whose tools are members of the provider's toolset that this key of it names, if any.
    InToolsetAt(&'static str, &'static Role),
    /// The name of an MCP server, which policy knows as the tool `mcp:<name>`.
    McpServerName,
    /// The role, in a place that turns on the provider's tool of this name by being there.
    Enables(&'static str, &'static Role),
    /// The role, with the tools that it names used in this way.
    Using(ToolUse, &'static Role),
    /// A list that stays when its last tool is removed. Any other takes its holder with it.
    MayBeEmpty(&'static Role),
}

/// What a request says that an attached file is.
#[derive(Clone, Copy)]
pub(crate) enum DeclaredType {
    /// An image, audio or a video.
    Media,
    /// A document, or nothing in particular.
    Other,
}

impl DeclaredType {
    pub(crate) fn by_media_type(media_type: &str) -> Self {
        let (class, _) = media_type.split_once('/').unwrap_or_default();
        let is_media =
            ["image", "audio", "video"].iter().any(|name| class.eq_ignore_ascii_case(name));
        if is_media { Self::Media } else { Self::Other }
    }
}

/// How a body uses a tool that it names.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ToolUse {
    /// The tool is offered to the model.
    Declared,
    /// The tool is named in a place that offers nothing, and that goes if the tool goes.
    Mentioned,
    /// The tool is named in a place that means nothing without it.
    Forced,
    /// The model calls the tool in a reply.
    Called,
}

/// A key of an object, and the role of its value.
pub(crate) type Field = (&'static str, Role);

/// The fields of two tables, which must have `N` together.
pub(crate) const fn joined<const N: usize>(first: &[Field], second: &[Field]) -> [Field; N] {
    let mut fields = [("", Role::Text); N];
    let (start, rest) = fields.split_at_mut(first.len());
    start.copy_from_slice(first);
    rest.copy_from_slice(second);
    fields
}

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

/// The fields of a request that hold prompts and the content of tools.
///
/// No family may choose a role or learn a fact from the text of a string in one of these, or under keys
/// inside them that its tables do not list. That is why such a string can be redacted and then checked
/// again on its own.
pub(crate) const FREE_TEXT_FIELDS: &[&str] = &[
    "content",
    "text",
    "input",
    "prompt",
    "instructions",
    "system",
    "arguments",
    "output",
    "args",
    "response",
];

/// The arguments or the result of a tool.
pub(crate) const TOOL_CONTENT: Role = Role::In(Zone::ToolContent, &Role::Text);
/// A document that is attached inline.
pub(crate) const DOCUMENT_DATA: Role = Role::Attachment(DeclaredType::Other);
/// The id of content that the provider keeps.
pub(crate) const STORED: Role = Role::Reference(&Role::Unread(Unreadable::StoredContent));
/// The caller's id for a request in a batch. Redacted ids would be alike, and match no result.
pub(crate) const ID_IN_A_BATCH: Role = Role::In(Zone::Fixed, &Role::Text);
/// Content that only the provider can decrypt.
pub(crate) const ENCRYPTED: Role = Role::Unread(Unreadable::Encrypted);

/// Fields that mean the same in several families' replies.
pub(crate) mod in_reply {
    use super::{Field, Role, TOOL_CONTENT, ToolUse};

    pub(crate) const ID: Field = ("id", Role::Opaque);
    pub(crate) const MODEL: Field = ("model", Role::Opaque);
    pub(crate) const USAGE: Field = ("usage", Role::Ignored);
    pub(crate) const TEXT: Field = ("text", Role::Prose);
    pub(crate) const REFUSAL: Field = ("refusal", Role::Prose);
    pub(crate) const LOGPROBS: Field = ("logprobs", Role::Logprobs);
    pub(crate) const CALLED: Field = ("name", Role::Using(ToolUse::Called, &Role::ToolName));
    pub(crate) const ARGUMENTS: Field = ("arguments", TOOL_CONTENT);
    pub(crate) const INPUT: Field = ("input", TOOL_CONTENT);
}
