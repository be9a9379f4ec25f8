//! `/v1/webhooks`: how far the webhooks and exporters have got, and the operator's commands on them.

use axum::Json;
use axum::extract::Path;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use talon_domain::ids::{Label, Seq};
use talon_runtime::{AdminPermit, CommandEffect, WebhookStatus};

use super::answers::Changed;
use super::json::JsonBody;
use crate::app::App;
use crate::error::ApiError;
use crate::http::permits::Permitted;

// The records that a webhook is never to be sent.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Skip {
    /// The number of the last of them.
    pub through: Seq,
}

pub(super) async fn list(
    Permitted(permit): Permitted<AdminPermit>,
    app: App,
) -> Result<Json<Vec<WebhookStatus>>, ApiError> {
    Ok(Json(app.talon.webhooks().status(&permit).await?))
}

pub(super) async fn switch<const PAUSED: bool>(
    Permitted(permit): Permitted<AdminPermit>,
    app: App,
    Path(name): Path<Label>,
) -> Result<Json<Changed>, ApiError> {
    let effect = app.talon.webhooks().switch(&permit, name, PAUSED).await?;
    Ok(Changed::answer(effect))
}

pub(super) async fn skip(
    Permitted(permit): Permitted<AdminPermit>,
    app: App,
    Path(name): Path<Label>,
    JsonBody(skip): JsonBody<Skip>,
) -> Result<Json<Changed>, ApiError> {
    app.talon.webhooks().skip(&permit, name, skip.through).await?;
    Ok(Changed::answer(CommandEffect::Recorded))
}
