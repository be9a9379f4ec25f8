//! Reads OpenShell's OCSF export, and tells its own containment from its middlewares' verdicts.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use talon_domain::time::Timestamp;
use talon_runtime::Reported;

/// The classes of process, network, HTTP and SSH activity. A detection finding only repeats one of
/// these.
const ACTIVITY_CLASSES: [u64; 4] = [1007, 4001, 4002, 4007];
const DENIED_ACTION_ID: u64 = 2;
/// A supervisor has the sandbox's id in the first place from OpenShell 0.1.8, and in the second before
/// that. The gateway has it in the third.
const SANDBOX_ID_PLACES: [&str; 3] =
    ["/device/container/uid", "/container/uid", "/unmapped/sandbox_id"];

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

/// Reads one line of the export. It gives the denial that OpenShell made by itself, or else the
/// reason why the line is not imported.
pub fn denial_in(line: &str) -> Result<Reported<'_>, LineResult> {
    let line = without_log_prefix(line).trim();
    let event = OcsfEvent(serde_json::from_str(line).or(Err(LineResult::Unreadable))?);
    let class = event.number("/class_uid").ok_or(LineResult::Unreadable)?;
    if !event.is_denial() || !ACTIVITY_CLASSES.contains(&class) {
        return Err(LineResult::NoDenial);
    }
    if event.is_middleware_verdict() {
        return Err(LineResult::MiddlewareVerdict);
    }
    let sandbox_id = event.sandbox_id().ok_or(LineResult::NoSandbox)?;
    let sandbox = sandbox_id.parse().or(Err(LineResult::NoSandbox))?;
    let micros = event.time_in_micros().ok_or(LineResult::Unreadable)?;
    let host = event.host();
    let port = event.number("/dst_endpoint/port").and_then(|port| port.try_into().ok());
    // Some builds put the sandbox's id where the event's belongs, so that id alone is not enough.
    let identity = json!([
        event.text("/metadata/uid"),
        sandbox,
        micros,
        class,
        host,
        port,
        event.number("/actor/process/pid"),
        event.text("/message")
    ]);
    Ok(Reported {
        line,
        identity: identity.to_string(),
        sandbox,
        occurred_at: Timestamp::from_micros(micros),
        host: host.map(String::from),
        port,
        process: event.text("/actor/process/name").map(String::from),
        rule: event.text("/firewall_rule/name").map(String::from),
    })
}

/// On its standard error, OpenShell writes a marker before each event.
fn without_log_prefix(line: &str) -> &str {
    match line.split_once("OCSF-JSON ") {
        Some((before, object)) if !before.contains('{') => object,
        _ => line,
    }
}

struct OcsfEvent(Value);

impl OcsfEvent {
    /// OpenShell writes an empty text or a dash for what it does not know.
    fn text(&self, pointer: &str) -> Option<&str> {
        self.0.pointer(pointer)?.as_str().filter(|text| !matches!(*text, "" | "-"))
    }

    fn number(&self, pointer: &str) -> Option<u64> {
        self.0.pointer(pointer)?.as_u64()
    }

    fn is_denial(&self) -> bool {
        match self.number("/action_id") {
            Some(action_id) => action_id == DENIED_ACTION_ID,
            None => self.text("/action") == Some("Denied"),
        }
    }

    fn is_middleware_verdict(&self) -> bool {
        self.text("/firewall_rule/type").is_some_and(|kind| kind.ends_with("middleware"))
            || self.text("/status_detail").is_some_and(|detail| detail.starts_with("middleware_"))
    }

    fn sandbox_id(&self) -> Option<&str> {
        SANDBOX_ID_PLACES.into_iter().find_map(|pointer| self.text(pointer))
    }

    fn time_in_micros(&self) -> Option<i64> {
        let millis = i64::try_from(self.number("/time")?).ok()?;
        millis.checked_mul(1000)
    }

    fn host(&self) -> Option<&str> {
        self.text("/dst_endpoint/domain")
            .or(self.text("/dst_endpoint/ip"))
            .or(self.text("/http_request/url/hostname"))
    }
}
