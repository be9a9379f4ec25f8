//! A model or a scanner that is ready for requests, with what it has found before.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use quick_cache::Weighter;
use quick_cache::sync::Cache;
use talon_domain::content::Tier;
use talon_domain::detection::{DetectorFault, DetectorRun, ExtraDetector};
use talon_domain::ids::{Digest, Label};

use super::model::LocalModel;
use super::presidio::Presidio;
use crate::admission::share::Share;
use crate::admission::turns::Work;

/// This holds the answers about half a million pieces of text.
const REMEMBERED_BYTES_MAX: u64 = 64 << 20;
/// What one answer takes up in the cache besides its matches.
const ANSWER_OVERHEAD_BYTES: usize = 96;
/// The model reads this much in one turn, so that another agent's request soon gets the next.
const TURN_BYTES_MAX: usize = 2048;
/// How many pieces of one request the scanner is asked about at once.
const SCANNER_CALLS_MAX: usize = 8;

/// A match in one piece of text. It holds none of the text.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct PieceMatch {
    pub(super) span: Range<usize>,
    pub(super) rule: Label,
    pub(super) entity: Label,
    pub(super) tier: Tier,
}

/// All the matches in one piece of text.
pub(super) type PieceMatches = Arc<[PieceMatch]>;

/// A piece of text that the detector has yet to read.
#[derive(Clone)]
pub(super) struct UnreadPiece {
    pub(super) digest: Digest,
    pub(super) text: Arc<str>,
}

#[derive(Clone)]
pub(super) enum Engine {
    Model(Arc<LocalModel>),
    Scanner(Arc<Presidio>),
}

#[derive(Clone)]
pub(super) struct EntrySize;

impl Weighter<Digest, PieceMatches> for EntrySize {
    fn weight(&self, _: &Digest, answer: &PieceMatches) -> u64 {
        (ANSWER_OVERHEAD_BYTES + size_of_val(&**answer)) as u64
    }
}

pub(super) type MatchCache = Cache<Digest, PieceMatches, EntrySize>;

pub(super) fn empty_cache() -> Arc<MatchCache> {
    const EXPECTED_ANSWERS: usize = 100_000;
    Arc::new(Cache::with_weighter(EXPECTED_ANSWERS, REMEMBERED_BYTES_MAX, EntrySize))
}

pub(super) struct Detector {
    pub(super) policy: ExtraDetector,
    pub(super) timeout: Duration,
    pub(super) engine: Engine,
    pub(super) cache: Arc<MatchCache>,
}

impl Detector {
    /// What a record says about this detector.
    pub(super) fn record_of_run(&self, fault: Option<DetectorFault>) -> DetectorRun {
        let ExtraDetector { kind, name, version, on_trial, .. } = &self.policy;
        let version = match &self.engine {
            Engine::Model(model) => model.version().into(),
            Engine::Scanner(_) => version.clone(),
        };
        DetectorRun { kind: *kind, name: name.clone(), version, on_trial: *on_trial, fault }
    }

    /// A model finds only words, and a scanner numbers too.
    pub(super) fn could_match_in(&self, text: &str) -> bool {
        match self.engine {
            Engine::Model(_) => text.contains(char::is_alphabetic),
            Engine::Scanner(_) => text.contains(char::is_alphanumeric),
        }
    }

    /// Gives an answer to each question, in their order. Each is remembered as soon as it is there, so
    /// a request that runs out of time gets further when it is sent again.
    pub(super) async fn answer(
        &self,
        questions: &[UnreadPiece],
        share: &Share,
    ) -> Result<Vec<PieceMatches>, DetectorFault> {
        match &self.engine {
            Engine::Model(model) => self.ask_model(model, questions, share).await,
            Engine::Scanner(scanner) => self.ask_scanner(scanner, questions, share).await,
        }
    }

    async fn ask_model(
        &self,
        model: &Arc<LocalModel>,
        mut questions: &[UnreadPiece],
        share: &Share,
    ) -> Result<Vec<PieceMatches>, DetectorFault> {
        // The operator has been told why.
        let model = model.loaded().await.or(Err(DetectorFault::Unavailable))?;
        let min_score = self.policy.min_score();
        let mut answers = Vec::new();
        while !questions.is_empty() {
            let (now, later) = questions.split_at(length_of_one_turn(questions));
            questions = later;
            let now = now.to_vec();
            let model = model.clone();
            let cache = self.cache.clone();
            let turn = share.in_turn(Work::Model, move || model.answer(&now, min_score, &cache));
            answers.extend(turn.await.or(Err(DetectorFault::TimedOut))??);
        }
        Ok(answers)
    }

    async fn ask_scanner(
        &self,
        scanner: &Presidio,
        questions: &[UnreadPiece],
        share: &Share,
    ) -> Result<Vec<PieceMatches>, DetectorFault> {
        let ask = |index: usize| self.ask_scanner_once(scanner, &questions[index], share);
        stream::iter(0..questions.len()).map(ask).buffered(SCANNER_CALLS_MAX).try_collect().await
    }

    async fn ask_scanner_once(
        &self,
        scanner: &Presidio,
        question: &UnreadPiece,
        share: &Share,
    ) -> Result<PieceMatches, DetectorFault> {
        let _turn = share.turn(Work::Scanner).await.or(Err(DetectorFault::TimedOut))?;
        // Another request may have brought the same text while this one waited.
        if let Some(answer) = self.cache.get(&question.digest) {
            return Ok(answer);
        }
        let analyzed = scanner.analyze(&question.text, &self.policy).await;
        let answer: PieceMatches = analyzed.map_err(|error| scanner.report(&error))?.into();
        self.cache.insert(question.digest, answer.clone());
        Ok(answer)
    }
}

/// How many of the first questions fit into one turn of the model. It is at least one.
fn length_of_one_turn(questions: &[UnreadPiece]) -> usize {
    let mut bytes = 0;
    let fitting = questions.iter().take_while(|question| {
        bytes += question.text.len();
        bytes <= TURN_BYTES_MAX
    });
    fitting.count().max(1)
}
