//! Records what a runtime says that it denied.

use sha2::{Digest as _, Sha256};
use talon_domain::{
    Attribution, Command, Digest, Event, ExternalDenial, Host, InputDigest, RuntimeRef, Timestamp,
};

use crate::keyring::Purpose;
use crate::{Fault, Talon};

/// A denial as an adapter read it. The sandbox has shaped some of this text.
pub struct Reported<'a> {
    pub line: &'a str,
    /// The same for every copy of the event, and for no other.
    pub identity: String,
    pub sandbox: RuntimeRef,
    pub occurred_at: Timestamp,
    pub host: Option<String>,
    pub port: Option<u16>,
    pub process: Option<String>,
    pub rule: Option<String>,
}

impl Talon {
    /// Says for each whose it is, or why it adds nothing.
    pub async fn import(
        &self,
        reported: Vec<Reported<'_>>,
        runtime: Option<RuntimeRef>,
        dry_run: bool,
    ) -> Result<Vec<(Digest, Attribution)>, Fault> {
        let active = self.active()?;
        let name =
            |text: Option<String>| text.filter(|it| !active.baseline.finds_in(it))?.parse().ok();
        // The address of a server that was dialled is the main fact of its denial.
        let destination = |it: Host| match it.as_str().parse::<std::net::IpAddr>() {
            Ok(_) => Some(it),
            Err(_) => Some(active.fit_for_the_log(it)).filter(|it| *it != Host::withheld()),
        };
        let fit = |it: Reported<'_>| ExternalDenial {
            id: self.keyring.digest(Purpose::ExternalEvent, it.identity.as_bytes()),
            receipt: InputDigest(Sha256::digest(it.line).into()),
            runtime: runtime.clone(),
            sandbox: it.sandbox,
            occurred_at: it.occurred_at,
            host: it.host.and_then(|it| it.to_lowercase().parse().ok()).and_then(destination),
            port: it.port,
            process: name(it.process),
            rule: name(it.rule),
        };
        let denials: Vec<_> = reported.into_iter().map(fit).collect();
        let (generation, asked) = (active.generation.clone(), denials.clone());
        let attribute = move |state: &mut _| {
            asked.iter().map(|it| (it.id, it.attribute(&generation, state))).collect()
        };
        let mut outcomes: Vec<_> = self.engine.peek(attribute).await?;
        if !dry_run {
            let mut added =
                self.engine.submit(Command::Import(denials)).await?.into_iter().peekable();
            for (id, outcome) in outcomes.iter_mut().filter(|it| matches!(it.1, Attribution::To(_)))
            {
                if added.next_if(|it| matches!(&it.event, Event::ExternalDenied { denial, .. } if denial.id == *id)).is_none() {
                    *outcome = Attribution::ImportedBefore;
                }
            }
        }
        Ok(outcomes)
    }
}
