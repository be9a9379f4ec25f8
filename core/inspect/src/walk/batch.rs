//! The part of a walk that reads a batch's requests, and adds them up by model.

use talon_domain::content::{BatchPart, BodyFault, Content};
use talon_domain::ids::ModelName;
use talon_domain::route::{Route, RouteGroup};

use super::{FileText, Walk, Walked};
use crate::findings::Step;
use crate::json::{Document, Duplicates, Kind, Value};
use crate::providers::{self, BodyFormat};
use crate::role::Role;

impl Walk<'_> {
    /// Reads one request like any other on its route, and adds it to its model's part of the batch.
    pub(super) fn batched_request(&mut self, request: Value<'_>, route: Route) -> Walked {
        let format = providers::format_of(route);
        let (BodyFormat::Json(role) | BodyFormat::FormOrJson(_, role)) = format.request else {
            return Err(super::invalid(request));
        };
        let text_bytes_before = self.content.text_bytes;
        let media_items_before = self.content.media_items;
        self.visit(request, role)?;
        (format.complete_facts)(&mut self.content, request);
        if let Route::ImageGenerations | Route::ImageEdits = route {
            self.content.route_groups.insert(RouteGroup::Images);
        }

        let inline_media_bytes = text_bytes_before - self.content.text_bytes;
        let text_bytes = (request.span().len() as u64).saturating_sub(inline_media_bytes);
        let media_items = self.content.media_items - media_items_before;
        let answers = u64::from(self.content.answers.take().unwrap_or(1).max(1));
        let output_cap = self.content.output_cap.take();
        self.content.units.clear();
        self.content.stream = false;

        let named = request.string("model");
        let model = self.content.models.iter().find(|model| model.as_str() == named).cloned();
        // Only Gemini's requests leave their model to the batch.
        let inherits_its_model = matches!(route, Route::GenerateContent | Route::EmbedContent);
        self.content.unnamed_model |= model.is_none() && !inherits_its_model;
        let part = part_for(&mut self.content, model);
        part.requests += 1;
        part.text_bytes += text_bytes;
        part.longest_text_bytes = part.longest_text_bytes.max(text_bytes);
        part.media_items += media_items;
        match output_cap {
            Some(cap) => {
                let tokens = cap.saturating_mul(answers);
                part.capped_output_tokens = part.capped_output_tokens.saturating_add(tokens);
            }
            None => part.uncapped_answers = part.uncapped_answers.saturating_add(answers),
        }
        Ok(())
    }

    /// Reads a file with one request on each line. `offset` is where it begins in the body.
    pub(super) fn batch_file(&mut self, bytes: &[u8], offset: usize, line_role: Role) -> Walked {
        for line in FileText::lines_of(bytes) {
            let walked = self.at_offset(offset + line.offset, |walk| {
                walk.under(Step::Index(line.index), |walk| walk.batch_line(line.bytes, line_role))
            });
            match walked {
                Err(BodyFault::TooManyNames | BodyFault::TooManyObjects) | Ok(()) => walked?,
                Err(_) => return Err(BodyFault::InvalidBatchLine { line: line.index as u64 + 1 }),
            }
        }
        Ok(())
    }

    fn batch_line(&mut self, line: &[u8], role: Role) -> Walked {
        let text = str::from_utf8(line).or(Err(BodyFault::InvalidUtf8 { offset: 0 }))?;
        let document = Document::parse(text, self.path.len(), Duplicates::Refused)?;
        if document.root().kind() != Kind::Object {
            return Err(BodyFault::NotAnObject);
        }
        self.visit(document.root(), role)?;
        // The ids of a line's values mean nothing once it is read, and no tool is taken out of one.
        self.tools.may_be_empty.clear();
        Ok(())
    }
}

fn part_for(content: &mut Content, model: Option<ModelName>) -> &mut BatchPart {
    let known = content.batch.iter().position(|part| part.model == model);
    let index = known.unwrap_or(content.batch.len());
    if known.is_none() {
        content.batch.push(BatchPart { model, ..BatchPart::default() });
    }
    &mut content.batch[index]
}
