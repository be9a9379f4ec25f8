//! `/v1/config`: whether the policy in force is that of the files.

use axum::Json;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use talon_config::Problem;
use talon_domain::{Digest, Generation, SecretName};
use talon_log::Replication;
use talon_runtime::Asked;
use talon_runtime::{FileStatus, Talon, WebhookStatus};

use super::auth::Admin;
use super::{ApiError, App};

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
    pub(super) fn of(talon: &Talon) -> Self {
        let FileStatus { errors, mut warnings } = talon.file_status();
        warnings.extend(talon.disk_warning());
        Self {
            errors,
            warnings,
            ..Self::without_files(talon.active().ok().as_ref().map(|it| &*it.generation))
        }
    }

    pub fn without_files(generation: Option<&Generation>) -> Self {
        let providers = generation.iter().flat_map(|it| it.policy().providers.values());
        let provider_secret_names = providers.filter_map(|it| it.secret.clone()).collect();
        Self {
            generation: generation.map(Generation::id),
            errors: Vec::new(),
            warnings: Vec::new(),
            provider_secret_names,
        }
    }
}

pub(super) async fn status(_: Admin, app: App) -> Json<ConfigStatus> {
    let mut status = ConfigStatus::of(&app.talon);
    if matches!(app.talon.replication().await, Ok(Some(Replication::Asynchronous))) {
        let message = "the database has a replica and no synchronous_standby_names, so a failover can fork signed history";
        status.warnings.push(Problem::in_file("log.postgres_url".as_ref(), message));
    }
    let lost = app.talon.lost_secrets().await.unwrap_or_default();
    status.warnings.extend(lost.iter().map(|it| {
        Problem::in_file(
            "the vault".as_ref(),
            format!("the value of {it} is gone; run `talon secrets set {it}`"),
        )
    }));
    Json(status)
}

pub(super) async fn reload(_: Admin, app: App) -> Result<Json<ConfigStatus>, ApiError> {
    app.talon.reload(Asked::Yes).await?;
    Ok(Json(ConfigStatus::of(&app.talon)))
}

pub(super) async fn webhooks(_: Admin, app: App) -> Result<Json<Vec<WebhookStatus>>, ApiError> {
    Ok(Json(app.talon.webhook_status().await?))
}
