//! Walks a body beside its format's tables and gathers the facts that policy needs.

mod attachment;
mod base64_json;
mod batch;
mod cells;
mod charset;
mod document;
mod encoded;
mod file;
mod file_kind;
mod form;
mod format_words;
mod labels;
mod placeholders;
mod references;
mod scan;
mod table;
mod text;
mod tools;

use std::str::FromStr;

use talon_domain::content::{BodyFault, Content, Unreadable, Zone};
use talon_domain::ids::{ModelName, ToolName};
use talon_domain::route::RouteGroup;

pub(crate) use encoded::Encoded;
pub(crate) use file::FileText;
pub(crate) use form::FormKind;
pub use references::References;
pub(crate) use references::object_id;
pub(crate) use text::FreeText;

use self::attachment::is_a_documents_url;
use self::format_words::is_a_setting;
use crate::detect::Detectors;
use crate::findings::{Hit, Step};
use crate::json::{Kind, Value, ValueId};
use crate::role::{COMMON_FIELDS, DeclaredType, Field, Role, SELECTORS, ToolUse};
use crate::splice::Edit;
use crate::tools::Tools;
use crate::work::tier_named;
use crate::{Lookups, Pseudonyms};

/// One pass over a body, with what it has found so far.
pub(crate) struct Walk<'w> {
    detectors: &'w Detectors,
    pub(crate) lookups: Option<&'w dyn Lookups>,
    pub(crate) content: Content,
    pub(crate) hits: Vec<Hit>,
    /// The strings of a request that have hits and are free text, in the order of the body.
    pub(crate) free_texts: Vec<FreeText>,
    pub(crate) tools: Tools,
    pub(crate) references: References,
    /// The parts that had to be decoded, and have hits in them.
    pub(crate) encoded: Vec<Encoded>,
    /// One step for each level of nesting, so its length is the depth.
    path: Vec<Step>,
    /// How many strings hold the JSON that is being walked.
    string_levels: u8,
    /// The text is a file's or a tool's, and no part of it is a provider's format.
    pub(crate) is_in_a_file: bool,
    pub(crate) zone: Zone,
    tool_use: ToolUse,
    /// The provider's toolset that the tools named here are members of.
    toolset: Option<ToolName>,
    pub(crate) in_reply: Option<InReply<'w>>,
}

/// What only the walk of a reply needs and learns.
#[derive(Default)]
pub(crate) struct InReply<'w> {
    pub(crate) pseudonyms: Option<&'w Pseudonyms>,
    /// Pieces of a stream's text, which are scanned together with the pieces around them.
    pub(crate) pieces: Vec<ValueId>,
    /// How many of them the walk has passed over. One under a key that no table lists is scanned too.
    pub(crate) skipped_pieces: usize,
    /// Edits that take out whatever repeats the text token by token.
    pub(crate) logprobs: Vec<Edit>,
    pub(crate) scanned_bytes: u64,
    pub(crate) placeholder_in_tool_call: bool,
}

type Walked = Result<(), BodyFault>;

impl<'w> Walk<'w> {
    pub(crate) fn new(detectors: &'w Detectors, body: &[u8]) -> Self {
        Self {
            detectors,
            lookups: None,
            content: Content { text_bytes: body.len() as u64, ..Content::default() },
            hits: Vec::new(),
            free_texts: Vec::new(),
            tools: Tools::default(),
            references: References::default(),
            encoded: Vec::new(),
            path: Vec::with_capacity(16),
            string_levels: 0,
            is_in_a_file: false,
            zone: Zone::Text,
            tool_use: ToolUse::Declared,
            toolset: None,
            in_reply: None,
        }
    }

