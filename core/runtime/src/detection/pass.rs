//! What the inspection of one request or reply asks of the model, the scanner and the reader of PDFs.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::join_all;
use talon_domain::content::{PdfFault, Zone};
use talon_domain::detection::{DetectorFault, DetectorRun, ExtraDetector};
use talon_domain::ids::{Digest, Label, TenantId};
use talon_inspect::{ExtraMatch, Lookups};
use tokio::time::Instant;

use super::detector::{Detector, PieceMatches, UnreadPiece};
use super::digests::digest_of;
use super::pdfs::PdfText;
use super::slow_detectors::SlowDetectors;
use crate::admission::share::{Overloaded, Share};
use crate::support::locked;

/// The most new text that one detector is asked to read for one request. It is about a million tokens.
const NEW_TEXT_BYTES_MAX: usize = 4 << 20;
/// The most pieces that it may come in.
const NEW_PIECES_MAX: usize = 100_000;
/// The most types of match that one detector may report, each of which takes up room in the record.
const TYPES_MAX: usize = 64;
/// The most text of all the PDFs of one request, a file counting each time that it occurs.
const PDF_TEXT_BYTES_MAX: usize = 32 << 20;
/// How long all the PDFs of one request may take.
const PDF_TIME_MAX: Duration = Duration::from_secs(30);

/// What is being inspected.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Inspected {
    Request,
    /// A provider's reply that has come whole.
    Reply,
    /// What an action's destination has answered. All of it counts as a tool's content.
    ToolReply,
}

/// How far one detector has got.
#[derive(Default)]
struct Progress {
    /// These are kept here too, since the detector's cache may drop them before they are used.
    answers: BTreeMap<Digest, PieceMatches>,
    open: Vec<UnreadPiece>,
    asked: BTreeSet<Digest>,
    asked_bytes: usize,
    types: BTreeSet<Label>,
    /// After a fault, the detector is asked nothing more.
    fault: Option<DetectorFault>,
}

impl Progress {
    /// The answer about a piece of text if it is known. Otherwise the piece becomes a question.
    fn answer_about(
        &mut self,
        piece: &str,
        digest: Digest,
        detector: &Detector,
    ) -> Option<PieceMatches> {
        let known = self.answers.get(&digest).cloned().or_else(|| detector.cache.get(&digest));
        let Some(answer) = known else {
            self.ask(piece, digest);
            return None;
        };
        self.answers.insert(digest, answer.clone());
        self.types.extend(answer.iter().map(|found| found.rule.clone()));
        if self.types.len() > TYPES_MAX {
            self.fault = Some(DetectorFault::Failed);
            return None;
        }
        Some(answer)
    }

    fn ask(&mut self, piece: &str, digest: Digest) {
        if self.fault.is_some() || !self.asked.insert(digest) {
            return;
        }
        self.asked_bytes += piece.len();
        if self.asked_bytes > NEW_TEXT_BYTES_MAX || self.asked.len() > NEW_PIECES_MAX {
            self.fault = Some(DetectorFault::TooMuchText);
            self.open.clear();
            return;
        }
        self.open.push(UnreadPiece { digest, text: piece.into() });
    }
}

/// A PDF whose text inspection has not been given yet.
enum OpenPdf {
    Remembered(PdfText),
    Unread(Bytes),
}

#[derive(Default)]
struct Pdfs {
    texts: BTreeMap<Digest, PdfText>,
    /// Each has the number of times that the request holds it.
    open: BTreeMap<Digest, (OpenPdf, usize)>,
    text_bytes: usize,
}

pub(crate) struct DetectionPass {
    slow_detectors: Arc<SlowDetectors>,
    inspected: Inspected,
    tenant: TenantId,
    /// There is one for each of the extra detectors, in their order.
    progress: Vec<Mutex<Progress>>,
    pdfs: Mutex<Pdfs>,
    /// The caller would not wait for an answer after this.
    deadline: Option<Instant>,
}

impl DetectionPass {
    pub(crate) fn new(
        slow_detectors: Arc<SlowDetectors>,
        inspected: Inspected,
        tenant: TenantId,
    ) -> Self {
        let progress = slow_detectors.detectors.iter().map(|_| Mutex::default()).collect();
        Self { slow_detectors, inspected, tenant, progress, pdfs: Mutex::default(), deadline: None }
    }

    /// Gives up on the detectors and the PDFs after this long, if their own limits do not come sooner.
    pub(crate) fn within(self, time: Option<Duration>) -> Self {
        Self { deadline: time.map(|time| Instant::now() + time), ..self }
    }

    fn deadline_after(&self, time: Duration) -> Instant {
        let own = Instant::now() + time;
        self.deadline.map_or(own, |callers| callers.min(own))
    }

