//! `/v1/external-events`: imports the denials that a sandbox's runtime made by itself.

use axum::Json;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use talon_domain::denial::Attribution;
use talon_domain::ids::{Digest, RuntimeRef};
use talon_runtime::{AdminPermit, Import};

use super::json::JsonBody;
use super::ocsf::{self, LineResult};
use crate::app::App;
use crate::error::ApiError;
use crate::http::permits::Permitted;

const LINES_MAX: usize = 1000;

// Lines of a runtime's own log, to import the denials among them.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ExternalEvents {
    /// `openshell`.
    pub runtime: String,
    pub runtime_id: Option<RuntimeRef>,
    #[serde(default)]
    pub dry_run: bool,
    /// 1,000 at most.
    pub lines: Vec<String>,
}

// What became of one line. The answer has one for each, in the order of the lines.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct LineOutcome {
    pub result: LineResult,
    /// The same for every copy of a denial.
    pub id: Option<Digest>,
}

pub(super) async fn import(
    Permitted(permit): Permitted<AdminPermit>,
    app: App,
    JsonBody(events): JsonBody<ExternalEvents>,
) -> Result<Json<Vec<LineOutcome>>, ApiError> {
    if events.runtime != "openshell" || events.lines.len() > LINES_MAX {
        return Err(ApiError::invalid(
            "runtime is openshell, and a request has at most 1,000 lines",
        ));
    }
    let mut denials = Vec::new();
    // This has an entry for each line, which is `None` if the line is one of the denials.
    let mut reasons_to_skip = Vec::new();
    for line in &events.lines {
        match ocsf::denial_in(line) {
            Ok(denial) => {
                denials.push(denial);
                reasons_to_skip.push(None);
            }
            Err(reason) => reasons_to_skip.push(Some(reason)),
        }
    }

    let import = Import { denials, runtime: events.runtime_id, dry_run: events.dry_run };
    let imported = app.talon.audit().import(&permit, import).await?;
    let mut of_denials = imported
        .into_iter()
        .map(|denial| LineOutcome { result: result_of(&denial.attribution), id: Some(denial.id) });
    let mut outcomes = Vec::new();
    for reason in reasons_to_skip {
        match reason {
            Some(result) => outcomes.push(LineOutcome { result, id: None }),
            None => outcomes.extend(of_denials.next()),
        }
    }
    Ok(Json(outcomes))
}

fn result_of(attribution: &Attribution) -> LineResult {
    match attribution {
        Attribution::To(_) => LineResult::Imported,
        Attribution::ImportedBefore => LineResult::ImportedBefore,
        Attribution::NeverBound => LineResult::UnboundSandbox,
    }
}