    /// Gathers the facts of a value that has this role, and of everything inside it.
    pub(crate) fn visit(&mut self, value: Value<'_>, role: Role) -> Walked {
        if self.skip_piece(value) {
            return Ok(());
        }
        match (role, value.kind()) {
            (_, Kind::Null) | (Role::Credential | Role::Ignored, _) => {}
            (Role::Logprobs, _) => self.note_logprobs(value),
            (Role::In(zone, role), _) => {
                let inner = if self.zone == Zone::Signed { Zone::Signed } else { zone };
                let outer = std::mem::replace(&mut self.zone, inner);
                self.visit(value, *role)?;
                self.zone = outer;
            }
            (Role::Using(tool_use, role), _) => {
                let outer = std::mem::replace(&mut self.tool_use, tool_use);
                self.visit(value, *role)?;
                self.tool_use = outer;
            }
            (Role::AnyModel(role), _) => {
                self.content.unnamed_model = true;
                self.visit(value, *role)?;
            }
            (Role::Enables(name, role), _) => {
                self.mention_provider_tool(value, name)?;
                self.visit(value, *role)?;
            }
            (Role::MayBeEmpty(role), _) => {
                self.tools.may_be_empty.push(value.id);
                self.visit(value, *role)?;
            }
            // Local servers take a negative cap to mean that there is none.
            (Role::OutputCap, Kind::Number) if value.text().starts_with('-') => {}
            (Role::OutputCap, _) => {
                self.content.output_cap = self.content.output_cap.max(Some(count(value)?));
            }
            (Role::Answers, _) => {
                let answers = u32::try_from(count(value)?).unwrap_or(u32::MAX);
                self.content.answers = self.content.answers.max(Some(answers));
            }
            (Role::ServiceTier, Kind::String) => {
                self.content.service_tiers.extend(tier_named(value.text()));
                self.content(value, self.field())?;
            }
            // Google's APIs also take a tier by its number, which would get past a rule on its name.
            (Role::ServiceTier, _) => return Err(invalid(value)),
            (Role::Stream, Kind::Bool) => self.content.stream = value.text() == "true",
            (Role::Stream, _) => return Err(invalid(value)),
            (Role::Background, _) if value.text() != "false" => {
                self.content.route_groups.insert(RouteGroup::Background);
                self.content(value, self.field())?;
            }
            (Role::Model, Kind::Array) if self.field() == "model" => return Err(invalid(value)),
            (Role::Batched(route), Kind::Object) => self.batched_request(value, route)?,
            (Role::Ambiguous | Role::Batched(_), _)
            | (Role::BatchFile | Role::ModelResource, Kind::Array) => return Err(invalid(value)),
            (_, Kind::Array) => {
                for (index, element) in value.children().enumerate() {
                    self.under(Step::Index(index), |walk| walk.visit(element, role))?;
                }
            }
            (Role::Either(role, _), Kind::String) | (Role::Either(_, role), _) => {
                self.visit(value, *role)?;
            }
            (Role::By(role_of), Kind::Object) => self.visit(value, role_of(value))?,
            (Role::NamedById(role), _) => {
                self.note_reference(value.string("id"))?;
                self.visit(value, *role)?;
            }
            (Role::Object(fields), Kind::Object) => self.object(value, fields)?,
            (Role::KeyedTools(fields), Kind::Object) => self.keyed_tools(value, fields)?,
            (Role::KeyedTools(_), _) => return Err(invalid(value)),
            (Role::InToolsetAt(key, role), Kind::Object) => {
                self.in_toolset(value, value.string(key), *role)?;
            }
            (Role::InToolset(name, role), Kind::Object) => self.in_toolset(value, name, *role)?,
            (Role::Map(role), Kind::Object) => self.map(value, *role, "")?,
            (Role::Tool(role), Kind::Object) => self.tool(value, *role)?,
            (_, Kind::String) => self.string(value, role)?,
            (
                Role::Tool(_)
                | Role::Model
                | Role::ModelResource
                | Role::BatchFile
                | Role::ToolName
                | Role::ProviderToolName
                | Role::McpServerName,
                _,
            ) => {
                return Err(invalid(value));
            }
            (Role::Number, Kind::Number) => {}
            (Role::Prompt, Kind::Number) => self.unread(Unreadable::TokenIds),
            _ => self.content(value, self.field())?,
        }
        Ok(())
    }

    fn note_logprobs(&mut self, value: Value<'_>) {
        let emptied = if value.kind() == Kind::Array { "[]" } else { "null" };
        if let Some(reply) = &mut self.in_reply
            && value.source() != emptied
        {
            reply.logprobs.push(Edit { span: value.span(), text: emptied.into() });
        }
    }

