//! `/v1/config`: whether the policy in force is that of the files.

use axum::Json;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use talon_config::Problem;
use talon_domain::ids::{Digest, SecretName};
use talon_domain::policy::Generation;
use talon_runtime::{AdminPermit, AuditPermit, FileStatus, Permit, Talon};

use crate::app::App;
use crate::error::ApiError;
use crate::http::permits::Permitted;

// The policy in force on the node that answers, and what is wrong with that node's files.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct ConfigStatus {
    /// The generation in force. `None` if the files have never loaded.
    pub generation: Option<Digest>,
    /// If there are any, the files are broken and the generation is the last good one.
    pub errors: Vec<Problem>,
    pub warnings: Vec<Problem>,
    /// The vault entries that the proxy needs.
    pub provider_secret_names: Vec<SecretName>,
}

impl ConfigStatus {
    pub(super) fn of(talon: &Talon, permit: &AuditPermit) -> Self {
        let FileStatus { errors, warnings } = talon.health().status(permit);
        // There is no policy if the files have never loaded, and the errors then say why.
        let active = talon.policy().active().ok();
        let generation = active.as_ref().map(|active| &*active.generation);
        Self { errors, warnings, ..Self::without_files(generation) }
    }

    /// The status of a generation alone, with no errors or warnings. It serves for a replay, which has a
    /// log and no files.
    pub fn without_files(generation: Option<&Generation>) -> Self {
        let mut provider_secret_names = Vec::new();
        if let Some(generation) = generation {
            let providers = generation.policy().providers.values();
            provider_secret_names.extend(providers.filter_map(|provider| provider.secret.clone()));
        }
        Self {
            generation: generation.map(Generation::id),
            errors: Vec::new(),
            warnings: Vec::new(),
            provider_secret_names,
        }
    }
}

pub(super) async fn status(
    Permitted(permit): Permitted<AdminPermit>,
    app: App,
) -> Result<Json<ConfigStatus>, ApiError> {
    let mut status = ConfigStatus::of(&app.talon, &permit.read().caller().permit()?);
    status.warnings.extend(app.talon.health().storage_warnings(&permit).await);
    Ok(Json(status))
}

pub(super) async fn reload(
    Permitted(permit): Permitted<AdminPermit>,
    app: App,
) -> Result<Json<ConfigStatus>, ApiError> {
    app.talon.policy().reload(&permit).await?;
    Ok(Json(ConfigStatus::of(&app.talon, &permit.read().caller().permit()?)))
}
