//! Finds the route that a path leads to, and the path that a request has at its provider.
//!
//! The provider's family plays no part in the former, since many providers serve several families' routes.

use std::borrow::Cow;

use percent_encoding::percent_decode_str;
use talon_domain::call::Method;
use talon_domain::ids::ModelName;
use talon_domain::policy::Provider;
use talon_domain::route::Route;

use super::path::{
    Endpoint, LeadsTo, ModelInPath, ProviderPath, base_names_version, encoded_model,
    is_encoded_model, is_plain_segment,
};
use super::{families, module_of, route_formats, upload_id_in};

/// Where a request leads, and what its path names.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Located<'p> {
    pub route: Route,
    /// The model or deployment as the path spells it. It outranks the one in the body.
    written_model: Option<&'p str>,
    /// The stored object that the request is about.
    pub object: Option<&'p str>,
}

impl<'p> Located<'p> {
    fn at(route: Route) -> Self {
        Self { route, written_model: None, object: None }
    }

    /// The model or deployment that the path names.
    pub fn model(&self) -> Option<Cow<'p, str>> {
        Some(percent_decode_str(self.written_model?).decode_utf8_lossy())
    }

    fn endpoint(self) -> Endpoint<'p> {
        Endpoint { route: self.route, model: self.written_model }
    }
}

/// Where a request leads, or `None` if Talon does not govern that. With a provider, the path begins with
/// its base path.
///
/// The route may have another method than the request, which the decision then denies.
pub fn locate<'p>(
    provider: Option<&Provider>,
    method: Method,
    path: &'p str,
    query: &str,
) -> Option<Located<'p>> {
    let mut below_base = path;
    if let Some(provider) = provider {
        below_base = path.strip_prefix(&*provider.base_path)?;
        if !module_of(provider.family).admits_path(provider, without_version(below_base)) {
            return None;
        }
    }
    let located = find(method, split_path(below_base))?;
    if located.route == Route::StartUpload && upload_id_in(query).is_some() {
        return Some(Located::at(Route::ContinueUpload));
    }
    Some(located)
}

/// Where a POST to a path below a provider's base leads, or `None` if Talon does not govern it.
pub fn endpoint_at(path: &str) -> Option<Endpoint<'_>> {
    locate(None, Method::Post, path, "").map(Located::endpoint)
}

/// Like [`endpoint_at`], for a path that begins with the provider's base path.
pub fn endpoint_of<'p>(provider: &Provider, path: &'p str) -> Option<Endpoint<'p>> {
    locate(Some(provider), Method::Post, path, "").map(Located::endpoint)
}

/// The path with another model in it, or `None` if it is no governed path that names a model.
pub fn path_with_model(path: &str, model: &ModelName) -> Option<String> {
    endpoint_at(path)?.model?;
    let found = model_in(split_path(path))?;
    let head = path.strip_suffix(found.tail)?.strip_suffix(found.model)?;
    Some([head, &encoded_model(model), found.tail].concat())
}

/// The whole path at a provider for one that follows the provider's name on the proxy.
///
/// Clients differ on whether `/v1` is theirs to send, so a base URL with a version takes both kinds.
pub fn path_at(provider: &Provider, callers_path: &str) -> String {
    let base = &provider.base_path;
    if let Some(placed) = module_of(provider.family).placed_path(provider, callers_path) {
        return format!("{base}{placed}");
    }
    let unversioned = callers_path.strip_prefix("/v1").filter(|rest| rest.starts_with('/'));
    let unversioned = unversioned.unwrap_or(callers_path);
    if provider.url.ends_with("/v1") {
        format!("{base}/v1{unversioned}")
    } else if base_names_version(provider) {
        format!("{base}{unversioned}")
    } else {
        format!("{base}{callers_path}")
    }
}

fn find(method: Method, path: ProviderPath<'_>) -> Option<Located<'_>> {
    if let Some(route) = route_at_fixed_path(method, path.unversioned) {
        return Some(Located::at(route));
    }
    if let Some(found) = model_in(path) {
        let route = match found.leads_to {
            LeadsTo::Route(route) => route,
            LeadsTo::RouteAtTail => {
                route_at_fixed_path(method, found.tail).filter(|route| !route.manages_objects())?
            }
        };
        return Some(Located { written_model: Some(found.model), ..Located::at(route) });
    }
    let mut formats = route_formats().filter(|format| format.route.method() == method);
    formats.find_map(|format| {
        format.paths.iter().find_map(|pattern| fit(format.route, pattern, path.unversioned))
    })
}

/// The route with this method at a path without blanks, or else any route at that path.
fn route_at_fixed_path(method: Method, path: &str) -> Option<Route> {
    let at_path = route_formats().filter(|format| format.paths.contains(&path));
    let mut routes = at_path.map(|format| format.route).filter(|_| !path.contains('{'));
    let first = routes.next()?;
    if first.method() == method {
        return Some(first);
    }
    routes.find(|route| route.method() == method).or(Some(first))
}

/// Matches a path against one with blanks in it.
fn fit<'p>(route: Route, pattern: &str, path: &'p str) -> Option<Located<'p>> {
    let mut located = Located::at(route);
    let mut segments = path.split('/');
    for wanted in pattern.split('/') {
        let segment = segments.next()?;
        let fits = if let Some(suffix) = wanted.strip_prefix("{id}") {
            let id = segment.strip_suffix(suffix)?;
            located.object = Some(id);
            // Some gateways' ids are base64 with its padding.
            is_plain_segment(id.trim_end_matches('='))
        } else if wanted == "{model}" {
            located.written_model = Some(segment);
            is_encoded_model(segment)
        } else {
            wanted == segment || (wanted == "{any}" && is_plain_segment(segment))
        };
        if !fits {
            return None;
        }
    }
    segments.next().is_none().then_some(located)
}

fn split_path(path: &str) -> ProviderPath<'_> {
    let unversioned = without_version(path);
    let unscoped = families().find_map(|module| module.without_scope(unversioned));
    ProviderPath { below_root: without_root(path), unversioned: unscoped.unwrap_or(unversioned) }
}

fn without_root(path: &str) -> &str {
    without_prefix(path, families().flat_map(|module| module.path_roots()))
}

/// A path without any family's root and version.
pub(super) fn without_version(path: &str) -> &str {
    without_prefix(without_root(path), families().flat_map(|module| module.path_versions()))
}

/// Takes off the longest prefix that fits, since `/v1` also fits `/v1beta`.
fn without_prefix(path: &str, prefixes: impl Iterator<Item = &'static &'static str>) -> &str {
    let remainders = prefixes.filter_map(|prefix| path.strip_prefix(prefix));
    remainders.min_by_key(|remainder| remainder.len()).unwrap_or(path)
}

fn model_in(path: ProviderPath<'_>) -> Option<ModelInPath<'_>> {
    families().find_map(|module| module.model_in_path(path))
}
