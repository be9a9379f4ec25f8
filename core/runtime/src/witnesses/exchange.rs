//! Asks one witness to cosign one checkpoint, and says what its answer means.

use std::time::Duration;

use reqwest::StatusCode;
use talon_config::WitnessSettings;
use talon_engine::Reader;
use talon_log::{Checkpoint, CosignRequest, Cosignature, Prover};

use crate::support::blocking;
use crate::support::egress::Egress;
use crate::support::http::start_of_body;

const ANSWER_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) enum Answer {
    Cosigned(Cosignature),
    /// The witness has cosigned so many records, and the checkpoint does not continue those.
    Inconsistent {
        witness_size: u64,
    },
    /// The message says what to check.
    Failed(String),
}

pub(super) struct Exchange<'a> {
    pub(super) witness: &'a WitnessSettings,
    pub(super) egress: &'a Egress,
    /// The log as the checkpoint signs it.
    pub(super) reader: &'a Reader,
    pub(super) note: &'a str,
}

impl Exchange<'_> {
    /// `cosigned_size` is what the witness is thought to have. If it has another size, it is asked once more.
    pub(super) async fn run(&self, cosigned_size: u64) -> Answer {
        self.ask(cosigned_size).await.unwrap_or_else(Answer::Failed)
    }

    async fn ask(&self, mut old_size: u64) -> Result<Answer, String> {
        let size = Checkpoint::claimed_size(self.note);
        for _ in 0..2 {
            let (status, body) = self.post(old_size).await?;
            match status {
                StatusCode::OK => return self.cosignature_in(&body).map(Answer::Cosigned),
                StatusCode::UNPROCESSABLE_ENTITY => {
                    return Ok(Answer::Inconsistent { witness_size: old_size });
                }
                StatusCode::CONFLICT => {}
                other => return Err(explain(other)),
            }
            let witness_size = body.trim().parse().map_err(|_| explain(status))?;
            // The protocol's first version answers so to another root at the same size.
            let is_another_root = witness_size == size && old_size == size;
            if witness_size > size || is_another_root {
                return Ok(Answer::Inconsistent { witness_size });
            }
            old_size = witness_size;
        }
        Err("it names another size each time; check whether a second server has a copy of this log"
            .into())
    }

    async fn post(&self, old_size: u64) -> Result<(StatusCode, String), String> {
        let request = self.request(old_size).await?;
        let url = format!("{}/add-checkpoint", self.witness.url);
        let unreachable = |error| format!("it cannot be reached: {error}");
        let client = self.egress.once_only_client(&url).map_err(unreachable)?;
        let sent =
            client.http.post(url).timeout(ANSWER_TIMEOUT).body(request.to_string()).send().await;
        let response = match sent {
            Ok(response) => response,
            Err(error) if error.is_connect() => return Err(unreachable(client.explain(&error))),
            Err(_) => return Err("it did not answer".into()),
        };
        let status = response.status();
        let body = start_of_body(response).await.map_err(|_| "its answer broke off")?;
        Ok((status, String::from_utf8_lossy(&body).into()))
    }

    async fn request(&self, old_size: u64) -> Result<CosignRequest, String> {
        let mut proof = Vec::new();
        if old_size > 0 {
            let reader = self.reader.clone();
            let size = Checkpoint::claimed_size(self.note);
            let proven =
                blocking(move || Prover::new(reader.log()).consistency(old_size, size)).await;
            proof = proven.map_err(|error| format!("no proof can be made for it: {error}"))?;
        }
        Ok(CosignRequest { old_size, proof, note: self.note.into() })
    }

    fn cosignature_in(&self, lines: &str) -> Result<Cosignature, String> {
        let cosignature = Cosignature::in_note(&format!("{}{lines}", self.note), &self.witness.key);
        cosignature
            .ok_or_else(|| "its answer has no cosignature under its key in log.witnesses".into())
    }
}

fn explain(status: StatusCode) -> String {
    let advice = match status {
        StatusCode::NOT_FOUND => {
            "; check its url, and give its operator this log's key from `talon log verifier-key`, which a restore changes"
        }
        StatusCode::FORBIDDEN => {
            "; give its operator the present key from `talon log verifier-key`"
        }
        _ => "",
    };
    format!("it answered {status}{advice}")
}
