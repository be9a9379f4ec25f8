//! Validates the webhooks.

use std::collections::BTreeMap;

use talon_domain::event::Topic;
use talon_domain::ids::Label;

use crate::files::config::WebhookBlock;
use crate::urls::{ALLOWED, SECURE, allowed_url, secure_url};
use crate::yaml::Document;
use crate::{Problem, Webhook};

const WEBHOOKS_MAX: usize = 32;

/// Validates the `webhooks:` list, and adds the webhook of `cost_webhook_url` if there is one.
pub(crate) fn read(
    blocks: Vec<WebhookBlock>,
    document: &Document,
    for_costs: Option<Webhook>,
) -> Result<BTreeMap<Label, Webhook>, Problem> {
    let label = |name: &str| name.parse::<Label>().expect("a valid name");
    if blocks.len() > WEBHOOKS_MAX {
        return Err(document.problem("webhooks", format!("at most {WEBHOOKS_MAX}")));
    }
    let mut webhooks = BTreeMap::new();
    if let Some(webhook) = for_costs {
        webhooks.insert(label("cost_webhook_url"), webhook);
    }
    for (index, block) in blocks.into_iter().enumerate() {
        let key = format!("webhooks.{index}");
        if allowed_url(&block.url, block.allow_http).is_none() {
            return Err(document.problem(&format!("{key}.url"), ALLOWED));
        }
        let webhook = Webhook {
            url: block.url,
            secret: Some(block.secret_name),
            topics: if block.events.is_empty() { usual_topics() } else { block.events },
            tenant: block.tenant_id,
        };
        let name = block.name.unwrap_or_else(|| label("default"));
        if webhooks.insert(name, webhook).is_some() {
            return Err(document.problem(&key, "give each webhook a name of its own"));
        }
    }
    Ok(webhooks)
}

/// The Go Talon's webhook, which is told of budgets alone and has no signature.
pub(crate) fn for_costs(
    url: Option<String>,
    document: &Document,
) -> Result<Option<Webhook>, Problem> {
    let Some(url) = url.filter(|url| !url.is_empty()) else { return Ok(None) };
    if secure_url(&url).is_none() {
        return Err(document.problem("gateway.organization_policy.cost_webhook_url", SECURE));
    }
    Ok(Some(Webhook { url, secret: None, topics: vec![Topic::BudgetThreshold], tenant: None }))
}

fn usual_topics() -> Vec<Topic> {
    Topic::ALL.iter().copied().filter(|topic| *topic != Topic::Checkpoint).collect()
}
