//! The way in: a request becomes its facts, and then the bytes to forward.

pub(crate) mod history;
mod read;
mod recheck;

use std::fmt;

use talon_domain::content::{BodyFault, Content, Finding};
use talon_domain::ids::ToolName;
use talon_domain::route::Route;

use self::history::Turns;
use self::read::read;
pub(crate) use self::read::{parse, parse_any};
use crate::detect::{Detectors, FoundValue};
use crate::findings::Hit;
use crate::json::Document;
use crate::splice::Edit;
use crate::tools::Tools;
use crate::walk::{Encoded, FreeText, References, Walk};
use crate::{Lookups, Pseudonyms, Setting, providers, splice};

/// A request to a provider, with all of its body.
pub struct Request<'a> {
    pub route: Route,
    pub body: &'a [u8],
    /// The query as it was sent, without the `?`.
    pub query: &'a str,
    /// Any `content-encoding` but `identity` makes the body unreadable.
    pub content_encoding: Option<&'a str>,
    /// The model that the path or the connection names. It outranks the body's.
    pub model: Option<&'a str>,
    /// A value that is found once is a match in all of its turn and in every later one. A restored
    /// pseudonym comes back in the next turn, perhaps without the words that gave it away.
    pub finds_repeats: bool,
}

/// What a request's head says besides that which [`Request`] holds.
#[derive(Clone, Copy, Default)]
pub struct RequestHead<'a> {
    pub headers: &'a [(String, String)],
    /// The stored object that the path names.
    pub object: Option<&'a str>,
}

impl<'a> RequestHead<'a> {
    /// Every value of a header, whatever the letter case of its name.
    fn values(&self, wanted: &'static str) -> impl Iterator<Item = &'a str> + use<'a> {
        let named = self.headers.iter().filter(move |(name, _)| name.eq_ignore_ascii_case(wanted));
        named.map(|(_, value)| value.as_str())
    }
}

/// What a rewrite does besides redacting.
#[derive(Default)]
pub struct Changes<'a> {
    /// The tools to take out.
    pub remove: &'a [ToolName],
    /// The fields to set.
    pub set: &'a [Setting],
    /// With this, redaction writes pseudonyms, and they are kept here for the reply.
    pub pseudonyms: Option<&'a mut Pseudonyms>,
}

/// A request that has been read, and can be rewritten without being read again.
pub struct Inspection<'a> {
    content: Content,
    source: &'a [u8],
    document: Option<Document<'a>>,
    hits: Vec<Hit>,
    free_texts: Vec<FreeText>,
    tools: Tools,
    references: References,
    encoded: Vec<Encoded>,
    head: RequestHead<'a>,
}

/// A rewritten body, with what [`Inspection::content_after`] needs to know about its changes.
pub struct Rewritten {
    bytes: Vec<u8>,
    /// Every edit, in the order of the body.
    edits: Vec<Edit>,
    /// For each finding of the original, whether it was chosen for redaction.
    is_chosen: Vec<bool>,
    removes_tools: bool,
    settings: Vec<Setting>,
}

impl Rewritten {
    /// The body to forward.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Keeps the body, and lets go of the rest.
    pub fn into_bytes(self) -> Vec<u8> {
        self.bytes
    }
}

/// Reads a request. The caller bounds the size of the body, and so the time and memory spent.
pub fn inspect<'a>(
    detectors: &Detectors,
    request: &Request<'a>,
) -> Result<Inspection<'a>, BodyFault> {
    inspect_with_head(detectors, request, RequestHead::default())
}

/// Like [`inspect`], for routes whose headers or path matter too. A form cannot be read without them.
pub fn inspect_with_head<'a>(
    detectors: &Detectors,
    request: &Request<'a>,
    head: RequestHead<'a>,
) -> Result<Inspection<'a>, BodyFault> {
    inspect_with_lookups(detectors, request, head, None)
}

/// Like [`inspect_with_head`], with what a model, a scanner and the reader of PDFs have found.
pub fn inspect_with_lookups<'a>(
    detectors: &Detectors,
    request: &Request<'a>,
    head: RequestHead<'a>,
    lookups: Option<&dyn Lookups>,
) -> Result<Inspection<'a>, BodyFault> {
    let inspection = read(detectors, request, head, lookups)?;
    if !request.finds_repeats || (inspection.hits.is_empty() && inspection.encoded.is_empty()) {
        return Ok(inspection);
    }
    let Some(document) = &inspection.document else { return Ok(inspection) };
    let turns = Turns::of(document.root());
    let found_value = |hit: &Hit, source: &[u8], offset_in_body: usize| {
        Some(FoundValue {
            finding: &inspection.content.findings[hit.finding()?],
            value: hit.value(source, &hit.span),
            known_from: turns.start_of_turn_at(offset_in_body),
        })
    };
    let in_body =
        inspection.hits.iter().filter_map(|hit| found_value(hit, request.body, hit.span.start));
    let in_encoded = inspection.encoded.iter().flat_map(|part| {
        let hits = part.hits().into_iter();
        hits.filter_map(|(hit, decoded)| found_value(hit, decoded, part.span.start))
    });
    read(&detectors.knowing(in_body.chain(in_encoded)), request, head, lookups)
}

