//! Reads OpenShell's OCSF export, and tells its own containment from its middlewares' verdicts.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use talon_domain::Timestamp;
use talon_runtime::Reported;

/// Process, network, HTTP and SSH activity. A detection finding repeats one of these.
const CLASSES: [u64; 4] = [1007, 4001, 4002, 4007];
const DENIED: u64 = 2;

/// What became of one line.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum LineResult {
    Imported,
    ImportedBefore,
    NoDenial,
    MiddlewareVerdict,
    UnboundSandbox,
    NoSandbox,
    Unreadable,
}

pub fn denial_in(line: &str) -> Result<Reported<'_>, LineResult> {
    let on_stderr = line.split_once("OCSF-JSON ").filter(|(before, _)| !before.contains('{'));
    let line = on_stderr.map_or(line, |(_, object)| object).trim();
    let event: Value = serde_json::from_str(line).or(Err(LineResult::Unreadable))?;
    let text = |pointer| {
        event.pointer(pointer).and_then(Value::as_str).filter(|it| !["", "-"].contains(it))
    };
    let number = |pointer| event.pointer(pointer).and_then(Value::as_u64);
    let class = number("/class_uid").ok_or(LineResult::Unreadable)?;
    let is_denied =
        number("/action_id").map_or(text("/action") == Some("Denied"), |it| it == DENIED);
    if !is_denied || !CLASSES.contains(&class) {
        return Err(LineResult::NoDenial);
    }
    if text("/firewall_rule/type").is_some_and(|it| it.ends_with("middleware"))
        || text("/status_detail").is_some_and(|it| it.starts_with("middleware_"))
    {
        return Err(LineResult::MiddlewareVerdict);
    }
    let sandbox =
        text("/container/uid").and_then(|it| it.parse().ok()).ok_or(LineResult::NoSandbox)?;
    let micros = number("/time")
        .and_then(|it| i64::try_from(it).ok()?.checked_mul(1000))
        .ok_or(LineResult::Unreadable)?;
    let host = text("/dst_endpoint/domain")
        .or(text("/dst_endpoint/ip"))
        .or(text("/http_request/url/hostname"));
    let port = number("/dst_endpoint/port").and_then(|it| it.try_into().ok());
    // Some builds put the sandbox's id where the event's belongs.
    let identity = json!([
        text("/metadata/uid"),
        sandbox,
        micros,
        class,
        host,
        port,
        number("/actor/process/pid"),
        text("/message")
    ]);
    let [host, process, rule] = [host, text("/actor/process/name"), text("/firewall_rule/name")]
        .map(|it| it.map(str::to_owned));
    Ok(Reported {
        line,
        identity: identity.to_string(),
        sandbox,
        occurred_at: Timestamp::from_micros(micros),
        host,
        port,
        process,
        rule,
    })
}
