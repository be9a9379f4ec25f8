//! Lets a person with several tenants go from one to another. They see one at a time.

use axum::http::header;
use axum::response::{IntoResponse, Redirect, Response};
use maud::{Markup, html};
use serde::Deserialize;
use talon_domain::ids::TenantId;
use talon_runtime::ReadPermit;

use super::cookies::ConsoleCookie;
use super::document::PageResult;
use super::forms::{SubmittedForm, form};
use super::viewer::Viewer;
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
pub(super) async fn follow_operation(viewer: &Viewer, id: &str) -> Option<Response> {
    let caller = viewer.sign_in.caller();
    for tenant in caller.tenants_to_choose() {
        let permit: ReadPermit = caller.in_tenant(tenant)?.permit().ok()?;
        if permit.scope() != viewer.permit.scope()
            && let Ok(operation) = operations::find(&viewer.app, &permit, id.into()).await
        {
            return Some(go_to(
                tenant,
                &format!("/console/reviews/{}", operation.intent.reference),
            ));
        }
    }
    None
}

fn go_to(tenant: &TenantId, page: &str) -> Response {
    let set_cookie = ConsoleCookie::tenant().set(tenant.as_str(), false);
    ([(header::SET_COOKIE, set_cookie)], Redirect::to(page)).into_response()
}