    fn string(&mut self, value: Value<'_>, role: Role) -> Walked {
        match role {
            Role::Opaque => {}
            Role::Prose => self.prose(value),
            Role::Unread(what) => self.unread(what),
            Role::Reference(role) => {
                self.note_reference(value.text())?;
                self.string(value, *role)?;
            }
            Role::Container(role) => {
                self.references.container = Some(object_id(value.text()));
                self.string(value, Role::Reference(role))?;
            }
            Role::BatchFile => {
                if self.references.subject.replace(object_id(value.text())).is_some() {
                    return Err(invalid(value));
                }
            }
            Role::MediaId(what) => {
                self.note_reference(value.text())?;
                self.media(what, 0);
            }
            Role::MediaUri(what) => {
                self.note_uploaded_file(value.text())?;
                self.media(what, 0);
            }
            Role::Base64Json(role) => self.base64_json(value, *role)?,
            Role::MediaData(what) => self.media(what, value.span().len()),
            Role::Attachment(declared) => self.attachment(value, declared)?,
            Role::AttachedText if self.in_reply.is_none() => self.attached_text(value)?,
            Role::MediaUrl(Unreadable::File) if is_data_url(value.text()) => {
                self.attachment(value, DeclaredType::Other)?;
            }
            Role::MediaUrl(_) if self.in_reply.is_none() && is_a_documents_url(value.text()) => {
                self.attachment(value, DeclaredType::Other)?;
            }
            Role::MediaUrl(what) if is_data_url(value.text()) => {
                self.media(what, value.span().len())
            }
            Role::MediaUrl(what) => {
                self.note_uploaded_file_at(value.text())?;
                self.media(what, 0);
                self.content(value, "")?;
            }
            Role::Model => self.model(value, value.text())?,
            Role::ModelResource => self.model(value, last_segment(value.text()))?,
            Role::ToolName => self.mention(value, value.text())?,
            Role::ProviderToolName => self.mention_provider_tool(value, value.text())?,
            Role::McpServerName => self.mention(value, &format!("mcp:{}", value.text()))?,
            Role::Tool(_) => return Err(invalid(value)),
            _ => self.content(value, self.field())?,
        }
        Ok(())
    }

    fn object(&mut self, object: Value<'_>, fields: &'static [Field]) -> Walked {
        let defined = || fields.iter().chain(SELECTORS).chain(COMMON_FIELDS);
        let mut numbering = None;
        for (key, value) in object.members() {
            let text = key.text();
            let lookups = self
                .lookups
                .filter(|lookups| !lookups.has_detectors() || !is_a_setting(text, value));
            self.with_lookups(lookups, |walk| {
                if let Some(&(name, role)) = defined().find(|(name, _)| *name == text) {
                    return walk.under(Step::Field(name), |walk| walk.visit(value, role));
                }
                if fields.iter().chain(SELECTORS).any(|(name, _)| folds_to(text, name)) {
                    return Err(invalid(key));
                }
                walk.under(Step::UNKNOWN_KEY, |walk| {
                    let context = walk.key(key, object, &mut numbering);
                    walk.content(value, context)
                })
            })?;
        }
        Ok(())
    }

    /// Says whether the value is a piece. Value ids mean something only in the outermost JSON.
    fn skip_piece(&mut self, value: Value<'_>) -> bool {
        let Some(reply) = &mut self.in_reply else { return false };
        let is_piece = self.string_levels == 0 && reply.pieces.contains(&value.id);
        reply.skipped_pieces += usize::from(is_piece);
        is_piece
    }

    fn under(&mut self, step: Step, visit: impl FnOnce(&mut Self) -> Walked) -> Walked {
        self.path.push(step);
        visit(self)?;
        self.path.pop();
        Ok(())
    }

