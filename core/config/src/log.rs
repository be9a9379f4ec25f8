//! The `log` block: the log's witnesses, its verification, and how far its clock is trusted.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use talon_domain::clock::DOUBT_LASTS;
use talon_domain::note_key::WitnessKey;

use crate::Problem;
use crate::files::config::{Log, WitnessBlock};
use crate::files::shared::{Span, if_set};
use crate::urls::{ALLOWED, allowed_url};
use crate::yaml::Document;

/// Their cosignatures then leave half of a note's 16 signatures to the log's own keys.
const WITNESSES_MAX: usize = 8;
const INTERVAL_MIN: Duration = Duration::from_secs(1);
const INTERVAL_MAX: Duration = Duration::from_secs(30 * 86_400);

/// How the log is kept trustworthy.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct LogSettings {
    pub witnesses: Vec<WitnessSettings>,
    pub witness_interval: Duration,
    /// The rest between two passes of the background verification. `None` turns that off.
    pub verify_interval: Option<Duration>,
    /// How long a later time must hold before content is erased by it.
    pub clock_grace: Duration,
}

impl Default for LogSettings {
    fn default() -> Self {
        Self {
            witnesses: Vec::new(),
            witness_interval: Duration::from_secs(60),
            verify_interval: Some(Duration::from_secs(3600)),
            clock_grace: DOUBT_LASTS,
        }
    }
}

/// An outside party that cosigns the log's checkpoints.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct WitnessSettings {
    /// It has no `/` at its end.
    pub url: String,
    pub key: WitnessKey,
}

impl LogSettings {
    pub(crate) fn read(block: &Log, document: &Document) -> Result<Self, Problem> {
        let usual = Self::default();
        let written = |span: Option<Span>| span.map(|span| span.0);
        let witness_interval = written(block.witness_interval).unwrap_or(usual.witness_interval);
        if !(INTERVAL_MIN..=INTERVAL_MAX).contains(&witness_interval) {
            return Err(document.problem("log.witness_interval", "expected 1s to 720h"));
        }
        let verify_interval = written(block.verify_interval).map_or(usual.verify_interval, if_set);
        if verify_interval.is_some_and(|interval| interval < INTERVAL_MIN) {
            return Err(
                document.problem("log.verify_interval", "expected 1s or more, or 0 for never")
            );
        }
        let clock_grace = written(block.clock_grace).unwrap_or(usual.clock_grace);
        if clock_grace > DOUBT_LASTS {
            return Err(document.problem("log.clock_grace", "expected at most 24h"));
        }
        let witnesses = read_witnesses(&block.witnesses, document)?;
        Ok(Self { witnesses, witness_interval, verify_interval, clock_grace })
    }
}

fn read_witnesses(
    blocks: &[WitnessBlock],
    document: &Document,
) -> Result<Vec<WitnessSettings>, Problem> {
    if blocks.len() > WITNESSES_MAX {
        return Err(document.problem("log.witnesses", format!("expected at most {WITNESSES_MAX}")));
    }
    let mut witnesses: Vec<WitnessSettings> = Vec::new();
    for (index, block) in blocks.iter().enumerate() {
        let problem =
            |key: &str, message| document.problem(&format!("log.witnesses.{index}.{key}"), message);
        let url =
            allowed_url(&block.url, block.allow_http).ok_or_else(|| problem("url", ALLOWED))?;
        if url.query().is_some() || url.fragment().is_some() {
            return Err(problem(
                "url",
                "expected the address that /add-checkpoint follows, with no query",
            ));
        }
        let key: WitnessKey = block.key.parse().map_err(|message| problem("key", message))?;
        if witnesses.iter().any(|earlier| earlier.key.name() == key.name()) {
            return Err(problem("key", "an earlier witness has the same name"));
        }
        let url = url.as_str().trim_end_matches('/').trim_end_matches("/add-checkpoint");
        witnesses.push(WitnessSettings { url: url.into(), key });
    }
    Ok(witnesses)
}
