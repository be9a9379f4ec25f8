//! The parts of a path at a provider.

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
    /// The same without any family's version: `/responses`.
    pub(super) unversioned: &'p str,
}

/// The end of a path, from the model that it names.
pub(super) struct ModelInPath<'p> {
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

/// A provider could read `..`, `%2F` or `\` as a way to another path than the one that was judged.
pub(super) fn is_plain_segment(segment: &str) -> bool {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_-.@".contains(&byte);
    segment.starts_with(|first: char| first.is_ascii_alphanumeric())
        && segment.bytes().all(is_plain)
}
