//! Turns the log's records, which are bytes, into entries, which hold events.

use std::ops::ControlFlow;

use serde::{Deserialize, Serialize};
use talon_domain::access::Administrator;
use talon_domain::encoding::to_cbor;
use talon_domain::event::{Entry, Event};
use talon_log::{LogError, Record, VerifierKey};

use crate::EngineError;
use crate::parallel::{in_chunks, map_in_order};

const ADMINISTERED: &str = "administered";
const CHUNK_RECORDS: usize = 256;

/// The stored form of an event whose record names who asked for it. Any other event is stored as it is.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
enum Attributed<E> {
    Administered { by: Administrator, event: E },
}

/// Gives an event's bytes as a record holds them.
pub fn encode_event(event: &Event, by: Option<Administrator>) -> Vec<u8> {
    match by {
        Some(by) => to_cbor(&Attributed::Administered { by, event }),
        None => to_cbor(event),
    }
}

/// Decodes a record's event. An event that this version does not know is an error.
pub fn entry_of(record: &Record) -> Result<Entry, EngineError> {
    let Record { log, seq, time, mac, .. } = *record;
    let (event, by) = decode_event(record.event()).ok_or(EngineError::UnknownEvent(seq))?;
    Ok(Entry { log, seq, time, mac, event, by })
}

/// Decoding is most of a replay's work. cbor4ii reads in place what ciborium, which wrote these bytes,
/// would copy piece by piece.
fn decode_event(bytes: &[u8]) -> Option<(Event, Option<Administrator>)> {
    if !kind_starts_with(bytes, ADMINISTERED) {
        return Some((cbor4ii::serde::from_slice(bytes).ok()?, None));
    }
    let Attributed::Administered { by, event } = cbor4ii::serde::from_slice(bytes).ok()?;
    Some((event, Some(by)))
}

/// The name of an event's kind follows two bytes of CBOR.
fn kind_starts_with(event: &[u8], prefix: &str) -> bool {
    event.get(2..).is_some_and(|kind| kind.starts_with(prefix.as_bytes()))
}

/// The verifier key that an encoded event announces, if it announces one. This is cheap enough to
/// ask of every record.
pub fn verifier_key_in(event: &[u8]) -> Option<VerifierKey> {
    let worth_decoding = ["log_", "keys_", ADMINISTERED];
    if !worth_decoding.iter().any(|prefix| kind_starts_with(event, prefix)) {
        return None;
    }
    let (event, _) = decode_event(event)?;
    announced_key(&event)?.parse().ok()
}

/// A new kind that announces a key must also pass the filter in [`verifier_key_in`].
pub(crate) fn announced_key(event: &Event) -> Option<&str> {
    match event {
        Event::LogCreated { verifier_key } => Some(verifier_key),
        Event::LogContinued(succession) => Some(&succession.verifier_key),
        Event::KeysRotated(rotation) => Some(&rotation.verifier_key),
        Event::CheckpointPublished { .. }
        | Event::GenerationPart { .. }
        | Event::GenerationActivated { .. }
        | Event::GenerationRejected(_)
        | Event::AgentDisabled { .. }
        | Event::AgentEnabled { .. }
        | Event::SubjectBound { .. }
        | Event::SubjectUnbound { .. }
        | Event::FileBindingEnded { .. }
        | Event::ExternalDenied { .. }
        | Event::SecretSet(_)
        | Event::SecretDeleted { .. }
        | Event::CallDecided(_)
        | Event::CallSettled(_)
        | Event::CallFailed(_)
        | Event::StrayReply(_)
        | Event::IdentityRefused { .. }
        | Event::IdentityRefusalsCounted { .. }
        | Event::AgentRefusalsCounted(_)
        | Event::SessionCompleted { .. }
        | Event::BudgetThresholdCrossed(_)
        | Event::Operation(_)
        | Event::Run(_)
        | Event::ToolCallRefused(_)
        | Event::SelfCallDecided(_)
        | Event::Intercepted(_)
        | Event::McpDecided(_)
        | Event::McpReplied(_)
        | Event::CredentialIssued(_)
        | Event::CredentialRevoked { .. }
        | Event::Access(_)
        | Event::Custody(_)
        | Event::WebhookSwitched { .. }
        | Event::WebhookSkipped { .. }
        | Event::WebhookAdded { .. }
        | Event::WebhookDelivered { .. } => None,
    }
}

/// Gives `take` each record's entry, in order and on the caller's thread, until it breaks or
/// something fails. Other threads read and decode, which is most of a replay's work.
pub fn decode_in_order<E: From<EngineError>>(
    records: impl Iterator<Item = Result<Record, LogError>> + Send,
    mut take: impl FnMut(&Entry) -> Result<ControlFlow<()>, E>,
) -> Result<(), E> {
    let new_decoder = || {
        |records: Vec<Result<Record, LogError>>| -> Vec<Result<Entry, EngineError>> {
            records.into_iter().map(|record| entry_of(&record?)).collect()
        }
    };
    map_in_order(in_chunks(records, CHUNK_RECORDS), new_decoder, |entries| {
        for entry in entries {
            if take(&entry?)?.is_break() {
                return Ok(ControlFlow::Break(()));
            }
        }
        Ok(ControlFlow::Continue(()))
    })
}

#[cfg(test)]
mod tests {
    use talon_domain::encoding::to_cbor;
    use talon_domain::money::Money;

    /// CBOR has another form for a number beyond 64 bits, which no everyday log holds.
    #[test]
    fn the_decoder_of_events_reads_every_amount_as_it_was_written() {
        for units in [0, 1, 18_446_744, 18_446_745, 1_000_000_000] {
            let amount = Money::whole(units);
            assert_eq!(cbor4ii::serde::from_slice::<Money>(&to_cbor(&amount)).unwrap(), amount);
        }
    }
}
