//! What a family's module must say about its providers.

use http::{HeaderMap, HeaderValue};
use talon_domain::call::Method;
use talon_domain::family::Family;
use talon_domain::policy::Provider;
use talon_domain::route::Route;

use super::at_root::{Forwarding, RootCall};
use super::conversation::Conversation;
use super::format::{DependentFields, RouteFormat};
use super::path::{ModelInPath, ProviderPath};
use crate::json::Value;

/// One kind of provider API. A method with a default describes something that a family may lack.
pub(super) trait ProviderFamily: Sync {
    /// The family's name in the configuration and in the log.
    fn family(&self) -> Family;

    /// The tables of the routes whose formats this module defines. Each route is in exactly one module,
    /// or in `stored` if families share its path.
    fn routes(&self) -> &'static [&'static [RouteFormat]];

    /// The routes of other modules that this family's clients also call.
    fn borrowed_routes(&self) -> &'static [Route] {
        &[]
    }

    /// Segments that may come first in a path, and say nothing about its route.
    fn path_roots(&self) -> &'static [&'static str] {
        &[]
    }

    /// The API versions that may come next, such as `/v1`.
    fn path_versions(&self) -> &'static [&'static str] {
        &[]
    }

    /// Takes off what follows the version and says nothing about the route, such as a project.
    fn without_scope<'p>(&self, _unversioned: &'p str) -> Option<&'p str> {
        None
    }

    /// The path at the provider for one that a caller sent, if the provider's configuration changes it.
    fn placed_path(&self, _provider: &Provider, _path: &str) -> Option<String> {
        None
    }

    /// Whether the provider's configuration allows this path.
    fn admits_path(&self, _provider: &Provider, _unversioned: &str) -> bool {
        true
    }

    /// How a request to the proxy's root address gets to a provider of this family, if it can.
    fn forwarding(&self, provider: &Provider, call: &RootCall<'_>) -> Option<Forwarding>;

    /// Reads a path that names a model. It must refuse a name that could lead to another path.
    fn model_in_path<'p>(&self, _path: ProviderPath<'p>) -> Option<ModelInPath<'p>> {
        None
    }

    /// The header, in lower case, in which clients put a key that is not a bearer token.
    fn key_header(&self) -> Option<&'static str> {
        None
    }

    /// The query parameter in which clients may put their key.
    fn key_parameter(&self) -> Option<&'static str> {
        None
    }

    /// The headers of the family's clients that Talon does not pass on, in lower case.
    fn withheld_headers(&self) -> &'static [&'static str] {
        &[]
    }

    /// Adds the headers that the provider requires, unless the caller has sent them.
    fn add_required_headers(&self, _headers: &mut HeaderMap) {}

    /// Proves to the provider that the request comes from the holder of `key`.
    fn present_key(&self, request: &mut UpstreamRequest<'_>, key: &str) -> Result<(), UnusableKey>;

    /// Whether the family's clients read this header of a reply. The name is in lower case.
    fn relays_header(&self, _name: &str) -> bool {
        false
    }

    /// One of Talon's refusals, in the shape for which the family's clients raise an error.
    fn error_body(&self, status: u16, code: &str, message: &str) -> serde_json::Value;

    /// The header that must go with such a refusal, and its value.
    fn error_header(&self, _status: u16) -> Option<(&'static str, &'static str)> {
        None
    }

    /// The places in a request, each as a list of keys, that name the format of the answer.
    fn answer_format_fields(&self) -> &'static [&'static [&'static str]] {
        &[]
    }

    /// Whether the request makes the model call one of its tools, without saying which.
    fn requires_tool_call(&self, _request: Value<'_>) -> bool {
        false
    }

    /// The fields that the provider refuses in a request that declares no tool.
    fn fields_that_need_tools(&self) -> &'static [DependentFields] {
        &[]
    }

    /// The providers of this family that need no `base_url` in the configuration.
    fn well_known(&self) -> &'static [WellKnownProvider] {
        &[]
    }

    /// The provider in the price tables whose prices apply to one that has none of its own.
    fn price_list(&self) -> &'static str;

    /// How a native run talks to this family, if it can.
    fn conversation(&self) -> Option<&'static dyn Conversation> {
        None
    }
}

/// The defaults that a provider gets from its name in the configuration.
#[derive(Debug)]
pub struct WellKnownProvider {
    /// The key under `gateway.providers`, in lower case.
    pub name: &'static str,
    /// The default for `base_url`.
    pub base_url: &'static str,
    /// The default for `region`, in upper case.
    pub region: &'static str,
    /// Its calls cost nothing, unless the operator's price file lists it.
    pub is_free: bool,
}

/// A request on its way to a provider, complete but for its authentication.
pub struct UpstreamRequest<'a> {
    pub method: Method,
    /// The whole URL, with its query.
    pub url: &'a str,
    /// The URL's path alone.
    pub path: &'a str,
    pub body: &'a [u8],
    /// The headers as the caller sent them, its own key included. They must never choose where the
    /// provider's key goes.
    pub caller_headers: &'a [(String, String)],
    /// The headers that the provider will get.
    pub headers: &'a mut HeaderMap,
}

impl UpstreamRequest<'_> {
    /// Sets a header whose value is kept out of debug output and out of HTTP/2's header tables.
    pub(super) fn set_secret_header(
        &mut self,
        name: &'static str,
        value: &str,
    ) -> Result<(), UnusableKey> {
        let mut value = HeaderValue::from_str(value).or(Err(UnusableKey))?;
        value.set_sensitive(true);
        self.headers.insert(name, value);
        Ok(())
    }
}

/// The provider's key cannot be presented, for instance because it holds a line break.
#[derive(Debug, thiserror::Error)]
#[error("the provider's key cannot be written in a request")]
pub struct UnusableKey;
