//! Shows the values that an approver reviews, exactly as they will be sent.

use std::collections::BTreeMap;

use maud::{Markup, html};
use talon_projections::operation::Exact;

use super::markup::exact;

/// The values under review, which are always an object.
pub(super) fn exact_values(object: &Exact) -> Markup {
    html! {
        @if object.0.get() == "{}" {
            p.quiet { "It has no values." }
        } @else {
            .values { (value(object)) }
        }
    }
}

/// A string stands in quotes, so that `"40"` and `40` differ. The parts of an object or an array are
/// indented under it. Anything else is JSON as it was written. Arguments nest at most 32 deep.
fn value(json: &Exact) -> Markup {
    let text = json.0.get();
    if let Ok(string) = serde_json::from_str::<String>(text) {
        return html! { q { (exact(&string)) } };
    }
    if let Ok(members) = serde_json::from_str::<BTreeMap<String, Exact>>(text)
        && !members.is_empty()
    {
        return html! {
            dl { @for (name, member) in &members { div { dt { (exact(name)) } dd { (value(member)) } } } }
        };
    }
    if let Ok(items) = serde_json::from_str::<Vec<Exact>>(text)
        && !items.is_empty()
    {
        return html! { ol { @for item in &items { li { (value(item)) } } } };
    }
    exact(text)
}
