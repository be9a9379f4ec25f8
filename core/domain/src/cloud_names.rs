//! The several names under which Bedrock and Google sell one model.

use crate::family::Family;
use crate::snapshot::undated;

/// The prefixes of Bedrock's inference profiles, which spread a model's calls over some regions.
const GEOGRAPHIES: [&str; 9] = ["global", "us", "us-gov", "eu", "apac", "au", "ca", "jp", "in"];

/// The entries whose price a model takes if it has none of its own, in the order in which they count.
///
/// Bedrock's profiles for one geography mostly cost what the one for the US does, and its global
/// ones what the model itself does.
pub fn priced_names(family: Family, name: &str) -> Vec<String> {
    match family {
        Family::Bedrock => {
            let id = last_segment(name);
            let (geography, model) = split_geography(id);
            let is_regional = geography.is_some_and(|geography| geography != "global");
            let in_the_us = is_regional.then(|| format!("us.{model}"));
            [id.to_owned()].into_iter().chain(in_the_us).chain([model.to_owned()]).collect()
        }
        Family::Vertex => vec![last_segment(name).into(), vertex_model(name).into()],
        _ => Vec::new(),
    }
}

/// The shorter names of a cloud's model, down to the one that its maker uses. A block list covers them
/// all, so that `claude-opus-*` also stops `eu.anthropic.claude-opus-4-5-20251101-v1:0`.
pub(crate) fn shorter_names(family: Family, name: &str) -> Vec<&str> {
    match family {
        Family::Bedrock => {
            let id = last_segment(name);
            let (_, model) = split_geography(id);
            let without_maker = model.split_once('.').map_or(model, |(_, rest)| rest);
            let without_revision = without_maker.split(':').next().unwrap_or(without_maker);
            let snapshot = undated(without_revision);
            vec![id, model, without_maker, snapshot, undated(snapshot)]
        }
        Family::Vertex => vec![last_segment(name), vertex_model(name)],
        Family::Gemini => vec![last_segment(name)],
        _ => Vec::new(),
    }
}

/// Whether Bedrock or Vertex may serve the model of this name in Anthropic's format.
pub fn may_be_claude(family: Family, name: &str) -> bool {
    match family {
        // The ARN of an application's profile names no maker, so its model may be anyone's.
        Family::Bedrock => name.contains("claude") || !last_segment(name).contains('.'),
        Family::Vertex => name.starts_with("claude") && !names_its_publisher(name),
        _ => false,
    }
}

/// Whether a name is spelled as Vertex's Chat Completions need it, like `google/gemini-2.5-flash`.
pub fn names_its_publisher(name: &str) -> bool {
    name.contains('/')
}

/// An ARN ends in the model's id, and so does a name with its publisher.
fn last_segment(name: &str) -> &str {
    name.rsplit('/').next().unwrap_or(name)
}

fn split_geography(id: &str) -> (Option<&str>, &str) {
    match id.split_once('.') {
        Some((geography, model)) if GEOGRAPHIES.contains(&geography) => (Some(geography), model),
        _ => (None, id),
    }
}

/// Takes off a version such as `@20250929` or `@default`.
fn vertex_model(name: &str) -> &str {
    let id = last_segment(name);
    id.split('@').next().unwrap_or(id)
}
