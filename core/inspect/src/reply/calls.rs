//! Holds a stream's events back while a tool call is not whole and judged.

use std::collections::BTreeMap;

use crate::event::LaneId;

/// What has come of one tool call.
#[derive(Default)]
pub(super) struct StreamedCall {
    pub(super) name: String,
    pub(super) arguments: String,
    pub(super) has_arguments: bool,
    pub(super) id: String,
    /// The arguments that go out as they come, kept only for flow rules.
    pub(super) unheld_arguments: String,
    /// Its index among the ruled calls, if the event that opened it named a ruled tool.
    pub(super) gathered: Option<usize>,
    /// Where the arguments go, once an event that carried some of them is held.
    slot: Option<usize>,
}

impl StreamedCall {
    /// Whether this id and name begin another call. Some providers give every call the same index, or none.
    pub(super) fn is_followed_by(&self, id: &str, name: &str) -> bool {
        let is_other =
            (!id.is_empty() && id != self.id) || (self.has_arguments && name != self.name);
        is_other && !name.is_empty() && !self.name.is_empty()
    }
}

/// The open tool calls of a stream, and the events that wait for them.
#[derive(Default)]
pub(super) struct HeldCalls {
    open: BTreeMap<LaneId, StreamedCall>,
    /// The events that wait. A slot's number between two zero bytes marks where its text goes. No
    /// event has a zero byte of its own.
    held: Vec<u8>,
    /// The judged arguments of each call, escaped.
    slots: Vec<String>,
}

impl HeldCalls {
    /// The call in this lane, which begins here if there is none.
    pub(super) fn open(&mut self, lane: LaneId) -> &mut StreamedCall {
        self.open.entry(lane).or_default()
    }

    pub(super) fn open_count(&self) -> usize {
        self.open.len()
    }

    pub(super) fn bytes(&self) -> usize {
        let open = self
            .open
            .values()
            .map(|call| call.name.len() + call.arguments.len() + call.unheld_arguments.len());
        self.held.len() + open.chain(self.slots.iter().map(String::len)).sum::<usize>()
    }

    /// The mark that stands for all of a call's arguments. Only its first piece gets one.
    pub(super) fn mark(&mut self, lane: LaneId) -> Option<String> {
        let next = self.slots.len();
        let call = self.open(lane);
        if call.slot.is_some() {
            return None;
        }
        call.slot = Some(next);
        self.slots.push(String::new());
        Some(format!("\0{next}\0"))
    }

    pub(super) fn take_whole(&mut self, is_whole: impl Fn(&LaneId) -> bool) -> Vec<StreamedCall> {
        self.open.extract_if(.., |lane, _| is_whole(lane)).map(|(_, call)| call).collect()
    }

    /// Sets the text that takes the place of the call's mark.
    pub(super) fn fill(&mut self, call: &StreamedCall, written: String) {
        if let Some(slot) = call.slot {
            self.slots[slot] = written;
        }
    }

    pub(super) fn hold(&mut self, event: &[u8]) {
        self.held.extend_from_slice(event);
    }

    /// Lets everything go, unless a call is still open.
    pub(super) fn release(&mut self, output: &mut Vec<u8>) {
        if !self.open.is_empty() || self.held.is_empty() {
            return;
        }
        let held = std::mem::take(&mut self.held);
        let slots = std::mem::take(&mut self.slots);
        if memchr::memchr(0, &held).is_none() {
            return output.extend_from_slice(&held);
        }
        for (index, part) in held.split(|byte| *byte == 0).enumerate() {
            let is_slot_number = index % 2 == 1;
            if !is_slot_number {
                output.extend_from_slice(part);
            } else if let Some(arguments) = slot_at(&slots, part) {
                output.extend_from_slice(arguments.as_bytes());
            }
        }
    }
}

fn slot_at<'s>(slots: &'s [String], number: &[u8]) -> Option<&'s String> {
    let number: usize = str::from_utf8(number).ok()?.parse().ok()?;
    slots.get(number)
}
