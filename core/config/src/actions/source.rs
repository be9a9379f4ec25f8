//! Validates an MCP server that is a source of actions.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use talon_domain::action::{McpTarget, OAuthClient, Repeats, WildcardSource};
use talon_domain::ids::Label;

use super::SECOND;
use super::connection::{Address, auth, timeout};
use super::flaw::{Flaw, flaw};
use super::program::AllowedCommands;
use crate::SourceSettings;
use crate::files::actions::{ClientAuthMethod, OAuthBlock, SourceBlock, SourceType};

const PATTERNS_MAX: usize = 1024;
const OAUTH_VALUE_BYTES_MAX: usize = 2048;

/// An MCP server.
pub(super) struct Source {
    /// Its `tools` are empty if only definitions map the server's tools.
    pub(super) policy: WildcardSource,
    pub(super) settings: SourceSettings,
}

impl Source {
    /// `file` is the agent's file that holds the block.
    pub(super) fn read(
        name: &Label,
        block: SourceBlock,
        allowed: &AllowedCommands,
        file: &Path,
    ) -> Result<Self, Flaw> {
        let SourceType::Mcp = block.r#type;
        check_keys_go_together(&block)?;
        let mut program = None;
        let address = if block.command.is_empty() {
            Address::read(block.url, block.allow_http, "url")?
        } else {
            program = Some(allowed.program(block.command, block.env, block.secrets, file)?);
            Address { url: format!("stdio:{name}"), query: None, query_digest: None }
        };
        let is_found_by_name = program.is_some() || !block.tools.is_empty();
        let template = McpTarget {
            oauth: block.oauth.map(|oauth| oauth_client(oauth, &address.url)).transpose()?,
            url: address.url,
            query_digest: address.query_digest,
            tool: name.as_str().parse().expect("every label is also a valid tool name"),
            read_only: false,
            auth: auth(block.auth, "auth")?,
            timeout: timeout(block.timeout.map_or(15 * SECOND, |span| span.0), "timeout")?,
            errors_mean_no_effect: block.errors_mean_no_effect,
            source: is_found_by_name.then(|| name.clone()),
            command_digest: None,
        };
        let policy = WildcardSource {
            tools: block.tools,
            read_only: block.read_only,
            template,
            listed_under: Vec::new(),
            ruled_tools: BTreeSet::new(),
            contested_tools: BTreeSet::new(),
            repeats: block.repeats.unwrap_or(Repeats::Join),
        };
        Ok(Self { policy, settings: SourceSettings { query: address.query, program } })
    }
}

fn check_keys_go_together(block: &SourceBlock) -> Result<(), Flaw> {
    let has_http_keys =
        block.url.is_some() || block.allow_http || block.auth.is_some() || block.oauth.is_some();
    let has_command = !block.command.is_empty();
    if has_command && has_http_keys {
        return flaw("command", "it takes the place of url, allow_http, auth and oauth");
    }
    if !has_command && block.url.is_none() {
        return flaw("url", "a source needs a url or a command");
    }
    if !has_command && (!block.env.is_empty() || !block.secrets.is_empty()) {
        return flaw("url", "env and secrets are for a command; a url takes auth or oauth");
    }
    if block.auth.is_some() && block.oauth.is_some() {
        return flaw("oauth", "it takes the place of auth");
    }
    if block.tools.len().max(block.read_only.len()) > PATTERNS_MAX {
        return flaw(
            "tools",
            &format!("tools and read_only have at most {PATTERNS_MAX} entries each"),
        );
    }
    Ok(())
}

fn oauth_client(block: OAuthBlock, source_url: &str) -> Result<OAuthClient, Flaw> {
    let token_url = Address::read(Some(block.token_url), block.allow_http, "oauth.token_url")?;
    if token_url.query.is_some() {
        return flaw("oauth.token_url", "it stays in the log for good, and so can have no query");
    }
    if block.client_id.is_empty() {
        return flaw("oauth.client_id", "required");
    }
    let resource = block.resource.unwrap_or_else(|| source_url.into());
    let mut parameters = BTreeMap::from([
        ("scope".to_owned(), block.scopes.join(" ")),
        ("audience".to_owned(), block.audience.unwrap_or_default()),
    ]);
    if !resource.eq_ignore_ascii_case("none") {
        parameters.insert("resource".into(), resource);
    }
    parameters.retain(|_, value| !value.is_empty());
    let is_too_long = |value: &String| value.len() > OAUTH_VALUE_BYTES_MAX;
    if is_too_long(&block.client_id) || parameters.values().any(is_too_long) {
        return flaw("oauth", &format!("each value has at most {OAUTH_VALUE_BYTES_MAX} bytes"));
    }
    Ok(OAuthClient {
        token_url: token_url.url,
        client_id: block.client_id,
        secret: block.secret_name,
        sends_secret_in_body: block.auth_method == ClientAuthMethod::Post,
        parameters,
    })
}