    /// Runs an inspection of this many bytes until it has no open question, and gives its last result.
    ///
    /// Each round answers every question or ends in a fault, so there are at most three: one to find the
    /// PDFs, one to find the pieces of their text, and one with all the answers.
    pub(crate) async fn inspect<T: Send + 'static>(
        self,
        share: &Share,
        bytes: usize,
        inspection: impl Fn(&Self) -> T + Send + Sync + 'static,
    ) -> Result<T, Overloaded> {
        let shared = Arc::new((self, inspection));
        let (pass, _) = &*shared;
        loop {
            let bytes = bytes + locked(&pass.pdfs).text_bytes;
            let for_the_job = shared.clone();
            let job = move || {
                let (pass, inspection) = &*for_the_job;
                inspection(pass)
            };
            let result = share.inspect(bytes, job).await?;
            if !pass.has_open_questions() {
                return Ok(result);
            }
            drop(result);
            // Boxed, so that the many requests that never come here do not carry room for it.
            Box::pin(pass.answer_open_questions(share)).await;
        }
    }

    /// Whether the inspection that has just run will run again, so that its result is of no use.
    pub(crate) fn has_open_questions(&self) -> bool {
        !locked(&self.pdfs).open.is_empty()
            || self.progress.iter().any(|progress| !locked(progress).open.is_empty())
    }

    /// What the record says about each detector that was to read the request or reply.
    pub(crate) fn runs(&self) -> Vec<DetectorRun> {
        self.detectors()
            .map(|(detector, progress)| detector.record_of_run(locked(progress).fault))
            .collect()
    }

    fn detectors(&self) -> impl Iterator<Item = (&Detector, &Mutex<Progress>)> {
        let all = self.slow_detectors.detectors.iter().zip(&self.progress);
        all.filter(|(detector, _)| {
            self.inspected == Inspected::Request || detector.policy.reads_replies
        })
    }

    fn is_read_by(&self, policy: &ExtraDetector, zone: Zone) -> bool {
        let zone = if self.inspected == Inspected::ToolReply { Zone::ToolContent } else { zone };
        policy.reads(zone)
    }

    /// The PDFs come first, so that a detector has one deadline for their text and for all the rest.
    async fn answer_open_questions(&self, share: &Share) {
        let open_pdfs = std::mem::take(&mut locked(&self.pdfs).open);
        if !open_pdfs.is_empty() {
            return self.read_pdfs(open_pdfs, share).await;
        }
        let mut asked = Vec::new();
        for (detector, progress) in self.detectors() {
            asked.push(ask(detector, progress, share, self.deadline_after(detector.timeout)));
        }
        join_all(asked).await;
    }

    async fn read_pdfs(&self, open: BTreeMap<Digest, (OpenPdf, usize)>, share: &Share) {
        let deadline = self.deadline_after(PDF_TIME_MAX);
        for (digest, (pdf, times)) in open {
            let mut text = match pdf {
                OpenPdf::Remembered(text) => text,
                OpenPdf::Unread(_) if Instant::now() >= deadline => Err(PdfFault::TooSlow),
                OpenPdf::Unread(bytes) => {
                    let read = self.slow_detectors.pdfs.read(digest, bytes, share);
                    tokio::time::timeout_at(deadline, read).await.unwrap_or(Err(PdfFault::TooSlow))
                }
            };
            let mut pdfs = locked(&self.pdfs);
            let text_bytes = pdfs.text_bytes + text.as_deref().map_or(0, str::len) * times;
            if text_bytes > PDF_TEXT_BYTES_MAX {
                text = Err(PdfFault::TooLarge);
            } else {
                pdfs.text_bytes = text_bytes;
            }
            pdfs.texts.insert(digest, text);
        }
    }
}

async fn ask(detector: &Detector, progress: &Mutex<Progress>, share: &Share, deadline: Instant) {
    let questions = std::mem::take(&mut locked(progress).open);
    if questions.is_empty() {
        return;
    }
    let answered = tokio::time::timeout_at(deadline, detector.answer(&questions, share)).await;
    let answered = answered.unwrap_or(Err(DetectorFault::TimedOut));
    let mut progress = locked(progress);
    match answered {
        Ok(answers) => {
            progress.answers.extend(questions.iter().map(|question| question.digest).zip(answers));
        }
        Err(fault) => progress.fault = Some(fault),
    }
}

impl Lookups for DetectionPass {
    fn has_detectors(&self) -> bool {
        self.slow_detectors.has_detectors()
    }

    fn reads(&self, zone: Zone) -> bool {
        self.detectors().any(|(detector, _)| self.is_read_by(&detector.policy, zone))
    }

    /// A long text is asked about in pieces, so that only the end of one that grows is new.
    fn matches_in(&self, text: &str, zone: Zone) -> Vec<ExtraMatch> {
        let mut matches = Vec::new();
        for place in talon_ner::pieces(text) {
            let piece = &text[place.clone()];
            let digest = digest_of(&self.tenant, piece.as_bytes());
            for (detector, progress) in self.detectors() {
                if !self.is_read_by(&detector.policy, zone) || !detector.could_match_in(piece) {
                    continue;
                }
                let mut progress = locked(progress);
                let Some(answer) = progress.answer_about(piece, digest, detector) else { continue };
                matches.extend(answer.iter().map(|found| ExtraMatch {
                    span: place.start + found.span.start..place.start + found.span.end,
                    rule: found.rule.clone(),
                    entity: found.entity.clone(),
                    tier: found.tier,
                    detector: detector.policy.kind,
                    is_on_trial: detector.policy.on_trial,
                }));
            }
        }
        matches
    }

    /// Even a remembered text waits for the next round, which then knows how much there is to inspect. A
    /// small file can have a long text.
    fn text_of_pdf(&self, pdf: &[u8]) -> Option<PdfText> {
        if self.inspected != Inspected::Request {
            return None;
        }
        let digest = digest_of(&self.tenant, pdf);
        let mut pdfs = locked(&self.pdfs);
        if let Some(text) = pdfs.texts.get(&digest) {
            return Some(text.clone());
        }
        let (_, times) = pdfs.open.entry(digest).or_insert_with(|| {
            match self.slow_detectors.pdfs.remembered(digest) {
                Some(text) => (OpenPdf::Remembered(text), 0),
                None => (OpenPdf::Unread(Bytes::copy_from_slice(pdf)), 0),
            }
        });
        *times += 1;
        None
    }
}
