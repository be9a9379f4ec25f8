//! Names one MCP server as one agent reaches it.

use std::path::{Path, PathBuf};

use talon_config::Program;
use talon_domain::action::{Auth, McpTarget, OAuthClient};
use talon_domain::ids::{ActionName, AgentName, Label, Owner, TenantId};

use crate::policy::active::Active;

/// Agents never share a session, so the agent is part of the name.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Upstream {
    tenant: TenantId,
    pub(crate) agent: AgentName,
    pub(crate) endpoint: Endpoint,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Endpoint {
    Http {
        /// It has its query.
        url: String,
        auth: Option<Auth>,
        oauth: Option<OAuthClient>,
    },
    Program {
        source: Label,
        /// Its paths are those of this node.
        program: Program,
    },
}

impl Upstream {
    /// The server of a tool. `action` is the tool's name in the catalog, and a source's template has none.
    pub(crate) fn of(
        active: &Active,
        owner: &Owner,
        action: Option<&ActionName>,
        target: &McpTarget,
    ) -> Self {
        let settings = active.settings.source_of(&owner.agent, target);
        let program = settings.and_then(|settings| settings.program.as_ref());
        let endpoint = if let Some((source, program)) = target.source.clone().zip(program) {
            Endpoint::Program {
                source,
                program: on_this_node(program, &active.settings.config_file),
            }
        } else {
            let url = match (settings.and_then(|settings| settings.query.as_ref()), action) {
                (Some(query), _) => format!("{}?{query}", target.url),
                (None, Some(action)) => active.url_with_query(&target.url, owner, action),
                (None, None) => target.url.clone(),
            };
            Endpoint::Http { url, auth: target.auth.clone(), oauth: target.oauth.clone() }
        };
        Self { tenant: owner.tenant.clone(), agent: owner.agent.clone(), endpoint }
    }

    pub(crate) fn owner(&self) -> Owner {
        Owner { tenant: self.tenant.clone(), agent: self.agent.clone() }
    }

    pub(crate) fn is_a_program(&self) -> bool {
        matches!(self.endpoint, Endpoint::Program { .. })
    }

    /// Whether the server can tell this agent from others, and so may show it other tools.
    pub(crate) fn knows_its_agent(&self) -> bool {
        !matches!(self.endpoint, Endpoint::Http { auth: None, oauth: None, .. })
    }
}

fn on_this_node(program: &Program, config_file: &Path) -> Program {
    let located = |path: &Path| -> PathBuf {
        match (config_file.parent(), path.strip_prefix(".")) {
            (Some(base), Ok(relative)) => base.join(relative),
            _ => path.into(),
        }
    };
    Program {
        path: located(&program.path),
        directory: located(&program.directory),
        ..program.clone()
    }
}
