//! Turns the end user and the tags in a request's headers into opaque ids, and seals the names that are new.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use talon_domain::call::{AppLabels, LabelsLeftOut};
use talon_domain::ids::{AgentName, OpaqueId};
use talon_domain::policy::Agent;

use super::inspection::CallToDecide;
use crate::admission::share::Share;
use crate::admission::turns::Work;
use crate::error::Fault;
use crate::foundation::Foundation;
use crate::ledger::calls::InspectedCall;
use crate::ledger::service::Ledger;
use crate::people::names::Names;
use crate::refusals::undecided::Undecided;
use crate::requests::http::header_values;
use crate::storage::names::NameKind;
use crate::support::allowance::Allowance;
use crate::support::locked;

/// An agent may bring this many new names at once, and after that one in each interval. A name takes
/// two files, which are kept until it is erased.
const NEW_NAMES_BURST: u32 = 1000;
const NEW_NAME_INTERVAL: Duration = Duration::from_secs(1);

/// An end user or a tag, as an app has sent it.
struct SentName<'a> {
    kind: NameKind,
    text: &'a str,
}

/// Reads the names in a request's headers. A request without any gives an empty list, whoever its agent is.
fn sent_names<'a>(
    headers: &'a [(String, String)],
    agent: &Agent,
) -> Result<Vec<SentName<'a>>, LabelsLeftOut> {
    let end_users = header_values(headers, AppLabels::END_USER_HEADER);
    let end_users = first_names(end_users, 2);
    let tags = header_values(headers, AppLabels::TAGS_HEADER).flat_map(|list| list.split(','));
    let tags = first_names(tags, AppLabels::TAGS_MAX + 1);
    if agent.ignores_client_metadata && !(end_users.is_empty() && tags.is_empty()) {
        return Err(LabelsLeftOut::NotAccepted);
    }
    let are_too_many = end_users.len() > 1 || tags.len() > AppLabels::TAGS_MAX;
    if are_too_many || !end_users.iter().chain(&tags).all(|text| is_valid(text)) {
        return Err(LabelsLeftOut::Invalid);
    }
    let mut names = Vec::new();
    for text in end_users {
        names.push(SentName { kind: NameKind::EndUser(agent.tenant.clone()), text });
    }
    for text in tags {
        names.push(SentName { kind: NameKind::Tag(agent.tenant.clone()), text });
    }
    Ok(names)
}

fn first_names<'a>(values: impl Iterator<Item = &'a str>, count: usize) -> Vec<&'a str> {
    values.map(str::trim).filter(|text| !text.is_empty()).take(count).collect()
}

/// Bytes that were not UTF-8 have been replaced, and two such names could pass for one.
fn is_valid(name: &str) -> bool {
    let is_unfit = |letter: char| letter.is_control() || letter == char::REPLACEMENT_CHARACTER;
    name.len() <= AppLabels::NAME_BYTES_MAX && !name.contains(is_unfit)
}

pub(super) struct Labeller {
    ledger: Arc<Ledger>,
    names: Arc<Names>,
    new_names: Mutex<foldhash::HashMap<AgentName, Allowance>>,
}

impl Labeller {
    pub(super) fn new(foundation: &Foundation) -> Self {
        Self {
            ledger: foundation.ledger.clone(),
            names: foundation.names.clone(),
            new_names: Mutex::default(),
        }
    }

    /// Puts the ids of a request's end user and tags into its claims. `agent` is the policy of its agent.
    pub(super) async fn label(
        &self,
        to_decide: &CallToDecide,
        agent: &Agent,
        inspected: &mut InspectedCall,
    ) -> Result<(), Undecided> {
        // A WebSocket's messages have the claims of its upgrade.
        if to_decide.socket.is_some() {
            return Ok(());
        }
        let labels = &mut inspected.call.claims.labels;
        let sent = sent_names(&to_decide.request.headers, agent).unwrap_or_else(|why| {
            labels.left_out = Some(why);
            Vec::new()
        });
        let mut unknown = Vec::new();
        for name in sent {
            match self.names.remembered(&name.kind, name.text) {
                Some(id) => labels.add(id),
                None => unknown.push(name),
            }
        }
        if unknown.is_empty() {
            return Ok(());
        }
        // Boxed, so that the many calls that never come here do not carry room for it.
        Box::pin(self.label_from_files(&to_decide.share, unknown, inspected)).await
    }

    /// A name is sealed only for a call that the writer would allow, so a denied agent stores nothing.
    async fn label_from_files(
        &self,
        share: &Share,
        names: Vec<SentName<'_>>,
        inspected: &mut InspectedCall,
    ) -> Result<(), Undecided> {
        let turn = share.turn(Work::Storage).await?;
        let mut new = Vec::new();
        for name in names {
            match self.names.find(&name.kind, name.text).await.map_err(unavailable)? {
                Some(id) => inspected.call.claims.labels.add(id),
                None => new.push(name),
            }
        }
        drop(turn);
        if new.is_empty() {
            return Ok(());
        }
        self.ledger.engine().check_room()?;
        let would_pass = self.ledger.would_allow(share, inspected).await.map_err(unavailable)?;
        let labels = &mut inspected.call.claims.labels;
        let Some(agent) = inspected.agent.as_ref().filter(|_| would_pass) else {
            labels.left_out = Some(LabelsLeftOut::NewInDeniedCall);
            return Ok(());
        };
        let _turn = share.turn(Work::Storage).await?;
        for name in new {
            if !self.may_add_a_name(agent) {
                labels.left_out = Some(LabelsLeftOut::TooManyNewNames);
                break;
            }
            labels.add(self.seal(&name).await.map_err(unavailable)?);
        }
        Ok(())
    }

    fn may_add_a_name(&self, agent: &AgentName) -> bool {
        let full = || Allowance::new(NEW_NAMES_BURST, NEW_NAME_INTERVAL);
        locked(&self.new_names).entry(agent.clone()).or_insert_with(full).take()
    }

    async fn seal(&self, name: &SentName<'_>) -> Result<OpaqueId, Fault> {
        let id = self.names.find_or_add(&name.kind, name.text).await?;
        // A name is remembered once it has been found, so its next call reads no file.
        self.names.find(&name.kind, name.text).await?;
        Ok(id)
    }
}

fn unavailable(fault: Fault) -> Undecided {
    tracing::error!("cannot read or store the name of an end user or a tag: {fault}");
    Undecided::LogUnavailable
}
