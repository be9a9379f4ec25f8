//! Holds a stream's events back while a tool call is not whole and judged.

use std::collections::BTreeMap;

use crate::event::LaneId;

#[derive(Default)]
pub(super) struct Call {
    pub(super) name: String,
    pub(super) arguments: String,
    pub(super) has_arguments: bool,
    pub(super) id: String,
    /// Where the arguments go, once an event that carried some of them is held.
    slot: Option<usize>,
}

impl Call {
    /// Some providers give every call the same index, or none.
    pub(super) fn is_followed_by(&self, id: &str, name: &str) -> bool {
        let is_other =
            (!id.is_empty() && id != self.id) || (self.has_arguments && name != self.name);
        is_other && !name.is_empty() && !self.name.is_empty()
    }
}

#[derive(Default)]
pub(super) struct Calls {
    open: BTreeMap<LaneId, Call>,
    /// Events, in which a slot is its number between two zero bytes. No event has one of its own.
    held: Vec<u8>,
    slots: Vec<String>,
}

impl Calls {
    pub(super) fn call(&mut self, lane: LaneId) -> &mut Call {
        self.open.entry(lane).or_default()
    }

    pub(super) fn open_count(&self) -> usize {
        self.open.len()
    }

    pub(super) fn bytes(&self) -> usize {
        let open = self.open.values().map(|it| it.name.len() + it.arguments.len());
        self.held.len() + open.chain(self.slots.iter().map(String::len)).sum::<usize>()
    }

    /// The mark that stands for all of a call's arguments. Only its first piece gets one.
    pub(super) fn mark(&mut self, lane: LaneId) -> Option<String> {
        let next = self.slots.len();
        let is_first = *self.call(lane).slot.get_or_insert(next) == next;
        self.slots.extend(is_first.then(String::new));
        is_first.then(|| format!("\0{next}\0"))
    }

    pub(super) fn take_whole(&mut self, is_whole: impl Fn(&LaneId) -> bool) -> Vec<Call> {
        self.open.extract_if(.., |lane, _| is_whole(lane)).map(|(_, call)| call).collect()
    }

    pub(super) fn fill(&mut self, call: &Call, written: String) {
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
        let (held, slots) = (std::mem::take(&mut self.held), std::mem::take(&mut self.slots));
        for (part, is_slot) in held.split(|byte| *byte == 0).zip([false, true].into_iter().cycle())
        {
            let slot = || slots.get(str::from_utf8(part).ok()?.parse::<usize>().ok()?);
            output.extend_from_slice(if is_slot {
                slot().map_or(&[], String::as_bytes)
            } else {
                part
            });
        }
    }
}
