//! Passes on the events that only repeat the one before them with other text, as nearly all do.
//!
//! Such an event means what the earlier one meant, so it is compared with it and is not parsed. Its
//! text is judged like any other. Whatever differs in any other byte is read in full.

use std::ops::Range;

use talon_domain::content::Zone;

use super::Stream;
use super::events::JsonEvent;
use crate::event::{Holds, LaneId, Meaning};
use crate::json::{self, Kind};
use crate::role::Role;

/// A longer event is not kept, so that a stream's memory stays small.
const EVENT_BYTES_MAX: usize = 2048;
/// A number of up to this many digits is exact as a float, which is how other events' are read.
const SEQUENCE_DIGITS_MAX: usize = 15;
/// Room in the output for text that earlier pushes held back.
const HELD_TEXT_BYTES: usize = 64;

/// An event that continued one text and did nothing else.
pub(super) struct TextEvent {
    bytes: Vec<u8>,
    /// The values that may differ in a repeat, in the order of their spans in `bytes`.
    variables: Vec<(Variable, Range<usize>)>,
    lane: LaneId,
    zone: Zone,
}

#[derive(Clone, Copy)]
enum Variable {
    Text,
    /// OpenAI's `obfuscation`, a random string that hides the length of the text.
    Padding,
    SequenceNumber,
}

/// What is new in an event that repeats a [`TextEvent`].
struct Repeat<'e> {
    text: &'e str,
    /// Where the text is written in the event, with its quotes.
    span: Range<usize>,
    lane: LaneId,
    zone: Zone,
    sequence_number: Option<&'e str>,
}

impl TextEvent {
    /// `None` if the event is no repeat. Text that has escapes is decoded into `decoded`.
    fn compare<'e>(&self, event: &'e [u8], decoded: &'e mut String) -> Option<Repeat<'e>> {
        let mut text_span = 0..0;
        let mut sequence_number = None;
        let mut compared = 0;
        let mut rest = event;
        for (variable, span) in &self.variables {
            rest = rest.strip_prefix(&self.bytes[compared..span.start])?;
            let start = event.len() - rest.len();
            let length = match variable {
                Variable::Text => {
                    text_span = start..start + json::string_length(rest)?;
                    text_span.len()
                }
                Variable::Padding => padding_length(rest)?,
                Variable::SequenceNumber => {
                    let digits = leading_integer(rest)?;
                    sequence_number = Some(digits);
                    digits.len()
                }
            };
            rest = &rest[length..];
            compared = span.end;
        }
        if rest != &self.bytes[compared..] {
            return None;
        }
        let written = str::from_utf8(&event[text_span.clone()]).ok()?;
        let text = json::string_text(written, decoded);
        // An empty piece means something else: it continues no text.
        if text.is_empty() {
            return None;
        }
        Some(Repeat { text, span: text_span, lane: self.lane, zone: self.zone, sequence_number })
    }
}

fn is_opaque(event: Role, key: &str) -> bool {
    let Role::Object(fields) = event else { return false };
    matches!(fields.iter().find(|(name, _)| *name == key), Some((_, Role::Opaque)))
}

fn padding_length(rest: &[u8]) -> Option<usize> {
    let length = json::string_length(rest)?;
    rest[..length].is_ascii().then_some(length)
}

fn leading_integer(rest: &[u8]) -> Option<&str> {
    let length = rest.iter().take_while(|byte| byte.is_ascii_digit()).count();
    let has_leading_zero = length > 1 && rest[0] == b'0';
    if length == 0 || has_leading_zero || length > SEQUENCE_DIGITS_MAX {
        return None;
    }
    str::from_utf8(&rest[..length]).ok()
}

impl Stream<'_> {
    /// Keeps an event that has just been read, if reading it again would only continue its text.
    ///
    /// The caller has checked that it has no counts, and nothing of note outside its pieces.
    pub(super) fn remember(&mut self, event: &JsonEvent<'_>, meaning: &Meaning<'_>) {
        let Some(piece) = meaning.only_piece() else { return };
        let Holds::Text(zone) = piece.holds else { return };
        // A repeat goes straight to the output, and keeps its number.
        let is_renumbered = self.numbering.as_ref().is_some_and(|numbers| numbers.events_added > 0);
        if self.calls.open_count() > 0 || is_renumbered || event.bytes.len() > EVENT_BYTES_MAX {
            return;
        }
        let Some(data_start) = event.frame.plain_data_start(event.bytes) else { return };

        let mut variables = vec![(Variable::Text, piece.value.span())];
        if let Some(padding) = event.root.get("obfuscation")
            && padding.kind() == Kind::String
            && is_opaque(self.reader.format.event(), "obfuscation")
        {
            variables.push((Variable::Padding, padding.span()));
        }
        if let Some(number) = event.root.get("sequence_number")
            && number.kind() == Kind::Number
        {
            variables.push((Variable::SequenceNumber, number.span()));
        }
        variables.sort_by_key(|(_, span)| span.start);
        for (_, span) in &mut variables {
            *span = data_start + span.start..data_start + span.end;
        }

        // A repeat may leave text held, and is not parsed to give the lane its template.
        if self.holds_text
            && let Some(lane) = self.lanes.get_mut(&piece.lane)
        {
            let placing_keys = self.reader.format.placing_keys();
            lane.template.copy(event.frame, event.root, piece.value.id, placing_keys);
        }
        self.last_text_event =
            Some(TextEvent { bytes: event.bytes.to_vec(), variables, lane: piece.lane, zone });
    }

    /// Reads the event if it repeats the last one, and says whether it did.
    ///
    /// `bytes_to_come` is how much of this push is left, for which room is made in the output.
    pub(super) fn read_repeat(&mut self, event: &[u8], bytes_to_come: usize) -> bool {
        let Some(earlier) = &self.last_text_event else { return false };
        let mut decoded = std::mem::take(&mut self.decoded_piece);
        let repeat = earlier.compare(event, &mut decoded);
        let repeat = repeat.filter(|repeat| self.accept_number(repeat.sequence_number));
        let is_repeat = repeat.is_some();
        if let Some(repeat) = repeat {
            self.pass_repeat(event, &repeat, bytes_to_come);
        }
        self.decoded_piece = decoded;
        is_repeat
    }

    /// Notes the event's number, unless it holds a match. No value that a format leaves out goes unscanned.
    fn accept_number(&mut self, digits: Option<&str>) -> bool {
        let Some(digits) = digits else { return true };
        let Ok(number) = digits.parse() else { return false };
        if !self.reader.detectors.find(digits, "sequence_number").is_empty() {
            return false;
        }
        self.numbering.get_or_insert_default().providers_last = number;
        true
    }

    fn pass_repeat(&mut self, event: &[u8], repeat: &Repeat<'_>, bytes_to_come: usize) {
        self.reader.facts.output_bytes += repeat.text.len() as u64;
        let is_changed = self.read_text(repeat.lane, repeat.zone, repeat.text, false);
        if self.reader.facts.denial.is_some() {
            return;
        }
        self.output.reserve(event.len() + bytes_to_come + HELD_TEXT_BYTES);
        if is_changed {
            self.output.extend_from_slice(&event[..repeat.span.start]);
            json::write_string(&self.outgoing_piece, &mut self.output);
            self.output.extend_from_slice(&event[repeat.span.end..]);
        } else {
            self.output.extend_from_slice(event);
        }
    }
}
