//! One reading of a request, in whichever form its route takes its body.

use talon_domain::content::BodyFault;
use talon_domain::route::Route;

use super::{Inspection, Request, RequestHead};
use crate::compression::is_compressed;
use crate::detect::Detectors;
use crate::json::{Document, Duplicates, Kind, Value};
use crate::providers::{self, BodyFormat, RouteFormat};
use crate::role::Role;
use crate::walk::{FormKind, Walk, object_id};
use crate::work::tier_named;
use crate::{Lookups, multipart};

/// The parameters with which a list goes on from one of its entries.
const CURSORS: [&str; 4] = ["after", "before", "after_id", "before_id"];
/// The headers in which Bedrock's and Vertex's clients ask for a service tier.
const TIER_HEADERS: [&str; 2] =
    ["x-amzn-bedrock-service-tier", "x-vertex-ai-llm-shared-request-type"];

pub(super) fn read<'a>(
    detectors: &Detectors,
    request: &Request<'a>,
    head: RequestHead<'a>,
    lookups: Option<&dyn Lookups>,
) -> Result<Inspection<'a>, BodyFault> {
    let format = providers::format_of(request.route);
    // An uploaded file may be an archive.
    let is_a_file = matches!(format.request, BodyFormat::UploadPiece);
    if is_compressed(if is_a_file { &[] } else { request.body }, request.content_encoding) {
        return Err(BodyFault::Compressed);
    }
    let mut walk = Walk::new(detectors, request.body);
    walk.lookups = lookups;
    let mut reading = Reading { walk, request, head };
    let document = reading.read_body(format)?;
    reading.read_head()?;

    let mut walk = reading.walk;
    let is_editable = document.is_some() && walk.content.batch.is_empty();
    walk.tools
        .list(document.as_ref().filter(|_| is_editable).map(Document::root), &mut walk.content)?;
    if let Some(document) = &document {
        (format.complete_facts)(&mut walk.content, document.root());
    }
    if !walk.content.batch.is_empty() {
        let billed_tools = walk.content.billed_tools();
        for part in &mut walk.content.batch {
            part.billed_tools = billed_tools.clone();
        }
    }
    walk.content.answers = walk.content.answers.filter(|answers| *answers > 1);
    Ok(Inspection { head, ..Inspection::of(walk, request.body, document) })
}

pub(crate) fn parse(body: &[u8]) -> Result<Document<'_>, BodyFault> {
    let document = parse_any(body)?;
    if document.root().kind() == Kind::Object { Ok(document) } else { Err(BodyFault::NotAnObject) }
}

/// Parses a body that may be any JSON value.
pub(crate) fn parse_any(body: &[u8]) -> Result<Document<'_>, BodyFault> {
    let source = simdutf8::compat::from_utf8(body)
        .map_err(|error| BodyFault::InvalidUtf8 { offset: error.valid_up_to() as u64 })?;
    Document::parse(source, 0, Duplicates::Refused)
}

struct Reading<'r, 'a, 'w> {
    walk: Walk<'w>,
    request: &'r Request<'a>,
    head: RequestHead<'a>,
}

impl<'a> Reading<'_, 'a, '_> {
    /// Gives the parsed body, if that is JSON.
    fn read_body(&mut self, format: &RouteFormat) -> Result<Option<Document<'a>>, BodyFault> {
        let Request { route, body, .. } = *self.request;
        let says_form = || self.head.values("content-type").any(multipart::is_a_form);
        match format.request {
            BodyFormat::Form(kind) => self.read_form(kind)?,
            BodyFormat::FormOrJson(kind, _) if says_form() => self.read_form(kind)?,
            BodyFormat::Json(role) | BodyFormat::FormOrJson(_, role) => {
                let document = parse(body)?;
                self.read_json(document.root(), role, format)?;
                return Ok(Some(document));
            }
            BodyFormat::UploadPiece => self.walk.upload_piece(body, self.is_whole_upload())?,
            BodyFormat::None => {
                // Some of Google's clients send an empty object with every request.
                let is_empty_object = route.manages_objects() && body.trim_ascii() == b"{}";
                if !body.is_empty() && !is_empty_object {
                    return Err(BodyFault::UnexpectedBody);
                }
                self.settle_on_model("", false)?;
            }
        }
        Ok(None)
    }

    fn read_json(
        &mut self,
        root: Value<'_>,
        role: Role,
        format: &RouteFormat,
    ) -> Result<(), BodyFault> {
        self.walk.visit(root, role)?;
        let is_named = format.model_keys.iter().any(|key| root.get(key).is_some());
        self.settle_on_model(root.string("model"), is_named)
    }

    fn read_form(&mut self, kind: FormKind) -> Result<(), BodyFault> {
        let mut content_types = self.head.values("content-type");
        let (Some(content_type), None) = (content_types.next(), content_types.next()) else {
            return Err(BodyFault::MalformedForm { offset: 0 });
        };
        let parts = multipart::parts(content_type, self.request.body)?;
        let model = self.walk.form(kind, self.request.body, &parts)?;
        self.settle_on_model(model, !model.is_empty())
    }

    /// The model in the path or the connection outranks the body's.
    fn settle_on_model(&mut self, in_body: &str, is_named: bool) -> Result<(), BodyFault> {
        match self.request.model {
            Some(model) => self.walk.set_model(model, in_body)?,
            None => {
                self.walk.content.unnamed_model |= !is_named && self.request.route.is_for_a_model()
            }
        }
        Ok(())
    }

    fn is_whole_upload(&self) -> bool {
        let offsets: Vec<_> = self.head.values("x-goog-upload-offset").map(str::trim).collect();
        let commands = self.head.values("x-goog-upload-command").flat_map(|list| list.split(','));
        offsets == ["0"] && commands.map(str::trim).any(|command| command == "finalize")
    }

    fn has_a_field_mask(&self) -> bool {
        let mut parameters = form_urlencoded::parse(self.request.query.as_bytes());
        parameters.any(|(name, _)| name == "fields" || name == "$fields")
            || self.head.values("x-goog-fieldmask").next().is_some()
    }

    fn read_head(&mut self) -> Result<(), BodyFault> {
        let Request { route, query, .. } = *self.request;
        if let Some(object) = self.head.object {
            self.walk.references.subject = Some(object_id(object));
        } else if route.is_for_a_model() {
            self.walk.references.subject = self.walk.references.container.take();
        }
        if route.manages_objects() && self.has_a_field_mask() {
            return Err(BodyFault::FieldMask);
        }
        for header in TIER_HEADERS {
            self.walk.content.service_tiers.extend(self.head.values(header).filter_map(tier_named));
        }
        if query.is_empty() {
            return Ok(());
        }
        self.walk.query(query, route);
        for (name, value) in form_urlencoded::parse(query.as_bytes()) {
            let is_a_cursor = route.lists_objects() && CURSORS.contains(&&*name);
            if is_a_cursor || (route == Route::ContinueUpload && name == providers::UPLOAD_ID) {
                self.walk.note_reference(&value)?;
            }
        }
        Ok(())
    }
}
