//! Runs a model: text to tokens, tokens to windows, windows through the encoder, guesses to entities.

mod config;
mod encoder;
mod entities;
mod folder;
mod labels;
mod math;
mod tokenizer;
mod weights;
mod windows;
mod words;

use std::panic::{self, AssertUnwindSafe};
use std::path::{Path, PathBuf};
use std::thread;

use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use self::config::Config;
use self::encoder::Encoder;
use self::folder::Folder;
use self::labels::{Guess, Labels};
use self::tokenizer::{Tokenizer, Tokens};
use self::windows::{Window, windows};
use crate::model::{CONFIG, WEIGHTS};
use crate::{Entity, ModelError};

/// A larger batch is no faster for each token, and needs more memory.
const BATCH_TOKENS_MAX: usize = 512;

/// The tokens that open and close a window.
const SPECIAL_TOKENS: usize = 2;

/// Run once at load, with a character that few vocabularies have.
const TRIAL_TEXT: &str = "Anna lives in Oslo, ᚠ.";

/// What the libraries say when they fail.
type Cause = Box<dyn std::error::Error + Send + Sync>;

pub(crate) struct Runtime {
    folder: PathBuf,
    version: String,
    tokenizer: Tokenizer,
    encoder: Encoder,
    labels: Labels,
    /// How many tokens of a text fit in a window.
    window_tokens: usize,
    pool: ThreadPool,
}

/// A text as the model reads it.
#[derive(Default)]
struct Input {
    plain: String,
    tokens: Tokens,
}

/// One window of one of the inputs.
struct Job {
    input: usize,
    window: Window,
}

impl Runtime {
    pub(crate) fn load(folder: &Path) -> Result<Self, ModelError> {
        let runtime = catch_panic(folder, || Self::read(folder))?;
        runtime.find(&[TRIAL_TEXT])?;
        Ok(runtime)
    }

    pub(crate) fn version(&self) -> &str {
        &self.version
    }

    pub(crate) fn find(&self, texts: &[&str]) -> Result<Vec<Vec<Entity>>, ModelError> {
        catch_panic(&self.folder, || {
            let found = self.pool.install(|| self.find_in_pool(texts));
            found.map_err(|cause| failed(&self.folder, cause))
        })
    }

    fn read(path: &Path) -> Result<Self, ModelError> {
        let mut folder = Folder::open(path)?;
        let config = Config::read(&mut folder)?;
        let labels = Labels::new(config.id2label.values().map(String::as_str))
            .ok_or_else(|| ModelError::NoUsefulLabels { file: path.join(CONFIG) })?;
        let tokenizer = Tokenizer::read(&mut folder, config.vocab_size)?;
        let encoder = weights::encoder(folder.read_weights()?, &config)
            .map_err(|cause| folder.invalid(WEIGHTS, without_backtrace(cause)))?;
        Ok(Self {
            folder: path.to_owned(),
            version: folder.version(),
            tokenizer,
            encoder,
            labels,
            window_tokens: config.window_tokens() - SPECIAL_TOKENS,
            pool: start_pool().map_err(|cause| failed(path, cause))?,
        })
    }

    fn find_in_pool(&self, texts: &[&str]) -> Result<Vec<Vec<Entity>>, Cause> {
        let inputs: Vec<Input> =
            texts.iter().map(|text| self.prepare(text)).collect::<Result<_, _>>()?;
        let guesses = self.guess(&inputs)?;
        let found = texts.iter().zip(&inputs).zip(&guesses).map(|((text, input), guesses)| {
            entities::entities(text, &input.plain, &input.tokens.spans, guesses)
        });
        Ok(found.collect())
    }

    fn prepare(&self, text: &str) -> Result<Input, Cause> {
        let plain = words::blank_noise(text);
        if !plain.contains(char::is_alphabetic) {
            return Ok(Input::default());
        }
        let tokens = self.tokenizer.tokenize(&plain)?;
        Ok(Input { plain, tokens })
    }

