//! The part of a walk that reads a multipart form: an upload, audio to transcribe or images to edit.

use percent_encoding::percent_decode_str;
use talon_domain::content::{BodyFault, Unreadable, Zone};
use talon_domain::money::BilledTool;

use super::{Walk, Walked, is_data_url};
use crate::findings::{Step, tally};
use crate::multipart::Part;
use crate::providers;

/// Talon does not decode audio, and takes it to have 64 kbit/s.
const AUDIO_BYTES_PER_SECOND: usize = 8_000;
/// The fields that policy reads, or that say how another is read. A form may have each only once.
const READ_FIELDS: [&str; 6] = ["model", "prompt", "purpose", "n", "stream", "file"];

/// What the files in a route's form are.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum FormKind {
    Upload,
    Audio,
    Images,
}

/// A form that has been split into its parts.
struct Form<'f> {
    kind: FormKind,
    body: &'f [u8],
    parts: &'f [Part<'f>],
}

impl<'f> Form<'f> {
    fn field(&self, name: &str) -> Option<&'f str> {
        let part = self.parts.iter().find(|part| part.name == name)?;
        str::from_utf8(&self.body[part.content.clone()]).ok()
    }

    fn check_read_fields(&self) -> Walked {
        for name in READ_FIELDS {
            let named = self.parts.iter().filter(|part| part.name.eq_ignore_ascii_case(name));
            for (earlier, part) in named.enumerate() {
                let offset = part.head_offset as u64;
                if earlier > 0 {
                    return Err(BodyFault::DuplicateKey { offset });
                }
                if part.name != name || (part.is_file && name != "file") {
                    return Err(BodyFault::InvalidField { offset });
                }
            }
        }
        Ok(())
    }
}

impl Walk<'_> {
    /// Gathers the facts of a form, and gives the model that it names, or else an empty string.
    pub(crate) fn form<'f>(
        &mut self,
        kind: FormKind,
        body: &'f [u8],
        parts: &'f [Part<'f>],
    ) -> Result<&'f str, BodyFault> {
        let form = Form { kind, body, parts };
        form.check_read_fields()?;
        for part in parts {
            let known_name = ["file", "prompt", "user"].into_iter().find(|name| *name == part.name);
            self.under(known_name.map_or(Step::UNKNOWN_KEY, Step::Field), |walk| {
                walk.part_head(part);
                if part.is_file || part.name == "file" {
                    walk.form_file(&form, part)
                } else {
                    walk.form_field(&form, part)
                }
            })?;
        }
        if kind == FormKind::Images {
            providers::expect_images(&mut self.content);
        }
        Ok(form.field("model").unwrap_or_default())
    }

    /// A file's name can hold personal data. A value that only the decoding of the whole head shows cannot
    /// be replaced. No model reads the head, since a false match in it would break the form.
    fn part_head(&mut self, part: &Part<'_>) {
        let hits_before = self.hits.len();
        self.with_lookups(None, |walk| {
            walk.at_offset(part.head_offset, |walk| walk.scan(part.head, ""));
        });
        let decoded = percent_decode_str(part.head).decode_utf8_lossy();
        let in_decoded = self.detectors.find(&decoded, "");
        if in_decoded.len() > self.hits.len() - hits_before {
            for found in in_decoded {
                tally(&mut self.content.findings, found.rule, Zone::Fixed, &self.path);
            }
        }
    }

    fn form_file(&mut self, form: &Form<'_>, part: &Part<'_>) -> Walked {
        let bytes = &form.body[part.content.clone()];
        let purpose = form.field("purpose").unwrap_or_default();
        match form.kind {
            FormKind::Upload if purpose.trim().eq_ignore_ascii_case("batch") => {
                self.batch_file(bytes, part.content.start, providers::BATCH_LINE)?;
            }
            FormKind::Upload => self.document(bytes, part.content.start)?,
            FormKind::Images => self.media(Unreadable::Image, bytes.len()),
            FormKind::Audio => {
                self.media(Unreadable::Audio, bytes.len());
                let seconds = bytes.len().div_ceil(AUDIO_BYTES_PER_SECOND) as u32;
                *self.content.units.entry(BilledTool::AudioSecond).or_default() += seconds;
            }
        }
        Ok(())
    }

    fn form_field(&mut self, form: &Form<'_>, part: &Part<'_>) -> Walked {
        let offset = part.content.start;
        let invalid = BodyFault::InvalidField { offset: offset as u64 };
        let text = str::from_utf8(&form.body[part.content.clone()]).map_err(|error| {
            BodyFault::InvalidUtf8 { offset: (offset + error.valid_up_to()) as u64 }
        })?;
        // SDKs write a nested field as `svg[model]` or `images[][file_id]`.
        let innermost = part.name.trim_end_matches(']').rsplit('[').next().unwrap_or_default();
        match (part.name, innermost) {
            ("n", _) => self.content.answers = Some(text.trim().parse().or(Err(invalid))?),
            ("stream", _) => self.content.stream = text.trim().eq_ignore_ascii_case("true"),
            (name, "model") => {
                let model = self.loggable_name(text).ok_or(invalid)?;
                self.add_model(model, name == "model")?;
            }
            (_, "file_id" | "previous_request_id") => {
                self.note_reference(text)?;
                self.unread(Unreadable::StoredContent);
            }
            (_, "encrypted_edit_state") => self.unread(Unreadable::Encrypted),
            _ if is_inline_media(text) && form.kind == FormKind::Audio => {
                self.media(Unreadable::Audio, text.len());
            }
            _ if is_inline_media(text) => self.media(Unreadable::Image, text.len()),
            _ => self.at_offset(offset, |walk| walk.scan_text_or_json(text, innermost))?,
        }
        Ok(())
    }
}

/// Whether a field is a data URL in base64, and nothing else. A prompt may begin with "Data:" too.
fn is_inline_media(text: &str) -> bool {
    let Some((head, data)) = text.split_once(";base64,") else { return false };
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"+/=-_.:;\r\n".contains(&byte);
    is_data_url(head) && head.bytes().chain(data.bytes()).all(is_plain)
}
