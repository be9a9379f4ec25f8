//! Validates an agent's action catalog.

use std::collections::BTreeMap;
use std::time::Duration;

use talon_domain::{
    Action, ActionName, Arguments, Auth, Definition, Digest, HttpTarget, McpTarget, Target, Token,
};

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
pub(crate) const WAIT_MAX: Duration = Duration::from_secs(30 * 86_400);

#[derive(Default)]
pub(crate) struct Catalog {
    pub(crate) actions: BTreeMap<ActionName, Action>,
    pub(crate) schemas: BTreeMap<ActionName, InputSchema>,
    pub(crate) queries: BTreeMap<ActionName, String>,
}

/// The key below the action's own, and what is wrong with it.
type Flaw = (&'static str, String);

fn flaw<T>(key: &'static str, message: &str) -> Result<T, Flaw> {
    Err((key, message.into()))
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
            let problem = |(key, message): Flaw| {
                document.problem(&format!("actions.sources.{id}.{key}"), message)
            };
            sources.insert(id.clone(), Source::read(block).map_err(problem)?);
        }
        for (name, block) in block.definitions {
            if name.as_str().starts_with("talon_") {
                return Err(document.problem(
                    &format!("actions.definitions.{name}"),
                    "names that start with talon_ are Talon's own",
                ));
            }
            let problem = |(key, message): Flaw| {
                document.problem(&format!("actions.definitions.{name}.{key}"), message)
            };
            match block.source.as_ref().map(|id| sources.get(id)) {
                None => catalog.add(&name, block),
                Some(Some(source)) => catalog.map(&name, block, source),
                Some(None) => flaw("source", "actions.sources has no such source"),
            }
            .map_err(problem)?;
            if matches!(&catalog.actions[&name].definition.target, Target::Http(it) if it.success.is_empty())
            {
                let message = "without success.status_codes, every outcome is unknown";
                report.warnings.push(problem(("destination", message.into())));
            }
        }
        Ok(catalog)
    }

    fn add(&mut self, name: &ActionName, block: ActionBlock) -> Result<(), Flaw> {
        if block.upstream_name.is_some() || block.read_only {
            return flaw("source", "required with upstream_name or read_only");
        }
        let Some(json) = block.input_schema else { return flaw("input_schema", "required") };
        let compiled =
            InputSchema::compile(&json.0).map_err(|message| ("input_schema", message))?;
        let schema = Arguments::parse(&json.0).map_or(json.0, |sorted| sorted.as_str().into());
        let non_material =
            block.review.map_or(Ok(Vec::new()), |review| non_material(review, &compiled))?;
        let Some(destination) = block.destination else { return flaw("destination", "required") };
        let (target, query) = target(destination)?;
        self.queries.extend(query.map(|query| (name.clone(), query)));
        self.schemas.insert(name.clone(), compiled);
        let definition = Definition { schema, non_material, target };
        self.actions.insert(
            name.clone(),
            Action {
                description: block.description,
                source_description: String::new(),
                definition,
            },
        );
        Ok(())
    }

    /// A property that the file does not know of is shown to reviewers.
    fn map(&mut self, name: &ActionName, block: ActionBlock, source: &Source) -> Result<(), Flaw> {
        if block.input_schema.is_some() || block.destination.is_some() {
            return flaw("source", "it takes the place of input_schema and destination");
        }
        let Source { address: Address { url, query, query_digest }, auth, timeout } =
            source.clone();
        let tool = block
            .upstream_name
            .map_or_else(|| name.as_str().parse(), Ok)
            .map_err(|it| ("upstream_name", format!("{it}")))?;
        let target = Target::Mcp(McpTarget {
            url,
            query_digest,
            tool,
            read_only: block.read_only,
            auth,
            timeout,
        });
        let mut non_material = block.review.map(|it| it.non_material).unwrap_or_default();
        non_material.sort();
        self.queries.extend(query.map(|query| (name.clone(), query)));
        let definition = Definition { schema: String::new(), non_material, target };
        self.actions.insert(
            name.clone(),
            Action {
                description: block.description,
                source_description: String::new(),
                definition,
            },
        );
        Ok(())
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

#[derive(Clone)]
struct Source {
    address: Address,
    auth: Option<Auth>,
    timeout: Duration,
}

impl Source {
    fn read(
        SourceBlock { r#type: SourceType::Mcp, url, timeout: span, auth: key }: SourceBlock,
    ) -> Result<Self, Flaw> {
        Ok(Self {
            address: Address::read(url, "url")?,
            auth: key.map(auth).transpose().map_err(|message| ("auth", message.into()))?,
            timeout: timeout(span.map_or(15 * SECOND, |it| it.0), "timeout")?,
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

fn non_material(mut review: Review, schema: &InputSchema) -> Result<Vec<String>, Flaw> {
    let (mut named, properties) =
        ([&review.fields[..], &review.non_material].concat(), schema.properties());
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

fn target(block: DestinationBlock) -> Result<(Target, Option<String>), Flaw> {
    if block.r#type == DestinationType::External {
        let of_http = [
            block.url.is_some(),
            block.method.is_some(),
            block.auth.is_some(),
            block.timeout.is_some(),
        ];
        if of_http.contains(&true) || block.success.status_codes.is_some() {
            return flaw("destination", "an external one takes only report_within");
        }
        let report_within = block.report_within.map_or(900 * SECOND, |it| it.0);
        if report_within.is_zero() || report_within > WAIT_MAX {
            return flaw("destination.report_within", "expected more than 0, and at most 720h");
        }
        return Ok((Target::External { report_within }, None));
    }
    if block.report_within.is_some() {
        return flaw("destination.report_within", "it belongs to `type: external`");
    }
    let Address { url, query, query_digest } = Address::read(block.url, "destination.url")?;
    let method = block.method.unwrap_or("POST".into()).to_uppercase();
    if !["POST", "PUT", "PATCH", "DELETE"].contains(&&*method) {
        return flaw("destination.method", "expected POST, PUT, PATCH or DELETE");
    }
    let codes = block.success.status_codes;
    if codes.as_ref().is_some_and(|codes| {
        codes.is_empty() || codes.iter().any(|code| !(200..300).contains(code))
    }) {
        return flaw("destination.success.status_codes", "expected one or more 2xx statuses");
    }
    let mut success: Vec<_> = codes.into_iter().flatten().map(|code| code as u16).collect();
    success.sort_unstable();
    let timeout = timeout(block.timeout.map_or(30 * SECOND, |it| it.0), "destination.timeout")?;
    let auth =
        block.auth.map(auth).transpose().map_err(|message| ("destination.auth", message.into()))?;
    Ok((Target::Http(HttpTarget { method, url, query_digest, success, auth, timeout }), query))
}

fn auth(block: AuthBlock) -> Result<Auth, &'static str> {
    let header = block.header.unwrap_or("authorization".into()).to_lowercase();
    let scheme = block
        .scheme
        .unwrap_or_else(|| if header == "authorization" { "Bearer" } else { "" }.into());
    let is_talons = ["host", "idempotency-key", "transfer-encoding"].contains(&&*header)
        || header.starts_with("content-");
    if is_talons
        || header.parse::<Token>().is_err()
        || !(scheme.is_empty() || scheme.parse::<Token>().is_ok())
    {
        return Err(
            "the header and scheme are one word each, and the header is not one that Talon sets",
        );
    }
    Ok(Auth { secret: block.secret_name, header, scheme })
}
