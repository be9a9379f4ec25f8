//! Validates the MCP servers that sandboxes may call, and the rules that name their tools.

use std::collections::BTreeMap;
use std::time::Duration;

use talon_domain::action::{Action, Definition, Target};
use talon_domain::ids::{ActionName, Host};
use talon_domain::mcp::McpServer;
use talon_domain::policy::{Glob, Organization};
use url::Url;

use crate::Problem;
use crate::files::config::McpServerBlock;
use crate::gateway::GatewayReader;

const SERVERS_MAX: usize = 256;
const TIMEOUT_DEFAULT: Duration = Duration::from_secs(300);
const TIMEOUT_MAX: Duration = Duration::from_secs(86_400);

impl GatewayReader<'_> {
    pub(crate) fn mcp_servers(
        &self,
        blocks: BTreeMap<ActionName, McpServerBlock>,
    ) -> Result<BTreeMap<ActionName, McpServer>, Problem> {
        if blocks.len() > SERVERS_MAX {
            return Err(self.problem("mcp_servers", &format!("at most {SERVERS_MAX}")));
        }
        let mut servers = BTreeMap::<ActionName, McpServer>::new();
        for (name, block) in blocks {
            let problem = |message: &str| self.problem(&format!("mcp_servers.{name}"), message);
            if name.as_str().contains(McpServer::SEPARATOR) || name.as_str().ends_with('_') {
                return Err(problem("a server's name may not have `__` in it, or end in `_`"));
            }
            let server = server(&block).map_err(problem)?;
            let is_the_same = |other: &McpServer| {
                (&other.host, other.port, &other.path) == (&server.host, server.port, &server.path)
            };
            if let Some((other, _)) = servers.iter().find(|(_, other)| is_the_same(other)) {
                return Err(problem(&format!("{other} has this url too")));
            }
            servers.insert(name, server);
        }
        Ok(servers)
    }

    /// Reports each of the baseline's rules that could be meant for a server's tool and could never match it.
    pub(crate) fn check_rules_on_tools(&mut self, organization: &Organization) {
        if organization.mcp_servers.is_empty() {
            return;
        }
        for (id, rule) in &organization.rules.approvals.rules {
            for pattern in &rule.actions {
                if let Err(message) = check_tool_pattern(pattern) {
                    let key = "gateway.organization_policy.constraints.action_approvals";
                    self.fail(key, format!("the rule {id}: {message}"));
                }
            }
        }
    }
}

fn server(block: &McpServerBlock) -> Result<McpServer, &'static str> {
    const EXPECTED: &str =
        "expected a url such as https://mcp.example.com/mcp, with no user and no query";
    let is_plain = |url: &Url| {
        matches!(url.scheme(), "http" | "https")
            && url.username().is_empty()
            && url.password().is_none()
            && url.query().is_none()
            && url.fragment().is_none()
    };
    let url = Url::parse(&block.url).ok().filter(is_plain).ok_or(EXPECTED)?;
    let answer_within = block.timeout.map_or(TIMEOUT_DEFAULT, |span| span.0);
    if answer_within.is_zero() || answer_within > TIMEOUT_MAX {
        return Err("expected a timeout of more than 0, and at most 24h");
    }
    let target = Target::Delegated { url: url.to_string(), answer_within };
    let definition = Definition { schema: String::new(), non_material: Vec::new(), target };
    Ok(McpServer {
        host: url.host_str().and_then(Host::normalized).ok_or(EXPECTED)?,
        port: url.port_or_known_default().ok_or(EXPECTED)?,
        path: url.path().trim_end_matches('/').into(),
        receives_personal_data: block.receives_personal_data,
        action: Action::new(definition),
    })
}

/// A pattern with a mark in it would match nothing, and leave its tool without a rule.
pub(crate) fn check_tool_pattern(pattern: &Glob) -> Result<(), String> {
    let is_a_mark =
        |character: char| !character.is_ascii_alphanumeric() && !"_*?".contains(character);
    if pattern.as_str().contains(is_a_mark) {
        let meant = pattern.as_str().replace(is_a_mark, "_");
        return Err(format!(
            "write `{meant}` for `{pattern}`, since an action's name has `_` for any mark"
        ));
    }
    Ok(())
}
