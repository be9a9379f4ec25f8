//! Validates an agent's action catalog.

use std::collections::BTreeMap;
use std::time::Duration;

use talon_domain::action::{Action, Arguments, Auth, Definition, HttpTarget, McpTarget, Target};
use talon_domain::ids::{ActionName, Digest, Token};

use crate::files::actions::{
    ActionBlock, Actions, AuthBlock, DestinationBlock, DestinationType, Review, SourceBlock,
    SourceType,
};
use crate::problem::Report;
use crate::urls::secure_url;
use crate::yaml::Document;
use crate::{InputSchema, Problem};

const ACTIONS_MAX: usize = 1024;
const URL_BYTES_MAX: usize = 2048;
const SECOND: Duration = Duration::from_secs(1);
const WAIT_MAX: Duration = Duration::from_secs(30 * 86_400);
/// The message for a time that [`is_valid_wait`] refuses.
pub(crate) const WAIT_EXPECTED: &str = "expected more than 0, and at most 720h";

/// Whether Talon can wait this long for a person, a report or a run.
pub(crate) fn is_valid_wait(wait: Duration) -> bool {
    !wait.is_zero() && wait <= WAIT_MAX
}

/// One agent's valid actions.
#[derive(Default)]
pub(crate) struct Catalog {
    pub(crate) actions: BTreeMap<ActionName, Action>,
    /// An action from an MCP server has none here, since the server gives it later.
    pub(crate) schemas: BTreeMap<ActionName, InputSchema>,
    /// The query of each URL that has one. It may hold a token, so it stays out of the policy.
    pub(crate) queries: BTreeMap<ActionName, String>,
}

/// What is wrong with one key of an action or a source.
struct Flaw {
    /// The key, below the action's or the source's own.
    key: &'static str,
    message: String,
}

impl Flaw {
    fn new(key: &'static str, message: impl ToString) -> Self {
        Self { key, message: message.to_string() }
    }

    fn below(self, parent: &str, document: &Document) -> Problem {
        document.problem(&format!("{parent}.{}", self.key), self.message)
    }
}

fn flaw<T>(key: &'static str, message: &str) -> Result<T, Flaw> {
    Err(Flaw::new(key, message))
}

impl Catalog {
    pub(crate) fn read(
        block: Actions,
        document: &Document,
        report: &mut Report,
    ) -> Result<Self, Problem> {
        if block.definitions.len() > ACTIONS_MAX {
            return Err(document.problem("actions.definitions", format!("at most {ACTIONS_MAX}")));
        }
        let mut catalog = Self::default();
        let mut sources = BTreeMap::new();
        for (id, block) in block.sources {
            let key = format!("actions.sources.{id}");
            sources.insert(id, Source::read(block).map_err(|flaw| flaw.below(&key, document))?);
        }
        for (name, block) in block.definitions {
            let key = format!("actions.definitions.{name}");
            if name.as_str().starts_with("talon_") {
                return Err(document.problem(&key, "names that start with talon_ are Talon's own"));
            }
            let added = match &block.source {
                None => catalog.add_defined(&name, block),
                Some(id) => match sources.get(id) {
                    Some(source) => catalog.add_from_source(&name, block, source),
                    None => flaw("source", "actions.sources has no such source"),
                },
            };
            added.map_err(|flaw| flaw.below(&key, document))?;
            if let Target::Http(target) = &catalog.actions[&name].definition.target
                && target.success.is_empty()
            {
                let message = "without success.status_codes, every outcome is unknown";
                report.warnings.push(Flaw::new("destination", message).below(&key, document));
            }
        }
        Ok(catalog)
    }

    /// Adds an action whose schema and destination are in the file.
    fn add_defined(&mut self, name: &ActionName, block: ActionBlock) -> Result<(), Flaw> {
        if block.upstream_name.is_some() || block.read_only {
            return flaw("source", "required with upstream_name or read_only");
        }
        let Some(json) = block.input_schema else { return flaw("input_schema", "required") };
        let compiled =
            InputSchema::compile(&json.0).map_err(|message| Flaw::new("input_schema", message))?;
        let schema = Arguments::parse(&json.0).map_or(json.0, |sorted| sorted.as_str().into());
        let non_material =
            block.review.map_or(Ok(Vec::new()), |review| non_material(review, &compiled))?;
        let Some(destination) = block.destination else { return flaw("destination", "required") };
        let Destination { target, query } = Destination::read(destination)?;
        self.schemas.insert(name.clone(), compiled);
        self.insert(name, block.description, Definition { schema, non_material, target }, query);
        Ok(())
    }

    /// Adds a tool of an MCP server. A property that the file does not know of is shown to reviewers.
    fn add_from_source(
        &mut self,
        name: &ActionName,
        block: ActionBlock,
        source: &Source,
    ) -> Result<(), Flaw> {
        if block.input_schema.is_some() || block.destination.is_some() {
            return flaw("source", "it takes the place of input_schema and destination");
        }
        let Source { address, auth, timeout } = source.clone();
        let tool = match block.upstream_name {
            Some(tool) => tool,
            None => name.as_str().parse().map_err(|error| Flaw::new("upstream_name", error))?,
        };
        let target = Target::Mcp(McpTarget {
            url: address.url,
            query_digest: address.query_digest,
            tool,
            read_only: block.read_only,
            auth,
            timeout,
        });
        let mut non_material = block.review.map(|review| review.non_material).unwrap_or_default();
        non_material.sort();
        let definition = Definition { schema: String::new(), non_material, target };
        self.insert(name, block.description, definition, address.query);
        Ok(())
    }

