//! Validates an agent's action catalog.

mod connection;
mod destination;
mod flaw;
mod program;
mod source;

use std::collections::BTreeMap;
use std::time::Duration;

use talon_domain::action::{
    ACTIONS_MAX, Action, Arguments, Definition, McpTarget, Repeats, Target, WildcardSource,
};
use talon_domain::ids::{ActionName, Label, ToolName};

use self::destination::Destination;
use self::flaw::{Flaw, flaw};
pub(crate) use self::program::AllowedCommands;
use self::source::Source;
use crate::files::actions::{ActionBlock, Actions, Review};
use crate::problem::Report;
use crate::yaml::Document;
use crate::{InputSchema, Problem, SourceSettings};

const SOURCES_MAX: usize = 1024;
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
    pub(crate) wildcard_sources: BTreeMap<Label, WildcardSource>,
    /// What stays out of the policy, of each source that has a command or `tools`.
    pub(crate) source_settings: BTreeMap<Label, SourceSettings>,
}

impl Catalog {
    pub(crate) fn read(
        block: Actions,
        allowed: &AllowedCommands,
        document: &Document,
        report: &mut Report,
    ) -> Result<Self, Problem> {
        if block.definitions.len() > ACTIONS_MAX {
            return Err(document.problem("actions.definitions", format!("at most {ACTIONS_MAX}")));
        }
        if block.sources.len() > SOURCES_MAX {
            return Err(document.problem("actions.sources", format!("at most {SOURCES_MAX}")));
        }
        let mut catalog = Self::default();
        let mut sources = BTreeMap::new();
        for (id, block) in block.sources {
            let key = format!("actions.sources.{id}");
            if block.env.values().any(|value| value.contains("${")) {
                let message =
                    "`${...}` is passed on as it is; a value from the vault goes under `secrets`";
                report.warnings.push(Flaw::new("env", message).below(&key, document));
            }
            let source = Source::read(&id, block, allowed, &document.path);
            let source = source.map_err(|flaw| flaw.below(&key, document))?;
            if source.policy.template.source.is_some() {
                catalog.source_settings.insert(id.clone(), source.settings.clone());
            }
            if !source.policy.tools.is_empty() {
                catalog.wildcard_sources.insert(id.clone(), source.policy.clone());
            }
            sources.insert(id, source);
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
        if block.upstream_name.is_some() || block.read_only || block.errors_mean_no_effect.is_some()
        {
            return flaw(
                "source",
                "required with upstream_name, read_only or errors_mean_no_effect",
            );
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
        let action = Action {
            description: block.description,
            repeats: block.repeats.unwrap_or_default(),
            ..Action::new(Definition { schema, non_material, target })
        };
        self.insert(name, action, query);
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
        let tool: ToolName = match block.upstream_name {
            Some(tool) => tool,
            None => name.as_str().parse().map_err(|error| Flaw::new("upstream_name", error))?,
        };
        let usual_repeats =
            if source.policy.exposes(&tool) { source.policy.repeats } else { Repeats::Separate };
        let usual = source.policy.target(tool);
        let target = Target::Mcp(McpTarget {
            read_only: block.read_only || usual.read_only,
            errors_mean_no_effect: block
                .errors_mean_no_effect
                .unwrap_or(usual.errors_mean_no_effect),
            ..usual
        });
        let mut non_material = block.review.map(|review| review.non_material).unwrap_or_default();
        non_material.sort();
        let action = Action {
            description: block.description,
            repeats: block.repeats.unwrap_or(usual_repeats),
            ..Action::new(Definition { schema: String::new(), non_material, target })
        };
        self.insert(name, action, source.settings.query.clone());
        Ok(())
    }

    fn insert(&mut self, name: &ActionName, action: Action, query: Option<String>) {
        if let Some(query) = query {
            self.queries.insert(name.clone(), query);
        }
        self.actions.insert(name.clone(), action);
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
