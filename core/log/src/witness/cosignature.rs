//! A witness's signature on a checkpoint and on the time at which it saw that.

use ed25519_dalek::{Signature, Signer, SigningKey, VerifyingKey};
use talon_domain::note_key::WitnessKey;
use talon_domain::time::Timestamp;

use crate::note::{NoteParts, SIGNATURES_MAX};

const MICROS_IN_A_SECOND: i64 = 1_000_000;

/// A cosignature that has been verified, or has just been made.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Cosignature {
    /// The witness's own time, to the second.
    pub time: Timestamp,
    /// Its line in a note, with the line feed.
    pub line: String,
}

fn signed_message(seconds: u64, checkpoint_text: &str) -> String {
    format!("cosignature/v1\ntime {seconds}\n{checkpoint_text}")
}

impl Cosignature {
    /// Finds this witness's cosignature among a note's signatures, if it holds.
    pub fn in_note(note: &str, witness: &WitnessKey) -> Option<Self> {
        let parts = NoteParts::of(note)?;
        let key = witness.as_note_key();
        let timed_signature = parts.signature_of(key)?;
        let (seconds, signature) = timed_signature.split_first_chunk()?;
        let seconds = u64::from_be_bytes(*seconds);
        let message = signed_message(seconds, parts.text);
        let public_key = VerifyingKey::from_bytes(&key.public_key).ok()?;
        public_key
            .verify_strict(message.as_bytes(), &Signature::from_slice(signature).ok()?)
            .ok()?;
        let micros = i64::try_from(seconds).ok()?.saturating_mul(MICROS_IN_A_SECOND);
        Some(Self {
            time: Timestamp::from_micros(micros),
            line: key.signature_line(&timed_signature),
        })
    }

    pub(super) fn sign(
        checkpoint_text: &str,
        now: Timestamp,
        witness: &WitnessKey,
        private_key: &SigningKey,
    ) -> Self {
        let seconds = now.micros() / MICROS_IN_A_SECOND;
        let signature =
            private_key.sign(signed_message(seconds as u64, checkpoint_text).as_bytes());
        let timed_signature = [&seconds.to_be_bytes()[..], &signature.to_bytes()].concat();
        Self {
            time: Timestamp::from_micros(seconds * MICROS_IN_A_SECOND),
            line: witness.as_note_key().signature_line(&timed_signature),
        }
    }
}

/// Adds cosignatures to a checkpoint that has only its log's signatures.
///
/// A verifier may refuse a note with more than 16 signatures. To keep within that, the signatures of
/// older keys give way, but never that of the log's original key, which comes last.
pub fn with_cosignatures(note: &str, cosignatures: &[Cosignature]) -> String {
    let Some(NoteParts { text, mut signature_lines }) = NoteParts::of(note) else {
        return note.into();
    };
    let original = signature_lines.pop();
    signature_lines.truncate(SIGNATURES_MAX.saturating_sub(cosignatures.len() + 1));
    signature_lines.extend(original);
    let mut cosigned = format!("{text}\n{}\n", signature_lines.join("\n"));
    cosigned.extend(cosignatures.iter().map(|cosignature| cosignature.line.as_str()));
    cosigned
}