    /// The name of the field whose value is being walked.
    fn field(&self) -> &'static str {
        match self.path.last() {
            Some(Step::Field(name)) => name,
            _ => "",
        }
    }

    fn unread(&mut self, what: Unreadable) {
        self.content.not_inspected.insert(what);
    }

    fn media(&mut self, what: Unreadable, inline_bytes: usize) {
        self.unread(what);
        self.content.media_items += 1;
        self.leave_out_of_text(inline_bytes);
    }

    /// Takes bytes of the body that are not billed as text out of its size.
    fn leave_out_of_text(&mut self, bytes: usize) {
        // The walk of a reply starts from no length at all.
        self.content.text_bytes = self.content.text_bytes.saturating_sub(bytes as u64);
    }

    fn name<Name: FromStr>(&self, value: Value<'_>, text: &str) -> Result<Name, BodyFault> {
        self.loggable_name(text).ok_or(invalid(value))
    }

    /// Names are logged for good, so one that holds anything detectable is refused.
    fn loggable_name<Name: FromStr>(&self, text: &str) -> Option<Name> {
        text.parse().ok().filter(|_| !self.detectors.finds_in(text))
    }

    fn model(&mut self, value: Value<'_>, name: &str) -> Walked {
        let model = self.name(value, name)?;
        self.add_model(model, self.path.len() == 1)
    }

    fn add_model(&mut self, model: ModelName, is_main: bool) -> Walked {
        let models = &mut self.content.models;
        if is_main {
            models.retain(|known| *known != model);
            models.insert(0, model);
        } else if !models.contains(&model) {
            models.push(model);
        }
        if models.len() > Content::MODELS_MAX { Err(BodyFault::TooManyNames) } else { Ok(()) }
    }

    /// Puts the model that the path or connection names in the place of the body's.
    pub(crate) fn set_model(&mut self, model: &str, in_body: &str) -> Walked {
        let model = self.loggable_name(model).ok_or(BodyFault::InvalidField { offset: 0 })?;
        self.content.models.retain(|known| *known != model && known.as_str() != in_body);
        self.content.models.insert(0, model);
        Ok(())
    }

    /// Walks a piece of the body as if it stood alone, and then moves its hits to where it begins.
    fn at_offset<T>(&mut self, offset: usize, walk_piece: impl FnOnce(&mut Self) -> T) -> T {
        let first_hit = self.hits.len();
        let first_encoded = self.encoded.len();
        let first_edit = self.in_reply.as_ref().map_or(0, |reply| reply.logprobs.len());
        let result = walk_piece(self);
        let of_hits = self.hits[first_hit..].iter_mut().map(|hit| &mut hit.span);
        let of_encoded = self.encoded[first_encoded..].iter_mut().map(|part| &mut part.span);
        let edits = self.in_reply.iter_mut().flat_map(|reply| &mut reply.logprobs[first_edit..]);
        for span in of_hits.chain(of_encoded).chain(edits.map(|edit| &mut edit.span)) {
            *span = span.start + offset..span.end + offset;
        }
        result
    }
}

/// The end of one of Google's resource names.
pub(crate) fn last_segment(name: &str) -> &str {
    name.rsplit('/').next().unwrap_or(name)
}

fn invalid(value: Value<'_>) -> BodyFault {
    BodyFault::InvalidField { offset: value.span().start as u64 }
}

/// Clients whose only number is a float write `1024.0`.
fn count(value: Value<'_>) -> Result<u64, BodyFault> {
    if value.kind() == Kind::Number
        && let Ok(number) = value.text().parse::<f64>()
        && number >= 0.0
        && number.fract() == 0.0
    {
        return Ok(number as u64);
    }
    Err(invalid(value))
}

fn is_data_url(text: &str) -> bool {
    text.get(..5).is_some_and(|scheme| scheme.eq_ignore_ascii_case("data:"))
}

/// Go's JSON decoder matches keys whatever their case, by Unicode's rules. A server that uses it
/// would read `Model`, or `toolſ`, where policy saw only an unknown field.
fn folds_to(key: &str, name: &str) -> bool {
    let folded = key.chars().map(|character| match character {
        'ſ' => 's',
        '\u{212A}' => 'k',
        other => other.to_ascii_lowercase(),
    });
    key.len() >= name.len() && folded.eq(name.chars())
}
