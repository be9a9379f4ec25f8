//! Everything that differs between providers, with one module for each family.
//!
//! A family is a kind of API, such as OpenAI's, which many providers may speak. Its module
//! implements `ProviderFamily` and has a line in `FAMILIES`. The functions here look things up in
//! that table, so that no other code needs to know one family from another.

mod anthropic;
mod at_root;
mod azure;
mod bedrock;
mod conversation;
mod conversation_history;
mod conversation_turns;
mod endpoints;
mod family;
mod format;
mod gemini;
mod openai;
mod path;
mod stored;
#[cfg(test)]
mod tests;
mod vertex;

use percent_encoding::percent_decode_str;
use talon_domain::content::Content;
use talon_domain::family::Family;
use talon_domain::ids::Host;
use talon_domain::policy::Provider;
use talon_domain::route::Route;

pub use self::anthropic::refuse_thread;
pub use self::at_root::{RequestForTarget, RootRequest, as_anthropics_error, stored_response_path};
pub use self::conversation::{RunPrompt, RunReply, RunTool, StopReason, TurnRequest};
pub use self::conversation_turns::RunModel;
pub(crate) use self::conversation_turns::read_reply;
pub use self::endpoints::{Located, endpoint_at, endpoint_of, locate, path_at, path_with_model};
use self::family::ProviderFamily;
pub use self::family::{UnusableKey, UpstreamRequest, WellKnownProvider};
pub(crate) use self::format::{BodyFormat, DependentFields, ReplyFormat, RouteFormat};
pub(crate) use self::gemini::UPLOAD_ID;
pub(crate) use self::gemini::uploaded_batch_line;
pub use self::gemini::{UPLOAD_URL_HEADER, upload_id_in};
pub(crate) use self::openai::{BATCH_LINE, expect_images};
pub use self::path::{Endpoint, base_names_version};
pub use self::stored::with_relative_results_urls;
pub(crate) use self::stored::{BatchResult, LISTS, batch_result};
#[allow(deprecated)]
pub use crate::compat::{RunRequest, run_reply, run_request};
use crate::json::Value;
use crate::setting::Setting;

/// Every family. The keys in a caller's headers are tried in this order.
static FAMILIES: &[&dyn ProviderFamily] = &[
    &openai::OpenAi,
    &anthropic::Anthropic,
    &azure::Azure,
    &gemini::Gemini,
    &bedrock::Bedrock,
    &vertex::Vertex,
];

/// The route as which a reply is read when its request is not known.
pub const ASSUMED_ROUTE: Route = Route::ChatCompletions;

fn families() -> impl Iterator<Item = &'static dyn ProviderFamily> {
    FAMILIES.iter().copied()
}

fn module_of(family: Family) -> &'static dyn ProviderFamily {
    families().find(|module| module.family() == family).expect("every family is in the table")
}

fn route_formats() -> impl Iterator<Item = &'static RouteFormat> {
    families().flat_map(|module| module.routes()).copied().flatten().chain(stored::ROUTES)
}

/// How the route's requests and replies are read.
pub(crate) fn format_of(route: Route) -> &'static RouteFormat {
    route_formats().find(|format| format.route == route).expect("every route has a module")
}

// Authentication

/// The headers in which a caller may present its key, besides a bearer token in `authorization`.
///
/// Each is good at every provider. The first that holds an agent's key counts, and none may be forwarded.
pub fn key_headers() -> impl Iterator<Item = &'static str> {
    families().filter_map(|module| module.key_header())
}

/// The access key's id in an `authorization` header of AWS's kind. A client that can only sign its
/// requests has the agent's key there, and any secret.
pub fn key_in_signature(authorization: &str) -> Option<&str> {
    let (_, credential) = authorization.strip_prefix("AWS4-")?.split_once("Credential=")?;
    credential.split('/').next()
}

/// Whether a request asks to be taken for one with another method, as Google's and some other servers
/// let it. It would then do something else than what was judged.
pub fn overrides_method(headers: &[(String, String)], query: &str) -> bool {
    const HEADERS: [&str; 3] = ["x-http-method-override", "x-http-method", "x-method-override"];
    const PARAMETERS: [&str; 3] = ["$httpMethod", "$httpHeaders", "_method"];
    let is_one_of =
        |names: [&str; 3], name: &str| names.iter().any(|one| one.eq_ignore_ascii_case(name));
    headers.iter().any(|(name, _)| is_one_of(HEADERS, name))
        || form_urlencoded::parse(query.as_bytes()).any(|(name, _)| is_one_of(PARAMETERS, &name))
}

/// Whether a caller's header must not reach a provider. The name is in lower case.
pub fn is_withheld_header(name: &str) -> bool {
    families().any(|module| {
        module.key_header() == Some(name) || module.withheld_headers().contains(&name)
    })
}

/// A query string, taken apart into the caller's key and what may be forwarded.
pub struct SplitQuery {
    /// The first key in the query, decoded.
    pub key: Option<String>,
    /// The query without any key.
    pub rest: String,
}

/// Takes the caller's key out of a query, if the family's clients may put it there.
pub fn split_key_from_query(family: Family, query: &str) -> SplitQuery {
    split_query(module_of(family).key_parameter(), query)
}