    /// Returns a guess for each token of each input.
    fn guess(&self, inputs: &[Input]) -> Result<Vec<Vec<Option<Guess>>>, Cause> {
        let mut jobs = Vec::new();
        for (input, Input { tokens, .. }) in inputs.iter().enumerate() {
            let windows = windows(tokens.ids.len(), self.window_tokens);
            jobs.extend(windows.map(|window| Job { input, window }));
        }
        // Windows of equal length share the products of attention too.
        jobs.sort_by_key(|job| job.window.read.len());
        let batches = batches(&jobs).into_par_iter();
        let results: Vec<_> =
            batches.map(|batch| self.guess_batch(inputs, batch)).collect::<Result<_, _>>()?;

        let mut guesses: Vec<_> =
            inputs.iter().map(|input| vec![None; input.tokens.ids.len()]).collect();
        for (job, decided) in jobs.iter().zip(results.iter().flatten()) {
            guesses[job.input][job.window.decided.clone()].copy_from_slice(decided);
        }
        Ok(guesses)
    }

    /// Returns a guess for each token that each of the windows decides.
    fn guess_batch(
        &self,
        inputs: &[Input],
        batch: &[Job],
    ) -> Result<Vec<Vec<Option<Guess>>>, Cause> {
        let sequence_of = |job: &Job| {
            let ids = &inputs[job.input].tokens.ids[job.window.read.clone()];
            [&[self.tokenizer.opening_id], ids, &[self.tokenizer.closing_id]].concat()
        };
        let sequences: Vec<_> = batch.iter().map(sequence_of).collect();
        let logits = self.encoder.logits(&sequences).map_err(without_backtrace)?;
        // Such a model would find nothing, and every text would look clean.
        if !logits.iter().flatten().all(|logit| logit.is_finite()) {
            return Err("its results are not numbers".into());
        }
        let guesses = batch.iter().zip(&logits).map(|(job, logits)| {
            let Window { read, decided } = &job.window;
            let after_opening = logits.chunks_exact(self.labels.count()).skip(1);
            let rows = after_opening.skip(decided.start - read.start).take(decided.len());
            rows.map(|row| self.labels.guess(row)).collect()
        });
        Ok(guesses.collect())
    }
}

fn batches(jobs: &[Job]) -> Vec<&[Job]> {
    let mut batches = Vec::new();
    let mut start = 0;
    let mut batch_tokens = 0;
    for (index, job) in jobs.iter().enumerate() {
        let tokens = job.window.read.len() + SPECIAL_TOKENS;
        if batch_tokens + tokens > BATCH_TOKENS_MAX {
            batches.push(&jobs[start..index]);
            start = index;
            batch_tokens = 0;
        }
        batch_tokens += tokens;
    }
    if start < jobs.len() {
        batches.push(&jobs[start..]);
    }
    batches
}

/// candle's products run in the pool that they are called from. Half of the cores stay free.
fn start_pool() -> Result<ThreadPool, rayon::ThreadPoolBuildError> {
    let cores = thread::available_parallelism().map_or(1, usize::from);
    ThreadPoolBuilder::new()
        .num_threads((cores / 2).max(1))
        .thread_name(|index| format!("talon-ner-{index}"))
        .build()
}

/// The tokenizer's library panics on some damaged files, such as one with a bad character map.
fn catch_panic<T>(
    folder: &Path,
    work: impl FnOnce() -> Result<T, ModelError>,
) -> Result<T, ModelError> {
    panic::catch_unwind(AssertUnwindSafe(work))
        .unwrap_or_else(|_| Err(failed(folder, "its library stopped unexpectedly")))
}

/// candle puts a backtrace in its messages when `RUST_BACKTRACE` is set.
fn without_backtrace(error: candle_core::Error) -> candle_core::Error {
    match error {
        candle_core::Error::WithBacktrace { inner, .. } => *inner,
        other => other,
    }
}

fn failed(folder: &Path, cause: impl ToString) -> ModelError {
    ModelError::Failed { folder: folder.to_owned(), cause: cause.to_string() }
}
