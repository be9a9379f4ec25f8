//! Google's Vertex AI: Gemini's and Anthropic's formats, below a project and a location.

use talon_domain::cloud_names::{may_be_claude, names_its_publisher};
use talon_domain::family::Family;
use talon_domain::policy::{Provider, VertexPlace};
use talon_domain::route::Route;

use super::at_root::{Envelope, Forwarding, RootCall};
use super::endpoints::without_version;
use super::family::{ProviderFamily, UnusableKey, UpstreamRequest};
use super::format::RouteFormat;
use super::gemini::Gemini;
use super::path::{LeadsTo, ModelInPath, ProviderPath, encoded_model, is_plain_segment};

const CLAUDE_MODELS: &str = "/publishers/anthropic/models/";
const GOOGLE: &str = "/publishers/google";
/// OpenAI's Chat Completions are below this.
const COMPATIBLE: &str = "/endpoints/openapi";

pub(super) struct Vertex;

/// A path that begins with `/projects/{project}/locations/{location}`.
struct PlacedPath<'p> {
    project: &'p str,
    location: &'p str,
    rest: &'p str,
}

impl<'p> PlacedPath<'p> {
    fn read(unversioned: &'p str) -> Option<Self> {
        let (project, rest) = unversioned.strip_prefix("/projects/")?.split_once("/locations/")?;
        let (location, rest) = rest.split_at(rest.find('/')?);
        // A project in a company's own domain is written `example.com:name`.
        let is_plain = project.split(':').chain([location]).all(is_plain_segment);
        is_plain.then_some(Self { project, location, rest })
    }
}

/// Google's catalog of models belongs to no project.
fn is_in_the_catalog(unversioned: &str) -> bool {
    unversioned.starts_with(GOOGLE) && !unversioned.contains(':')
}

impl ProviderFamily for Vertex {
    fn family(&self) -> Family {
        Family::Vertex
    }

    fn routes(&self) -> &'static [&'static [RouteFormat]] {
        &[]
    }

    fn path_versions(&self) -> &'static [&'static str] {
        &["/v1", "/v1beta1"]
    }

    fn without_scope<'p>(&self, unversioned: &'p str) -> Option<&'p str> {
        let placed = PlacedPath::read(unversioned).map(|path| path.rest);
        let rest = placed.unwrap_or(unversioned);
        rest.strip_prefix(GOOGLE).or(rest.strip_prefix(COMPATIBLE)).or(placed)
    }

    /// The caller would otherwise choose who pays, and where its data goes. Anthropic's client leaves
    /// the version to its base URL.
    fn placed_path(&self, provider: &Provider, path: &str) -> Option<String> {
        let unversioned = without_version(path);
        let version = path.strip_suffix(unversioned).filter(|version| !version.is_empty());
        let version = version.unwrap_or("/v1");
        let Some(VertexPlace { project, location }) = &provider.vertex_place else {
            return Some([version, unversioned].concat());
        };
        let rest = PlacedPath::read(unversioned).map_or(unversioned, |path| path.rest);
        if is_in_the_catalog(rest) {
            return Some([version, rest].concat());
        }
        Some(format!("{version}/projects/{project}/locations/{location}{rest}"))
    }

    /// A sandbox's path cannot be changed, so one for another place is refused.
    fn admits_path(&self, provider: &Provider, unversioned: &str) -> bool {
        let Some(place) = &provider.vertex_place else { return true };
        match PlacedPath::read(unversioned) {
            Some(path) => path.project == place.project && path.location == place.location,
            None => is_in_the_catalog(unversioned),
        }
    }

    fn forwarding(&self, _provider: &Provider, call: &RootCall<'_>) -> Option<Forwarding> {
        let model = encoded_model(call.model);
        let (method, said_by_path): (_, &[_]) = match call.route {
            Route::ChatCompletions if names_its_publisher(call.model.as_str()) => {
                return Some(Forwarding::Below("/v1/endpoints/openapi"));
            }
            _ if !may_be_claude(Family::Vertex, call.model.as_str()) => return None,
            Route::Messages if call.is_streamed => {
                (format!("{model}:streamRawPredict"), &["model"])
            }
            Route::Messages => (format!("{model}:rawPredict"), &["model"]),
            Route::CountTokens => ("count-tokens:rawPredict".into(), &[]),
            _ => return None,
        };
        Some(Forwarding::InEnvelope(Envelope {
            path: format!("/v1{CLAUDE_MODELS}{method}"),
            version: "vertex-2023-10-16",
            said_by_path,
            has_betas_in_body: false,
        }))
    }

    /// Reads the paths of Claude, and of the endpoints that serve a tuned Gemini.
    fn model_in_path<'p>(&self, path: ProviderPath<'p>) -> Option<ModelInPath<'p>> {
        let of_claude = path.unversioned.strip_prefix(CLAUDE_MODELS);
        let rest = of_claude.or(path.unversioned.strip_prefix("/endpoints/"))?;
        let (model, tail) = rest.split_at(rest.find(':')?);
        let route = match (of_claude, tail) {
            (Some(_), ":rawPredict" | ":streamRawPredict") => Route::Messages,
            (None, ":generateContent") => Route::GenerateContent,
            (None, ":streamGenerateContent") => Route::StreamGenerateContent,
            (None, ":countTokens") => Route::CountContentTokens,
            _ => return None,
        };
        let found = ModelInPath { model, tail, leads_to: LeadsTo::Route(route) };
        is_plain_segment(model).then_some(found)
    }

    fn key_parameter(&self) -> Option<&'static str> {
        Gemini.key_parameter()
    }

    /// The caller must not choose the project whose quota Talon's credentials use.
    fn withheld_headers(&self) -> &'static [&'static str] {
        &["x-goog-user-project"]
    }

    fn present_key(&self, request: &mut UpstreamRequest<'_>, key: &str) -> Result<(), UnusableKey> {
        request.set_secret_header("x-goog-api-key", key)
    }

    fn error_body(&self, status: u16, code: &str, message: &str) -> serde_json::Value {
        Gemini.error_body(status, code, message)
    }

    fn price_list(&self) -> &'static str {
        "vertex"
    }
}