/// The query without the key that clients of this route may put in it.
pub(crate) fn query_without_key(route: Route, query: &str) -> String {
    let serving = families().filter(|module| {
        module.borrowed_routes().contains(&route)
            || module.routes().iter().copied().flatten().any(|format| format.route == route)
    });
    let parameter = serving.filter_map(|module| module.key_parameter()).next();
    split_query(parameter, query).rest
}

fn split_query(key_parameter: Option<&str>, query: &str) -> SplitQuery {
    let mut key = None;
    let mut rest = Vec::new();
    for pair in query.split('&') {
        match pair.split_once('=') {
            Some((name, value)) if Some(name) == key_parameter => {
                key.get_or_insert_with(|| percent_decode_str(value).decode_utf8_lossy().into());
            }
            _ => rest.push(pair),
        }
    }
    SplitQuery { key, rest: rest.join("&") }
}

/// Adds the headers that the family requires, and presents the provider's key if there is one.
///
/// Call it last: a family may sign the request as it stands.
pub fn authenticate(
    family: Family,
    request: &mut UpstreamRequest<'_>,
    key: Option<&str>,
) -> Result<(), UnusableKey> {
    let module = module_of(family);
    module.add_required_headers(request.headers);
    match key {
        Some(key) => module.present_key(request, key),
        None => Ok(()),
    }
}

/// Azure's Responses name only the deployment in their body, and its model in this header.
pub const SERVED_MODEL_HEADER: &str = "x-ms-served-model";

/// Whether some family's clients read this header of a reply. The name is in lower case.
pub fn is_relayed_header(name: &str) -> bool {
    families().any(|module| module.relays_header(name))
}

// Requests and replies

/// What the proxy sets in a request on this route, as the provider's configuration asks.
pub fn setting_for(route: Route, provider: &Provider, content: &Content) -> Option<Setting> {
    (format_of(route).setting)(provider, content)
}

/// Whether the request asks for its answer in JSON, in any family's words.
pub(crate) fn asks_for_json(request: Value<'_>) -> bool {
    let places = families().flat_map(|module| module.answer_format_fields());
    let mut formats = places.filter_map(|keys| request.at(keys));
    formats.any(|format| format.text().contains("json"))
}

/// Whether the request makes the model call some tool, in any family's words.
pub(crate) fn requires_tool_call(request: Value<'_>) -> bool {
    families().any(|module| module.requires_tool_call(request))
}

/// The fields that must go with a request's last tool, in any family's words.
pub(crate) fn fields_that_need_tools() -> impl Iterator<Item = &'static DependentFields> {
    families().flat_map(|module| module.fields_that_need_tools())
}

/// The `content-type` of the route's replies when they are streamed, without parameters.
pub fn stream_media_type(route: Route) -> &'static str {
    format_of(route).reply.stream_media_type()
}

/// One of Talon's refusals, in the shape for which the family's clients raise an error.
pub fn error_body(family: Family, status: u16, code: &str, message: &str) -> serde_json::Value {
    module_of(family).error_body(status, code, message)
}

/// The header in which the family's clients look for the kind of an error, and its value for a status.
pub fn error_header(family: Family, status: u16) -> Option<(&'static str, &'static str)> {
    module_of(family).error_header(status)
}

// Defaults for the configuration

/// The family of a provider that sets no `api_family`: the one that it is named for, or the default.
///
/// Earlier releases gave a provider named `bedrock` or `vertex` the default, and it keeps that.
pub fn family_by_name(provider: &str) -> Family {
    let all = families().map(|module| module.family());
    let mut known = all.filter(|family| !matches!(family, Family::Bedrock | Family::Vertex));
    known.find(|family| family.to_string() == provider).unwrap_or_default()
}

/// What Talon knows of a provider from its name alone.
pub fn well_known(provider: &str) -> Option<&'static WellKnownProvider> {
    families().flat_map(|module| module.well_known()).find(|known| known.name == provider)
}

/// The provider that Talon knows to be at this host.
pub fn well_known_at(host: &Host) -> Option<&'static WellKnownProvider> {
    let mut known = families().flat_map(|module| module.well_known());
    known.find(|known| known.base_url.strip_prefix("https://") == Some(host.as_str()))
}

/// Whether a provider can be asked for a stream's usage. Mistral refuses `stream_options` with 422,
/// and reports the usage without it.
pub fn takes_stream_options(provider: &str, host: &Host) -> bool {
    provider != "mistral" && !host.as_str().ends_with(".mistral.ai")
}

/// The provider in the price tables whose prices apply to one of this family that has none.
pub fn default_price_list(family: Family) -> &'static str {
    module_of(family).price_list()
}

// Native runs

/// The model that a native run uses if none is named. `None` if runs cannot use this family.
pub fn usual_run_model(family: Family) -> Option<&'static str> {
    Some(module_of(family).conversation()?.usual_model())
}

/// The families that native runs can use, written for a message: `openai, azure or gemini`.
pub fn run_families_in_words() -> String {
    let usable = families().filter(|module| module.conversation().is_some());
    let mut names: Vec<String> = usable.map(|module| module.family().to_string()).collect();
    names.sort_by(|left, right| right.cmp(left));
    let last = names.pop().unwrap_or_default();
    format!("{} or {last}", names.join(", "))
}

/// A reload can give an open run's provider a family that runs cannot use. The run then goes on in
/// the format that most providers also take.
fn conversation_of(family: Family) -> &'static dyn conversation::Conversation {
    module_of(family).conversation().unwrap_or(&openai::OpenAiConversation)
}
