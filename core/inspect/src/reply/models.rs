//! Takes the models that an agent may not call out of a provider's list of them.

use talon_domain::call::ReplyRules;

use crate::json::{Kind, Value};
use crate::splice::{self, Edit};

/// The edits that leave only the allowed models. An entry that names no valid model goes too.
pub(super) fn filter(reply: Value<'_>, rules: &ReplyRules<'_>) -> Vec<Edit> {
    let is_allowed = |entry: Value<'_>| {
        let name = entry.get("id").or(entry.get("name")).map_or("", Value::text);
        // Google lists a model by its path, and a call names it without that.
        let name = name.strip_prefix("publishers/google/").unwrap_or(name);
        let name = name.strip_prefix("models/").unwrap_or(name);
        name.parse().is_ok_and(|model| rules.allows_model(&model))
    };
    let mut edits = Vec::new();
    // Some providers answer with the bare list, and llama.cpp gives it under both names.
    let named = ["data", "models", "publisherModels"].into_iter().filter_map(|key| reply.get(key));
    for list in named.chain([reply]) {
        if list.kind() == Kind::Array {
            splice::remove_entries(list, |entry| !is_allowed(entry), &mut edits);
        }
    }
    edits
}
