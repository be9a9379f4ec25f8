//! What a family's module must say about each of its routes, and about their replies.

use talon_domain::content::{Content, Unreadable};
use talon_domain::money::Usage;
use talon_domain::policy::Provider;
use talon_domain::route::Route;

use crate::event::Meaning;
use crate::framing::{Framing, ServerSentEvents};
use crate::json::Value;
use crate::role::Role;
use crate::setting::Setting;
use crate::walk::FormKind;
use crate::work::{ReportedWork, StoredInReply};

/// How one route is reached, and how its requests and replies are read.
pub(crate) struct RouteFormat {
    pub(crate) route: Route,
    /// Its paths below the version, unless a family's `model_in_path` reads them. A segment may begin
    /// with `{id}` for the stored object that the request is about, or be `{model}`, or `{any}`.
    pub(crate) paths: &'static [&'static str],
    pub(crate) request: BodyFormat,
    /// The top-level fields of a request that can name its main model.
    pub(crate) model_keys: &'static [&'static str],
    pub(crate) reply: &'static dyn ReplyFormat,
    /// Adds the facts that follow from a request as a whole, and not from one of its fields.
    pub(crate) complete_facts: fn(&mut Content, Value<'_>),
    /// What the proxy sets in a request.
    pub(crate) setting: fn(&Provider, &Content) -> Option<Setting>,
    /// If a WebSocket can be opened at this route, gives the route of a message on it.
    pub(crate) message_route: Option<fn(Value<'_>) -> Route>,
}

/// The form of a request's body, and what each position of it means.
#[derive(Clone, Copy)]
pub(crate) enum BodyFormat {
    None,
    Json(Role),
    Form(FormKind),
    /// Whichever of the two its `content-type` says.
    FormOrJson(FormKind, Role),
    /// Some or all of the bytes of a file.
    UploadPiece,
}

impl RouteFormat {
    /// A route that takes no body.
    pub(super) const fn without_body(
        route: Route,
        paths: &'static [&'static str],
        reply: &'static dyn ReplyFormat,
    ) -> Self {
        Self { paths, ..Self::new(route, reply) }
    }

    /// A route with no path, no body and no special case. Set those with `..RouteFormat::new(..)`.
    pub(super) const fn new(route: Route, reply: &'static dyn ReplyFormat) -> Self {
        Self {
            route,
            paths: &[],
            request: BodyFormat::None,
            model_keys: &["model"],
            reply,
            complete_facts: |_, _| {},
            setting: |_, _| None,
            message_route: None,
        }
    }
}

/// The shape of a route's replies, whole or streamed.
pub(crate) trait ReplyFormat: Sync {
    /// What each position of a whole reply means.
    fn whole(&self) -> Role;

    /// What each position of one event's JSON means.
    fn event(&self) -> Role {
        self.whole()
    }

    /// Notes the pieces of text and of tool calls that an event carries, and what it ends.
    ///
    /// The text of a piece may matter only by being empty or not. A stream relies on that when it
    /// passes on events that differ in nothing else.
    fn interpret<'d>(&self, event: Value<'d>, meaning: &mut Meaning<'d>);

    /// The counts in a reply or an event, made so that none includes another.
    ///
    /// A reported zero is a count, and a missing one is not. `earlier` is from previous events.
    fn usage(&self, reply: Value<'_>, earlier: Option<Usage>) -> Option<Usage>;

    /// What a reply or an event says has run, besides those counts.
    fn work<'d>(&self, reply: Value<'d>) -> ReportedWork<'d>;

    /// What a reply or an event says about the objects that the provider stores for the caller.
    fn stored<'d>(&self, _reply: Value<'d>) -> StoredInReply<'d> {
        StoredInReply::default()
    }

    /// The media that the route exists to deliver. A reply of audio or a file need not be JSON.
    fn delivers(&self) -> Option<Unreadable> {
        None
    }

    /// The provider's toolset that has a member of this name, where a call does not say so itself.
    fn toolset_with(&self, _member: &str) -> Option<&'static str> {
        None
    }

    /// The server-sent event that ends a stream in an error which the provider's SDK raises.
    fn error_event(&self, status: u16, code: &str, message: &str) -> String;

    /// How one stream is cut into events.
    fn framing(&self) -> Box<dyn Framing> {
        Box::new(ServerSentEvents::default())
    }

    /// The `content-type` of a stream in that framing.
    fn stream_media_type(&self) -> &'static str {
        "text/event-stream"
    }

    /// Whether a whole reply that is a JSON array holds the events of a stream.
    fn streams_as_array(&self) -> bool {
        false
    }

    /// The keys that say where an event's piece belongs. An event that Talon adds repeats only
    /// these, since a client could count any other twice.
    fn placing_keys(&self) -> &'static [&'static str] {
        &[
            "id",
            "object",
            "created",
            "model",
            "index",
            "type",
            "format",
            "item_id",
            "output_index",
            "content_index",
            "summary_index",
            "thought",
            "responseId",
            "modelVersion",
            "event_type",
            "contentBlockIndex",
        ]
    }
}

/// Top-level fields of a request that must go when its last tool is removed.
pub(crate) struct DependentFields {
    /// The fields that declare the tools.
    pub(crate) declaring: &'static [&'static str],
    /// The fields that the provider refuses once those declare none.
    pub(crate) dependent: &'static [&'static str],
}
