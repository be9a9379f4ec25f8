//! Lets Google's clients go on with an upload that they have opened through the proxy.
//!
//! They send its bytes without their key, since at Google the upload's URL is proof enough. The URL that
//! Talon gives them holds a ticket, which stands for the agent's key on that one upload.

use talon_domain::ids::Digest;
use talon_domain::route::Route;
use talon_inspect::providers;

use super::request::KeyHolder;
use crate::calls::inspection::CallerProof;
use crate::calls::service::Calls;
use crate::refusals::undecided::Undecided;
use crate::requests::http::HttpRequest;
use crate::storage::keyring::DigestOf;

const PREFIX: &str = "upload.";

impl Calls {
    /// The ticket for the upload that a query names. It ends when the caller's key does.
    pub fn upload_ticket(&self, caller: &KeyHolder, query: &str) -> Option<String> {
        let CallerProof::Key(fingerprint) = caller.proof else { return None };
        Some(self.ticket_for(fingerprint, &providers::upload_id_in(query)?))
    }

    fn ticket_for(&self, fingerprint: Digest, upload: &str) -> String {
        let seal = self.digest_of(&format!("{fingerprint} {upload}"));
        format!("{PREFIX}{fingerprint}.{seal}")
    }

    fn digest_of(&self, text: &str) -> Digest {
        self.decider.keyring.digest(DigestOf::UploadTicket, text.as_bytes())
    }

    /// Like [`holder_of_any`](Self::holder_of_any), and also takes the ticket for the upload that the request
    /// goes on with.
    pub async fn holder_for(
        &self,
        presented: &[String],
        request: &HttpRequest,
    ) -> Result<KeyHolder, Undecided> {
        let mut tickets =
            presented.iter().filter_map(|ticket| self.fingerprint_in(ticket, request));
        if let Some(fingerprint) = tickets.next()
            && let Some(holder) = self.holder_by_fingerprint(fingerprint).await?
        {
            return Ok(holder);
        }
        self.holder_of_any(presented).await
    }

    fn fingerprint_in(&self, ticket: &str, request: &HttpRequest) -> Option<Digest> {
        let (fingerprint, _) = ticket.strip_prefix(PREFIX)?.split_once('.')?;
        let fingerprint = fingerprint.parse().ok()?;
        let located = providers::locate(None, request.method, &request.path, &request.query)?;
        let expected = self.ticket_for(fingerprint, &providers::upload_id_in(&request.query)?);
        // Comparing keyed digests gives nothing away by the time that it takes.
        let is_genuine = self.digest_of(ticket) == self.digest_of(&expected);
        (is_genuine && located.route == Route::ContinueUpload).then_some(fingerprint)
    }
}
