//! Lets a person with several tenants go from one to another. They see one at a time.

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Redirect, Response};
use maud::{Markup, html};
use serde::Deserialize;
use talon_domain::ids::TenantId;
use talon_runtime::ReadPermit;

use super::cookies::ConsoleCookie;
use super::document::PageResult;
use super::forms::{SubmittedForm, form};
use super::text::list;
use super::viewer::Viewer;
use super::worklist::Worklist;
use crate::error::ApiError;
use crate::queries::operations;

#[derive(Deserialize)]
struct Choice {
    tenant: TenantId,
}

/// The form that changes the tenant. It is empty for someone with nothing to choose.
pub(super) fn chooser(viewer: &Viewer) -> Markup {
    let tenants = viewer.sign_in.caller().tenants_to_choose();
    let current = viewer.permit.scope().tenant.as_ref();
    let fields = html! {
        select name="tenant" aria-label="Tenant" {
            @for tenant in &tenants { option selected[Some(*tenant) == current] { (tenant) } }
        }
        button.plain { "Change tenant" }
    };
    html! { @if tenants.len() > 1 { (form(viewer, "/console/tenant", fields)) } }
}

pub(super) async fn choose(_: Viewer, SubmittedForm(fields): SubmittedForm) -> PageResult {
    let Choice { tenant } = fields.parse()?;
    Ok(go_to(&tenant, "/console"))
}

/// A link to a review must work whichever of their tenants the person last looked at. This leads to the
/// operation if another of those has it.
pub(super) async fn follow_operation(
    viewer: &Viewer,
    id: &str,
) -> Result<Option<Response>, ApiError> {
    for other in in_other_tenants(viewer) {
        let intent = match operations::find(&other.app, &other.permit, id.into()).await {
            Ok(operation) => operation.intent,
            Err(error) if error.status() == StatusCode::NOT_FOUND => continue,
            Err(error) => return Err(error),
        };
        let review = format!("/console/reviews/{}", intent.reference);
        return Ok(Some(go_to(&intent.owner.tenant, &review)));
    }
    Ok(None)
}

/// Says in which of the person's other tenants something waits for them.
pub(super) async fn waiting_elsewhere(viewer: &Viewer) -> Result<Markup, ApiError> {
    let mut tenants = Vec::new();
    for other in in_other_tenants(viewer) {
        if !Worklist::read(&other, &other.permit).await?.is_empty() {
            tenants.extend(other.permit.scope().tenant.clone());
        }
    }
    Ok(html! {
        @if !tenants.is_empty() {
            p.notice.info #elsewhere { "Reviews also wait in " (list(&tenants)) ". Change the tenant in the menu to see them." }
        }
    })
}

fn in_other_tenants(viewer: &Viewer) -> Vec<Viewer> {
    let mut others = Vec::new();
    for tenant in viewer.sign_in.caller().tenants_to_choose() {
        let mut sign_in = viewer.sign_in.clone();
        sign_in.choose_tenant(tenant);
        if let Ok(permit) = sign_in.caller().permit::<ReadPermit>()
            && permit.scope() != viewer.permit.scope()
        {
            others.push(Viewer { app: viewer.app.clone(), permit, sign_in });
        }
    }
    others
}

fn go_to(tenant: &TenantId, page: &str) -> Response {
    let set_cookie = ConsoleCookie::tenant().set(tenant.as_str(), false);
    ([(header::SET_COOKIE, set_cookie)], Redirect::to(page)).into_response()
}