    fn insert(
        &mut self,
        name: &ActionName,
        description: String,
        definition: Definition,
        query: Option<String>,
    ) {
        if let Some(query) = query {
            self.queries.insert(name.clone(), query);
        }
        let action = Action { description, source_description: String::new(), definition };
        self.actions.insert(name.clone(), action);
    }
}

/// A URL with its query apart, since that may hold a token.
#[derive(Clone)]
struct Address {
    url: String,
    query: Option<String>,
    query_digest: Option<Digest>,
}

impl Address {
    fn read(text: Option<String>, key: &'static str) -> Result<Self, Flaw> {
        let url = text.as_deref().filter(|url| url.len() <= URL_BYTES_MAX).and_then(secure_url);
        let Some(mut url) = url else { return flaw(key, crate::urls::SECURE) };
        let query = url.query().map(str::to_owned);
        url.set_query(None);
        url.set_fragment(None);
        let query_digest =
            query.as_ref().map(|query| Digest::truncated(blake3::hash(query.as_bytes())));
        Ok(Self { url: url.into(), query, query_digest })
    }
}

/// An MCP server.
#[derive(Clone)]
struct Source {
    address: Address,
    auth: Option<Auth>,
    timeout: Duration,
}

impl Source {
    fn read(block: SourceBlock) -> Result<Self, Flaw> {
        let SourceType::Mcp = block.r#type;
        Ok(Self {
            address: Address::read(block.url, "url")?,
            auth: auth(block.auth, "auth")?,
            timeout: timeout(block.timeout.map_or(15 * SECOND, |span| span.0), "timeout")?,
        })
    }
}

fn timeout(span: Duration, key: &'static str) -> Result<Duration, Flaw> {
    if span.is_zero() || span > 120 * SECOND {
        flaw(key, "expected more than 0, and at most 2m")
    } else {
        Ok(span)
    }
}

/// The properties that reviewers are not shown, in order.
fn non_material(mut review: Review, schema: &InputSchema) -> Result<Vec<String>, Flaw> {
    let properties = schema.properties();
    let mut named = [&review.fields[..], &review.non_material].concat();
    named.sort();
    if !named.is_empty() && named != properties {
        return flaw(
            "review",
            &format!("name each of these exactly once: {}", properties.join(", ")),
        );
    }
    review.non_material.sort();
    Ok(review.non_material)
}

/// Where an action goes, with the query of its URL kept apart.
struct Destination {
    target: Target,
    query: Option<String>,
}

impl Destination {
    fn read(block: DestinationBlock) -> Result<Self, Flaw> {
        match block.r#type {
            DestinationType::External => Self::external(block),
            DestinationType::Http => Self::http(block),
        }
    }

    fn external(block: DestinationBlock) -> Result<Self, Flaw> {
        let has_http_keys = block.url.is_some()
            || block.method.is_some()
            || block.auth.is_some()
            || block.timeout.is_some()
            || block.success.status_codes.is_some();
        if has_http_keys {
            return flaw("destination", "an external one takes only report_within");
        }
        let report_within = block.report_within.map_or(900 * SECOND, |span| span.0);
        if !is_valid_wait(report_within) {
            return flaw("destination.report_within", WAIT_EXPECTED);
        }
        Ok(Self { target: Target::External { report_within }, query: None })
    }

    fn http(block: DestinationBlock) -> Result<Self, Flaw> {
        if block.report_within.is_some() {
            return flaw("destination.report_within", "it belongs to `type: external`");
        }
        let Address { url, query, query_digest } = Address::read(block.url, "destination.url")?;
        let method = block.method.unwrap_or("POST".into()).to_uppercase();
        if !["POST", "PUT", "PATCH", "DELETE"].contains(&&*method) {
            return flaw("destination.method", "expected POST, PUT, PATCH or DELETE");
        }
        let success = success_statuses(block.success.status_codes)?;
        let span = block.timeout.map_or(30 * SECOND, |span| span.0);
        let timeout = timeout(span, "destination.timeout")?;
        let auth = auth(block.auth, "destination.auth")?;
        let target = HttpTarget { method, url, query_digest, success, auth, timeout };
        Ok(Self { target: Target::Http(target), query })
    }
}

fn success_statuses(written: Option<Vec<u32>>) -> Result<Vec<u16>, Flaw> {
    let Some(mut codes) = written else { return Ok(Vec::new()) };
    if codes.is_empty() || codes.iter().any(|code| !(200..300).contains(code)) {
        return flaw("destination.success.status_codes", "expected one or more 2xx statuses");
    }
    codes.sort_unstable();
    Ok(codes.into_iter().map(|code| code as u16).collect())
}

fn auth(block: Option<AuthBlock>, key: &'static str) -> Result<Option<Auth>, Flaw> {
    let Some(block) = block else { return Ok(None) };
    let header = block.header.unwrap_or("authorization".into()).to_lowercase();
    let usual_scheme = if header == "authorization" { "Bearer" } else { "" };
    let scheme = block.scheme.unwrap_or(usual_scheme.into());
    let is_set_by_talon = ["host", "idempotency-key", "transfer-encoding"].contains(&&*header)
        || header.starts_with("content-");
    let is_word = |text: &str| text.parse::<Token>().is_ok();
    if is_set_by_talon || !is_word(&header) || !(scheme.is_empty() || is_word(&scheme)) {
        return flaw(
            key,
            "the header and scheme are one word each, and the header is not one that Talon sets",
        );
    }
    Ok(Some(Auth { secret: block.secret_name, header, scheme }))
}
