//! What a webhook's receiver is sent.

use std::collections::BTreeSet;

use base64::prelude::{BASE64_STANDARD as BASE64, BASE64_STANDARD_NO_PAD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use serde_json::{Value, json};
use sha2::Sha256;
use talon_domain::action::{Change, OperationEvent};
use talon_domain::event::{Entry, Event, Topic};
use talon_domain::limits::BudgetPool;

/// What a secret in the form of Standard Webhooks starts with.
pub(super) const SECRET_PREFIX: &str = "whsec_";

/// A message has ids and statuses, and never an argument or a reason: the receiver may be a chat room.
pub(super) fn payload(entry: &Entry, topic: Topic, public_url: Option<&str>) -> Value {
    let (tenant, agent) = entry.event.about().owner.unzip();
    let mut data = match &entry.event {
        Event::Operation(event) => operation_data(event),
        Event::BudgetThresholdCrossed(threshold) => json!({
            "period": threshold.period,
            "threshold_pct": threshold.percent,
            "limit": threshold.cap,
            "spent": threshold.spent,
            "currency": threshold.currency,
            "denied": threshold.denied,
            "scope": threshold.pool.as_ref().map_or("agent".into(), |pool| pool.kind().to_string()),
            "scope_id": threshold.pool.as_ref().map_or(threshold.owner.agent.to_string(), BudgetPool::id),
        }),
        Event::CheckpointPublished { note } => json!({ "checkpoint": note }),
        Event::Custody(event) => json!({ "alarm": event.name(), "subject": event.subject() }),
        _ => json!({}),
    };
    data["tenant_id"] = json!(tenant);
    data["agent_id"] = json!(agent);
    data["sequence"] = json!(entry.seq);
    if let Some(url) = console_url(entry, public_url) {
        data["url"] = json!(url);
    }
    json!({ "type": topic, "timestamp": entry.time, "data": data })
}

/// The console's page for the operation or the agent that an entry is about.
pub(super) fn console_url(entry: &Entry, public_url: Option<&str>) -> Option<String> {
    let page = match &entry.event {
        Event::Operation(event) => format!("reviews/{}", event.intent.reference),
        other => format!("agents/{}", other.about().owner?.1),
    };
    Some(format!("{}/console/{page}", public_url?))
}

fn operation_data(event: &OperationEvent) -> Value {
    let intent = &event.intent;
    let groups: BTreeSet<_> = intent.groups().collect();
    let approval_id = (!groups.is_empty()).then(|| intent.approval_id());
    let mut data = json!({
        "operation_id": intent.id,
        "operation_ref": intent.reference,
        "operation_status": event.status,
        "action": intent.action,
        "session_id": intent.session,
        "approval_id": approval_id,
        "approver_groups": groups,
        "approval_status": event.change.approval_status(),
    });
    match &event.change {
        Change::ApprovalRequested { expires_at } => data["expires_at"] = json!(expires_at),
        Change::ApprovalDecided { by, .. } => data["decided_by"] = json!(by.name),
        Change::AttemptCompleted { outcome, .. } => data["outcome_code"] = json!(outcome.code),
        _ => {}
    }
    data
}

/// The bytes that a secret stands for. The official libraries take base64 with or without its padding.
pub(super) fn signing_key(secret: &str) -> Result<Vec<u8>, &'static str> {
    match secret.strip_prefix(SECRET_PREFIX) {
        Some(encoded) => BASE64_STANDARD_NO_PAD
            .decode(encoded.trim_end_matches('='))
            .or(Err("its secret starts with whsec_, and the rest is not base64")),
        None => Ok(secret.into()),
    }
}

/// Signs as Standard Webhooks asks.
pub(super) fn signature(secret: &str, signed: &str) -> Result<String, &'static str> {
    let key = signing_key(secret)?;
    let hmac = Hmac::<Sha256>::new_from_slice(&key).expect("HMAC takes a key of any length");
    let mac = hmac.chain_update(signed).finalize().into_bytes();
    Ok(format!("v1,{}", BASE64.encode(mac)))
}
