//! Reads a reply that is a stored file. One with a batch's results also says what the batch cost.

use talon_domain::call::{FinishedWork, ReplyFault};
use talon_domain::content::Zone;

use super::{ReplyReader, WholeReply};
use crate::event::Seen;
use crate::json::{Document, Duplicates};
use crate::providers::{self, BatchResult};
use crate::splice;
use crate::walk::{FileText, Walk};

const PARTIAL_CONTENT: u16 = 206;

impl ReplyReader<'_> {
    pub(super) fn read_file(mut self, body: &[u8]) -> WholeReply {
        let mut walk = self.walk(Zone::Text);
        if self.facts.status == Some(PARTIAL_CONTENT) {
            self.refuse(ReplyFault::PartOfAFile);
            return self.into_whole(None);
        }
        match self.read_results(body, &mut walk) {
            Some(finished) => self.facts.finished.push(finished),
            None => {
                walk = self.walk(Zone::Text);
                if walk.file(body, 0).is_err() {
                    self.fail(ReplyFault::Malformed);
                }
                self.facts.not_inspected = walk.content.not_inspected.clone();
            }
        }
        let edits = self.absorb(walk, body, Seen::First);
        self.into_whole(splice::apply(body, edits))
    }

    /// Gives `None` unless every line is the result of one request.
    fn read_results(&self, body: &[u8], walk: &mut Walk<'_>) -> Option<FinishedWork> {
        let mut finished = None;
        for line in FileText::lines_of(body) {
            let text = str::from_utf8(line.bytes).ok()?;
            let json = Document::parse(text, 0, Duplicates::Allowed).ok()?;
            let BatchResult { role, billed } = providers::batch_result(json.root())?;
            walk.result_line(&line, &json, role).ok()?;
            let finished = finished.get_or_insert_default();
            if let Some(billed) = billed {
                self.add_to(finished, billed, false);
            }
        }
        finished
    }
}