/// The route of a message on a WebSocket that was opened at the path of `opened_at`.
///
/// `None` if that route has no WebSocket. A message that cannot be parsed keeps the route that was
/// opened, under which inspection then refuses it.
pub fn socket_message_route(opened_at: Route, message: &[u8]) -> Option<Route> {
    let route_of = providers::format_of(opened_at).message_route?;
    Some(parse(message).map_or(opened_at, |document| route_of(document.root())))
}

/// Reads text of no provider's format, such as a tool's reply. JSON still parses once rewritten.
pub fn inspect_text<'a>(detectors: &Detectors, text: &'a str) -> Result<Inspection<'a>, BodyFault> {
    inspect_text_with_lookups(detectors, text, None)
}

/// Like [`inspect_text`], with what a model and a scanner have found.
pub fn inspect_text_with_lookups<'a>(
    detectors: &Detectors,
    text: &'a str,
    lookups: Option<&dyn Lookups>,
) -> Result<Inspection<'a>, BodyFault> {
    let mut walk = Walk::new(detectors, text.as_bytes());
    walk.lookups = lookups;
    walk.is_in_a_file = true;
    walk.scan_text_or_json(text, "")?;
    Ok(Inspection::of(walk, text.as_bytes(), None))
}

impl<'a> Inspection<'a> {
    pub(crate) fn of(walk: Walk<'_>, source: &'a [u8], document: Option<Document<'a>>) -> Self {
        let Walk { content, hits, free_texts, tools, references, encoded, .. } = walk;
        let head = RequestHead::default();
        Self { content, source, document, hits, free_texts, tools, references, encoded, head }
    }

    /// The body as it was parsed, if it is JSON.
    pub(crate) fn document(&self) -> Option<&Document<'a>> {
        self.document.as_ref()
    }

    /// The stored objects that the request names.
    pub fn references(&self) -> &References {
        &self.references
    }

    /// The facts that policy judges. They hold none of the request's text.
    pub fn content(&self) -> &Content {
        &self.content
    }

    /// Keeps the facts, and lets go of the body.
    pub fn into_content(self) -> Content {
        self.content
    }

    /// The body with the chosen findings replaced by placeholders and the named tools taken out, or
    /// `None` if that changes nothing. Signed content and the query are never changed.
    pub fn rewrite(
        &self,
        redact: impl Fn(&Finding) -> bool,
        changes: Changes<'_>,
    ) -> Option<Vec<u8>> {
        self.rewritten(redact, changes).map(Rewritten::into_bytes)
    }

    /// Like [`rewrite`](Self::rewrite), for a caller that will ask for the facts of the new body.
    pub fn rewritten(
        &self,
        redact: impl Fn(&Finding) -> bool,
        mut changes: Changes<'_>,
    ) -> Option<Rewritten> {
        if let Some(pseudonyms) = &mut changes.pseudonyms
            && let Some(document) = &self.document
        {
            pseudonyms.is_answered_in_json = providers::asks_for_json(document.root());
        }
        let findings = &self.content.findings;
        let is_chosen: Vec<bool> = findings.iter().map(redact).collect();
        let mut replacements = |source: &[u8], hits: &[Hit]| {
            let pseudonyms = changes.pseudonyms.as_deref_mut();
            splice::replacements(source, hits, findings, &is_chosen, pseudonyms)
        };
        let mut edits = replacements(self.source, &self.hits);
        for part in &self.encoded {
            edits.extend(part.edits(self.source, &mut replacements));
        }
        if let Some(document) = &self.document {
            edits.extend(self.tools.removal(document, changes.remove));
            edits.extend(changes.set.iter().filter_map(|setting| setting.edit(document.root())));
        }
        let bytes = splice::sort_and_apply(self.source, &mut edits)?;
        let removes_tools = !changes.remove.is_empty();
        Some(Rewritten { bytes, edits, is_chosen, removes_tools, settings: changes.set.to_vec() })
    }

    /// The facts of a rewritten body: exactly what [`inspect`] gives for it without `finds_repeats`.
    ///
    /// `rewritten` must come from this inspection, and `detectors` and `request` must be those that it
    /// was made with. Where that is enough, only the strings that changed are read again.
    pub fn content_after(
        &self,
        rewritten: &Rewritten,
        detectors: &Detectors,
        request: &Request<'_>,
    ) -> Result<Content, BodyFault> {
        if let Some(content) = recheck::content(self, rewritten, detectors, request.finds_repeats) {
            return Ok(content);
        }
        let request = Request { body: &rewritten.bytes, finds_repeats: false, ..*request };
        inspect_with_head(detectors, &request, self.head).map(Inspection::into_content)
    }

    /// Whether applying the setting would change the request.
    pub fn lacks(&self, setting: Setting) -> bool {
        self.document.as_ref().is_some_and(|document| setting.edit(document.root()).is_some())
    }
}

/// Shows the facts and never the body, so that a log line cannot leak a prompt.
impl fmt::Debug for Inspection<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Inspection").field("content", &self.content).finish_non_exhaustive()
    }
}
