//! Validates the webhooks.

use std::collections::BTreeMap;

use talon_domain::{Label, Topic};

use crate::files::config::WebhookBlock;
use crate::urls::{SECURE, secure_url};
use crate::yaml::Document;
use crate::{Problem, Webhook};

const WEBHOOKS_MAX: usize = 32;

/// `cost_url` is the Go Talon's webhook, which is told of budgets alone and has no signature.
pub(crate) fn read(
    blocks: Vec<WebhookBlock>,
    document: &Document,
    cost_url: Option<(String, &Document)>,
) -> Result<BTreeMap<Label, Webhook>, Problem> {
    let label = |name: &str| name.parse::<Label>().expect("a valid name");
    if blocks.len() > WEBHOOKS_MAX {
        return Err(document.problem("webhooks", format!("at most {WEBHOOKS_MAX}")));
    }
    let mut webhooks = BTreeMap::new();
    if let Some((url, document)) = cost_url.filter(|(url, _)| !url.is_empty()) {
        secure_url(&url).ok_or_else(|| {
            document.problem("gateway.organization_policy.cost_webhook_url", SECURE)
        })?;
        let webhook =
            Webhook { url, secret: None, topics: vec![Topic::BudgetThreshold], tenant: None };
        webhooks.insert(label("cost_webhook_url"), webhook);
    }
    for (at, WebhookBlock { name, url, secret_name, events, tenant_id }) in
        blocks.into_iter().enumerate()
    {
        secure_url(&url).ok_or_else(|| document.problem(&format!("webhooks.{at}.url"), SECURE))?;
        let usual = Topic::ALL.iter().copied().filter(|it| *it != Topic::Checkpoint);
        let topics = if events.is_empty() { usual.collect() } else { events };
        let webhook = Webhook { url, secret: Some(secret_name), topics, tenant: tenant_id };
        if webhooks.insert(name.unwrap_or_else(|| label("default")), webhook).is_some() {
            return Err(
                document.problem(&format!("webhooks.{at}"), "give each webhook a name of its own")
            );
        }
    }
    Ok(webhooks)
}
