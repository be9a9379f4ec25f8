//! The controls of a list's filter, and what is said when a value in one cannot be used.

use std::collections::BTreeSet;

use axum::http::StatusCode;
use maud::{Markup, Render, html};

use super::fields::Fields;
use super::markup::exact;
use super::text::capitalized;
use super::viewer::Viewer;
use crate::error::ApiError;

/// A control offers at most this many values, and takes any other that is typed.
const SUGGESTIONS_MAX: usize = 500;

/// What is wrong with a page's filter. The page shows it beside the filter, so that nothing typed is lost.
#[derive(Default)]
pub(super) struct Slips(Vec<String>);

impl Slips {
    pub(super) fn add(&mut self, message: String) {
        self.0.push(message);
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Gives a query's result. A refusal of its filter becomes a slip, and any other error is passed on.
    pub(super) fn take<T>(&mut self, result: Result<T, ApiError>) -> Result<Option<T>, ApiError> {
        let of_a_filter = [StatusCode::BAD_REQUEST, StatusCode::NOT_FOUND, StatusCode::CONFLICT];
        match result {
            Ok(found) => Ok(Some(found)),
            Err(refusal) if of_a_filter.contains(&refusal.status()) => {
                self.add(refusal.message().into());
                Ok(None)
            }
            Err(fault) => Err(fault),
        }
    }
}

impl Render for Slips {
    fn render(&self) -> Markup {
        html! {
            @if !self.is_empty() {
                .notice.bad #slips role="alert" {
                    @for message in &self.0 { p { (exact(&capitalized(message))) "." } }
                }
            }
        }
    }
}

/// The tenants and agents of the policy that a viewer may choose among.
pub(super) struct OwnerChoices {
    tenants: BTreeSet<String>,
    agents: Vec<String>,
}

impl OwnerChoices {
    pub(super) fn of(viewer: &Viewer) -> Result<Self, ApiError> {
        let mut choices = Self { tenants: BTreeSet::new(), agents: Vec::new() };
        for (name, agent) in &viewer.app.talon.policy().active()?.generation.policy().agents {
            if viewer.permit.scope().holds(&agent.tenant, name) {
                choices.tenants.insert(agent.tenant.to_string());
                choices.agents.push(name.to_string());
            }
        }
        Ok(choices)
    }
}

/// Writes controls that show the values of a page's query.
pub(super) struct Controls<'a>(pub(super) &'a Fields);

impl Controls<'_> {
    pub(super) fn text(&self, label: &str, name: &str) -> Markup {
        html! { label { (label) input name=(name) value=(self.0.get(name)) autocapitalize="off"; } }
    }

    /// A text with values to choose from.
    pub(super) fn suggesting<'a>(
        &self,
        label: &str,
        name: &str,
        values: impl IntoIterator<Item = &'a String>,
    ) -> Markup {
        let list_id = format!("values-of-{name}");
        html! {
            label {
                (label)
                input name=(name) value=(self.0.get(name)) list=(list_id) autocapitalize="off";
            }
            datalist id=(list_id) { @for value in values.into_iter().take(SUGGESTIONS_MAX) { option value=(value) {} } }
        }
    }

    /// It is left out if there is nothing to choose.
    pub(super) fn tenant(&self, choices: &OwnerChoices) -> Markup {
        let mut tenants = vec![("", "All")];
        tenants.extend(choices.tenants.iter().map(|tenant| (&**tenant, &**tenant)));
        let is_needed = choices.tenants.len() > 1 || !self.0.get("tenant_id").is_empty();
        html! { @if is_needed { (self.select("Tenant", "tenant_id", &tenants)) } }
    }

    pub(super) fn agent(&self, choices: &OwnerChoices) -> Markup {
        self.suggesting("Agent", "agent_id", &choices.agents)
    }

    pub(super) fn search(&self, label: &str, hint: &str) -> Markup {
        html! {
            label.wide { (label) input type="search" name="q" value=(self.0.get("q")) placeholder=(hint); }
        }
    }

    /// `choices` has each value with its label. A value in the query that is none of them is offered too,
    /// so that the control never hides a filter that is in force.
    pub(super) fn select(&self, label: &str, name: &str, choices: &[(&str, &str)]) -> Markup {
        let chosen = self.0.get(name);
        let is_offered = choices.iter().any(|(value, _)| *value == chosen);
        html! {
            label {
                (label)
                select name=(name) {
                    @for (value, label) in choices {
                        option value=(value) selected[*value == chosen] { (label) }
                    }
                    @if !is_offered { option selected { (chosen) } }
                }
            }
        }
    }

    /// A browser's own control would hide a day that is spelled in any other way.
    pub(super) fn day(&self, label: &str, name: &str) -> Markup {
        let value = self.0.get(name);
        let is_usual = value.parse::<jiff::civil::Date>().is_ok_and(|day| day.to_string() == value);
        let kind = if value.is_empty() || is_usual { "date" } else { "text" };
        html! { label.day { (label) input type=(kind) name=(name) value=(value); } }
    }

    pub(super) fn checkbox(&self, label: &str, name: &str) -> Markup {
        html! {
            label.check {
                input type="checkbox" name=(name) value="true" checked[self.0.get(name) == "true"];
                (label)
            }
        }
    }

    /// A text that is shown only if a link has set it.
    pub(super) fn text_if_set(&self, label: &str, name: &str) -> Markup {
        html! { @if !self.0.get(name).is_empty() { (self.text(label, name)) } }
    }

    /// Carries a value that has a control outside the form.
    pub(super) fn hidden(&self, name: &str) -> Markup {
        let value = self.0.get(name);
        html! { @if !value.is_empty() { input type="hidden" name=(name) value=(value); } }
    }
}
