//! What a new installation still needs before its first call can succeed.

use axum::http::{HeaderMap, header};
use maud::{Markup, html};
use talon_domain::family::Family;
use talon_domain::ids::{AgentName, ProviderName, SecretName};
use talon_domain::policy::Provider;
use talon_runtime::Active;

use super::providers::lacks_key;

/// Stands in a command for what only the operator knows.
const ANY_MODEL: &str = "MODEL";

pub(super) struct FirstSteps<'a> {
    pub(super) active: &'a Active,
    /// Those of the page's request, which say under which name the viewer reaches this server.
    pub(super) headers: &'a HeaderMap,
    pub(super) agent: Option<&'a AgentName>,
    pub(super) missing_secrets: &'a [SecretName],
}

/// A first call in one family's format.
struct Example {
    /// What that family's SDKs expect at the end of a base URL.
    base_ending: &'static str,
    path: String,
    body: String,
}

impl Example {
    /// The clouds' paths name a deployment or a project, so they have none.
    fn of(name: &ProviderName, provider: &Provider) -> Option<Self> {
        let model = match name.as_str() {
            "openai" => "gpt-4o-mini",
            "anthropic" => "claude-haiku-4-5",
            "gemini" => "gemini-2.5-flash",
            _ => ANY_MODEL,
        };
        let messages = r#""messages": [{"role": "user", "content": "Hello"}]"#;
        match provider.family {
            Family::OpenAi => Some(Self {
                base_ending: "/v1",
                path: "/chat/completions".into(),
                body: format!(r#"{{"model": "{model}", {messages}}}"#),
            }),
            Family::Anthropic => Some(Self {
                base_ending: "",
                path: "/v1/messages".into(),
                body: format!(r#"{{"model": "{model}", "max_tokens": 100, {messages}}}"#),
            }),
            Family::Gemini => Some(Self {
                base_ending: "",
                path: format!("/v1beta/models/{model}:generateContent"),
                body: r#"{"contents": [{"parts": [{"text": "Hello"}]}]}"#.into(),
            }),
            Family::Azure | Family::Bedrock | Family::Vertex => None,
        }
    }
}

impl FirstSteps<'_> {
    pub(super) fn list(&self) -> Markup {
        let agent = self.agent.map_or("my-agent", AgentName::as_str);
        let proxy = self.active.settings.proxy.as_ref();
        html! {
            p { "No call has succeeded yet. Run these commands beside the configuration." }
            ol.steps {
                @if self.agent.is_none() {
                    li { "Add an agent." pre { "talon agents add " (agent) } }
                }
                @if let Some((proxy, (name, provider))) = proxy.zip(self.best_provider()) {
                    (self.steps_of_an_app(agent, &proxy.prefix, name, provider))
                } @else {
                    li {
                        "Enable a provider under " code { "gateway.providers" }
                        " in " code { "talon.config.yaml" } "."
                    }
                }
            }
            p.quiet {
                "For OpenShell's sandboxes, run " code { "talon openshell setup" } " instead. "
                code { "talon doctor" } " checks the rest."
            }
        }
    }

    /// The provider with which a first call takes the fewest steps.
    fn best_provider(&self) -> Option<(&ProviderName, &Provider)> {
        let providers = self.active.generation.policy().providers.iter();
        providers.min_by_key(|(name, provider)| {
            let lacks_example = Example::of(name, provider).is_none();
            (lacks_key(provider, self.missing_secrets), lacks_example, provider.family)
        })
    }

    fn steps_of_an_app(
        &self,
        agent: &str,
        prefix: &str,
        name: &ProviderName,
        provider: &Provider,
    ) -> Markup {
        let example = Example::of(name, provider);
        let base_ending = example.as_ref().map_or("", |example| example.base_ending);
        let base_url = format!("{}{prefix}/{name}{base_ending}", self.origin());
        let missing_key =
            provider.secret.as_ref().filter(|_| lacks_key(provider, self.missing_secrets));
        html! {
            @if let Some(secret) = missing_key {
                li { "Give Talon your key for " (name) "." pre { "talon secrets set " (secret) } }
            }
            li { "Issue a key for the agent." pre #key-command { "AGENT_KEY=$(talon agents keys add " (agent) ")" } }
            li { "Give your app that key, and this base URL." pre.secret #base-url { (base_url) } }
            @if let Some(Example { path, body, .. }) = example {
                li {
                    "Or try a call."
                    @if path.contains(ANY_MODEL) || body.contains(ANY_MODEL) {
                        " Put a model's name in the place of " code { (ANY_MODEL) } "."
                    }
                    pre.secret #first-call {
                        "curl " (shell_quoted(&format!("{base_url}{path}"))) " \\\n"
                        "  -H \"Authorization: Bearer $AGENT_KEY\" -H 'Content-Type: application/json' \\\n"
                        @if provider.family == Family::Anthropic { "  -H 'anthropic-version: 2023-06-01' \\\n" }
                        "  -d " (shell_quoted(&body))
                    }
                }
            }
        }
    }

    fn origin(&self) -> String {
        let settings = &self.active.settings;
        if let Some(public_url) = &settings.public_url {
            return public_url.clone();
        }
        let scheme = if settings.api_tls.is_some() { "https" } else { "http" };
        let host = self.headers.get(header::HOST).and_then(|host| host.to_str().ok());
        format!("{scheme}://{}", host.unwrap_or("localhost:8080"))
    }
}

fn shell_quoted(text: &str) -> String {
    // Only a text with a zero byte cannot be quoted, and neither an address nor an example has one.
    shlex::try_quote(text).unwrap_or_default().into()
}
