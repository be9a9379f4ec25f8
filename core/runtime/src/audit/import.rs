//! Records what a runtime says that it denied.

use std::net::IpAddr;

use sha2::{Digest as _, Sha256};
use talon_domain::access::Administrator;
use talon_domain::denial::{Attribution, ExternalDenial};
use talon_domain::ids::{Digest, Host, InputDigest, RuntimeRef};
use talon_domain::time::Timestamp;

use super::service::Audit;
use crate::error::Fault;
use crate::permits::rules::AdminPermit;
use crate::policy::active::Active;
use crate::storage::keyring::DigestOf;

/// A denial as an adapter read it. The sandbox has shaped some of this text, so whatever reads as
/// personal data is left out of the log.
pub struct Reported<'a> {
    /// The runtime's own line. The log keeps its digest.
    pub line: &'a str,
    /// This is the same for every copy of the event, and for no other.
    pub identity: String,
    pub sandbox: RuntimeRef,
    pub occurred_at: Timestamp,
    /// The host that the sandbox tried to reach.
    pub host: Option<String>,
    pub port: Option<u16>,
    /// The program that tried.
    pub process: Option<String>,
    /// The runtime's rule that denied it.
    pub rule: Option<String>,
}

/// A runtime's denials, and what to do with them.
pub struct Import<'a> {
    pub denials: Vec<Reported<'a>>,
    /// The runtime that they come from, if the operator names it.
    pub runtime: Option<RuntimeRef>,
    /// With this, nothing is recorded.
    pub dry_run: bool,
}

/// What has become of one denial.
pub struct ImportedDenial {
    /// This is the same for every copy of the denial.
    pub id: Digest,
    /// Whose it is, or why it adds nothing.
    pub attribution: Attribution,
}

impl Audit {
    /// Records each denial once, however often it is imported. The results come in the same order.
    pub async fn import(
        &self,
        permit: &AdminPermit,
        import: Import<'_>,
    ) -> Result<Vec<ImportedDenial>, Fault> {
        self.import_denials(permit.administrator(), import).await
    }

    pub(crate) async fn import_denials(
        &self,
        by: Administrator,
        import: Import<'_>,
    ) -> Result<Vec<ImportedDenial>, Fault> {
        let active = self.policy.active()?;
        let mut denials = Vec::new();
        for reported in import.denials {
            denials.push(self.fit_for_the_log(&active, reported, import.runtime.clone()));
        }
        let generation = active.generation.clone();
        let to_attribute = denials.clone();
        let results = self.ledger.look_up(move |state| {
            let result_of = |denial: &ExternalDenial| ImportedDenial {
                id: denial.id,
                attribution: denial.attribute(&generation, state),
            };
            to_attribute.iter().map(result_of).collect::<Vec<_>>()
        });
        let mut results = results.await?;
        if import.dry_run {
            return Ok(results);
        }
        // A denial that the writer has left out came twice, or another import has just added it.
        let mut added = self.ledger.import_denials(by, denials).await?.into_iter().peekable();
        for result in &mut results {
            if matches!(result.attribution, Attribution::To(_))
                && added.next_if_eq(&result.id).is_none()
            {
                result.attribution = Attribution::ImportedBefore;
            }
        }
        Ok(results)
    }

    fn fit_for_the_log(
        &self,
        active: &Active,
        reported: Reported<'_>,
        runtime: Option<RuntimeRef>,
    ) -> ExternalDenial {
        ExternalDenial {
            id: self.keyring.digest(DigestOf::ExternalEvent, reported.identity.as_bytes()),
            receipt: InputDigest(Sha256::digest(reported.line).into()),
            runtime,
            sandbox: reported.sandbox,
            occurred_at: reported.occurred_at,
            host: reported.host.and_then(|host| fit_host(active, &host)),
            port: reported.port,
            process: reported.process.and_then(|process| active.name_for_the_log(&process)),
            rule: reported.rule.and_then(|rule| active.name_for_the_log(&rule)),
        }
    }
}

fn fit_host(active: &Active, text: &str) -> Option<Host> {
    let host: Host = text.to_lowercase().parse().ok()?;
    // The address of a server that was dialled is the main fact of its denial.
    if host.as_str().parse::<IpAddr>().is_ok() {
        return Some(host);
    }
    let host = active.fit_for_the_log(host);
    (host != Host::withheld()).then_some(host)
}
