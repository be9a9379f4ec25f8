//! The parts of a path at a provider.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use talon_domain::family::Family;
use talon_domain::ids::ModelName;
use talon_domain::policy::Provider;
use talon_domain::route::Route;

/// Where a path leads.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Endpoint<'p> {
    pub route: Route,
    /// The model or deployment, if the path names one. It outranks the one in the body.
    pub model: Option<&'p str>,
}

/// Two endings of a path below a provider's base, such as `/openai/v1/responses`.
#[derive(Clone, Copy)]
pub(super) struct ProviderPath<'p> {
    /// The path without any family's root: `/v1/responses`.
    pub(super) below_root: &'p str,
    /// The same without any family's version or scope: `/responses`.
    pub(super) unversioned: &'p str,
}

/// The end of a path, from the model that it names.
pub(super) struct ModelInPath<'p> {
    /// The model as the path spells it, perhaps with percent signs.
    pub(super) model: &'p str,
    /// All that follows the model.
    pub(super) tail: &'p str,
    pub(super) leads_to: LeadsTo,
}

pub(super) enum LeadsTo {
    Route(Route),
    /// The route, of whichever family, whose fixed path is the tail.
    RouteAtTail,
}

/// Whether the provider's `base_path` ends in an API version, alone or followed by `/openai`. That
/// version takes the place of the `/v1` that OpenAI's clients send.
pub fn base_names_version(provider: &Provider) -> bool {
    // A final `/v1` is no part of `base_path`. It stays in the request's path instead.
    if provider.family != Family::OpenAi || !provider.url.ends_with(&*provider.base_path) {
        return false;
    }
    let base = provider.base_path.strip_suffix("/openai").unwrap_or(&provider.base_path);
    base.rsplit('/').next().is_some_and(is_version)
}

/// Matches `v4`, `v1.5`, `v1beta`, `v1beta1` and `v2-preview`, but not `vllm` or `v100-pool`.
fn is_version(segment: &str) -> bool {
    let Some(version) = segment.strip_prefix('v') else { return false };
    let stage = version.trim_matches(|sign: char| sign.is_ascii_digit() || ".-".contains(sign));
    version.starts_with(|first: char| first.is_ascii_digit())
        && matches!(stage, "" | "alpha" | "beta" | "preview")
}

/// A provider could read `..`, `%2F` or `\` as a way to another path than the one that was judged.
pub(super) fn is_plain_segment(segment: &str) -> bool {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_-.@".contains(&byte);
    segment.starts_with(|first: char| first.is_ascii_alphanumeric())
        && segment.bytes().all(is_plain)
}

/// Whether a segment spells a model's name, in which slashes and colons may be percent-encoded.
pub(super) fn is_encoded_model(segment: &str) -> bool {
    let decoded = percent_decode_str(segment).decode_utf8_lossy();
    let climbs = decoded.split('/').any(|part| matches!(part, "" | "." | ".."));
    !segment.contains('/') && !climbs && decoded.parse::<ModelName>().is_ok()
}

/// A model's name as one segment of a path.
pub(super) fn encoded_model(model: &ModelName) -> String {
    const KEPT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'_').remove(b'-').remove(b'.').remove(b'@');
    utf8_percent_encode(model.as_str(), KEPT).collect()
}
