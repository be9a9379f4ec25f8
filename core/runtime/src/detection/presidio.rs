//! Asks an external scanner that speaks the API of Presidio's analyzer.
//!
//! Its answer is checked before it is used. An error never quotes it, since it could repeat the text.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use bytes::Bytes;
use http_body_util::{BodyExt, Limited};
use reqwest::{Client, Response, StatusCode};
use serde::{Deserialize, Serialize};
use talon_domain::content::Tier;
use talon_domain::detection::{DetectorFault, ExtraDetector};
use talon_domain::ids::Label;
use talon_inspect::entity_of_reported_type;
use tokio::sync::OnceCell;

use super::detector::PieceMatch;
use crate::support::egress::Egress;
use crate::support::{blocking, locked};

/// A piece of text has about 2 KB, and each of its matches takes a few hundred bytes.
const ANSWER_BYTES_MAX: usize = 1 << 20;
/// A scanner that keeps failing is reported this often.
const REPORT_EVERY: Duration = Duration::from_secs(60);
/// gunicorn, which serves the analyzer's own image, closes an idle connection after two seconds.
const IDLE_TIME_MAX: Duration = Duration::from_secs(1);

#[derive(Debug, thiserror::Error)]
pub(super) enum ScannerError {
    #[error("it cannot be reached: {0}")]
    Unreachable(String),
    #[error("it answers {0}; check scanner.endpoint, scanner.language and scanner.entities")]
    Status(StatusCode),
    #[error("its answer is not a list of matches in the text, as Presidio's analyzer gives")]
    InvalidAnswer,
}

#[derive(Serialize)]
struct AnalyzeRequest<'a> {
    text: &'a str,
    language: &'a str,
    score_threshold: f64,
    #[serde(skip_serializing_if = "<[Label]>::is_empty")]
    entities: &'a [Label],
}

/// `start` and `end` count characters, as Python does.
#[derive(Deserialize)]
struct AnalyzerResult {
    entity_type: Label,
    start: usize,
    end: usize,
    score: f64,
    /// Scanners that were written for the Go Talon can state this, from 1 to 3.
    expected_sensitivity: Option<u8>,
}

pub(super) struct Presidio {
    endpoint: String,
    egress: Arc<Egress>,
    client: OnceCell<Client>,
    reported_at: Mutex<Option<Instant>>,
}

impl Presidio {
    pub(super) fn new(endpoint: String, egress: Arc<Egress>) -> Self {
        Self { endpoint, egress, client: OnceCell::new(), reported_at: Mutex::default() }
    }

    pub(super) fn is_at(&self, endpoint: &str, egress: &Arc<Egress>) -> bool {
        self.endpoint == endpoint && Arc::ptr_eq(&self.egress, egress)
    }

    pub(super) async fn analyze(
        &self,
        text: &str,
        policy: &ExtraDetector,
    ) -> Result<Vec<PieceMatch>, ScannerError> {
        let min_score = policy.min_score();
        let body = AnalyzeRequest {
            text,
            language: &policy.language,
            score_threshold: min_score,
            entities: &policy.entity_types,
        };
        let client = self.client.get_or_try_init(|| self.new_client()).await?;
        let sent = client.post(format!("{}/analyze", self.endpoint)).json(&body).send().await;
        let response = sent.map_err(|error| {
            ScannerError::Unreachable(self.egress.explain(&self.endpoint, &error).to_string())
        })?;
        if response.status() != StatusCode::OK {
            return Err(ScannerError::Status(response.status()));
        }
        let body = body_of(response).await.ok_or(ScannerError::InvalidAnswer)?;
        matches_from(&body, text, min_score).ok_or(ScannerError::InvalidAnswer)
    }

    /// The types that policy asks for and that the scanner says it lacks, since it passes over those without
    /// a word. A scanner that does not list its types is taken to have them all.
    pub(super) async fn unknown_types(&self, policy: &ExtraDetector) -> Vec<Label> {
        let Some(supported) = self.supported_types(&policy.language).await else {
            return Vec::new();
        };
        policy.entity_types.iter().filter(|asked| !supported.contains(asked)).cloned().collect()
    }

    async fn supported_types(&self, language: &str) -> Option<Vec<Label>> {
        let request = self.client.get()?.get(format!("{}/supportedentities", self.endpoint));
        let response = request.query(&[("language", language)]).send().await.ok()?;
        serde_json::from_slice(&body_of(response).await?).ok()
    }

    async fn new_client(&self) -> Result<Client, ScannerError> {
        let endpoint = self.endpoint.clone();
        let egress = self.egress.clone();
        // Reading the system's roots takes a while.
        let built = blocking(move || {
            let builder = egress.http_client(&endpoint, None).map_err(|fault| fault.to_string())?;
            builder.pool_idle_timeout(IDLE_TIME_MAX).build().map_err(|error| error.to_string())
        });
        built.await.map_err(ScannerError::Unreachable)
    }

    /// Tells the operator what went wrong, and gives what the record says about it.
    pub(super) fn report(&self, error: &ScannerError) -> DetectorFault {
        let mut reported_at = locked(&self.reported_at);
        if reported_at.is_none_or(|at| at.elapsed() >= REPORT_EVERY) {
            *reported_at = Some(Instant::now());
            tracing::error!("the scanner at {} does not work: {error}", self.endpoint);
        }
        match error {
            ScannerError::Unreachable(_) => DetectorFault::Unavailable,
            ScannerError::Status(_) | ScannerError::InvalidAnswer => DetectorFault::Failed,
        }
    }
}

/// Gives `None` if the body is too long or is cut off.
async fn body_of(response: Response) -> Option<Bytes> {
    let body = Limited::new(reqwest::Body::from(response), ANSWER_BYTES_MAX).collect().await;
    Some(body.ok()?.to_bytes())
}

/// Gives `None` if any result does not fit the text, since the others could then be wrong as well.
fn matches_from(answer: &[u8], text: &str, min_score: f64) -> Option<Vec<PieceMatch>> {
    let results: Vec<AnalyzerResult> = serde_json::from_slice(answer).ok()?;
    let offsets: Vec<usize> = text.char_indices().map(|(at, _)| at).chain([text.len()]).collect();
    let mut matches = Vec::new();
    for result in results {
        let span = *offsets.get(result.start)?..*offsets.get(result.end)?;
        if span.is_empty() || !(0.0..=1.0).contains(&result.score) {
            return None;
        }
        let (entity, usual_tier) = entity_of_reported_type(&result.entity_type);
        let tier = match result.expected_sensitivity {
            Some(1) => Tier::Internal,
            Some(2..) => Tier::Confidential,
            Some(0) | None => usual_tier,
        };
        if result.score >= min_score {
            matches.push(PieceMatch { span, rule: result.entity_type, entity, tier });
        }
    }
    // The analyzer's order can differ between two calls, and the first of two matches names both.
    matches.sort_by_key(|found| {
        (found.span.start, std::cmp::Reverse(found.span.end), found.rule.clone())
    });
    Some(matches)
}
