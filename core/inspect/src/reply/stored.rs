//! Records what a reply says about stored objects, and about work that has ended since it was asked for.

use talon_domain::call::{FinishedWork, ModelTotal, ReplyFacts, ResultsFile, Work};
use talon_domain::ids::Digest;

use super::ReplyReader;
use crate::walk::object_id;
use crate::work::{BilledReply, ReportedOutcome, StoredInReply};

impl ReplyReader<'_> {
    fn digest_of(&self, id: &str) -> Digest {
        self.rules.stored_id(&object_id(id))
    }

    pub(super) fn note_stored(&mut self, stored: StoredInReply<'_>) {
        // An error may quote any id that the caller has sent.
        if self.facts.status.is_none_or(|status| status >= 300) {
            return;
        }
        for id in stored.created.into_iter().filter(|id| !id.is_empty()) {
            if self.facts.created.len() == ReplyFacts::CREATED_MAX {
                break;
            }
            let digest = self.digest_of(id);
            if !self.facts.created.contains(&digest) {
                self.facts.created.push(digest);
            }
        }
        for (batch, file) in stored.results_files.into_iter().take(ReplyFacts::CREATED_MAX) {
            let results = ResultsFile { batch: self.digest_of(batch), file: self.digest_of(file) };
            self.facts.results_files.push(results);
        }
        for ReportedOutcome { id, replies, is_a_sum, is_uncounted } in stored.finished {
            let object = (!id.is_empty()).then(|| self.digest_of(id));
            let mut finished = FinishedWork { object, is_uncounted, ..FinishedWork::default() };
            for reply in replies {
                self.add_to(&mut finished, reply, is_a_sum);
            }
            self.facts.finished.push(finished);
        }
    }

    /// Adds one reply's counts to the outcome of its batch.
    pub(super) fn add_to(
        &self,
        finished: &mut FinishedWork,
        billed: BilledReply<'_>,
        is_a_sum: bool,
    ) {
        let BilledReply { format, reply } = billed;
        let Some(usage) = format.usage(reply, None) else {
            finished.is_uncounted = true;
            return;
        };
        let mut work = Work::default();
        format.work(reply).update(&mut work, self.detectors);
        let longest_input = (!is_a_sum).then(|| work.longest_input.unwrap_or(usage.all_input()));
        finished.add(ModelTotal { model: work.model, tier: work.tier, usage, longest_input });
        for side in work.side_work {
            let longest_input = Some(side.usage.all_input());
            finished.add(ModelTotal {
                model: side.model,
                tier: side.tier,
                usage: side.usage,
                longest_input,
            });
        }
        for (tool, uses) in work.tool_uses {
            let known = finished.tool_uses.entry(tool).or_default();
            *known = known.saturating_add(uses);
        }
    }
}
