//! What follows a stream's last event.

/// Some gateways end every stream with this event, also in formats that have a last event of their own.
const CLOSING_EVENT: &[u8] = b"data:[DONE]";

/// Tells filler, which is white space and one closing event, from bytes that could hold anything.
#[derive(Clone, Copy, Default)]
pub struct Trailer {
    closing_bytes_seen: usize,
}

impl Trailer {
    /// Takes the next bytes, and says whether they are still only filler.
    pub fn is_filler(&mut self, bytes: &[u8]) -> bool {
        for byte in bytes.iter().filter(|byte| !byte.is_ascii_whitespace()) {
            if CLOSING_EVENT.get(self.closing_bytes_seen) != Some(byte) {
                return false;
            }
            self.closing_bytes_seen += 1;
        }
        true
    }
}
