//! Turns the arguments that an agent wrote into those that are bound, by giving its pseudonyms their values.

use std::sync::Arc;

use serde_json::Value;
use talon_domain::action::{Arguments, Operation, PLAN_ACTION};
use talon_domain::call::Claims;
use talon_domain::encoding::to_cbor;
use talon_domain::flow::TracedCall;
use talon_domain::ids::{Digest, Owner};
use talon_domain::run::Task;
use talon_inspect::{Detectors, Echoes, Pseudonyms};

use super::establish::{NewOperation, Origin};
use super::media::text_in;
use super::service::Actions;
use crate::admission::share::Share;
use crate::admission::turns::Work;
use crate::error::Fault;
use crate::policy::active::Active;
use crate::requests::claims;
use crate::storage::contents::Audience;
use crate::storage::keyring::DigestOf;
use crate::storage::pseudonyms::{ShownValues, ValueScope};

/// Each kind of literal takes a pass over the arguments. Any beyond these counts as a lost value.
const LITERALS_MAX: usize = 64;

/// Which placeholders a call's arguments still hold, once its pseudonyms have their values.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum PlaceholdersLeft {
    None,
    /// Only such as a reply to this session held of its own.
    Literal,
    /// One at least stands for a value that is lost.
    Unknown,
}

impl PlaceholdersLeft {
    fn unknown_if(has_placeholder: bool) -> Self {
        if has_placeholder { Self::Unknown } else { Self::None }
    }
}

/// A new operation with all that is known of it before policy has its say.
pub(super) struct PreparedCall<'a> {
    pub(super) new: &'a NewOperation,
    pub(super) origin: Origin<'a>,
    pub(super) claims: Claims,
    /// These differ from the written arguments, if any pseudonym had a value.
    pub(super) restored: Option<Arguments>,
    pub(super) placeholders: PlaceholdersLeft,
    /// Identical calls of one agent have the same digest.
    pub(super) digest: Digest,
    /// Where its arguments came from, if it is a run's call that flow rules cover.
    pub(super) traced: Option<TracedCall>,
}

impl PreparedCall<'_> {
    /// The arguments that are checked, reviewed and sent.
    pub(super) fn arguments(&self) -> &Arguments {
        self.restored.as_ref().unwrap_or(&self.new.arguments)
    }

    /// A schema's refusal names keys and never values. It must not name a key that was a pseudonym.
    pub(super) fn without_restored_keys(&self, fault: Fault) -> Fault {
        match fault {
            Fault::Unacceptable { code: code @ "action_schema_invalid", .. }
                if !have_the_same_keys(self.arguments().value(), self.new.arguments.value()) =>
            {
                let message =
                    "with the values of their pseudonyms, the arguments do not fit the schema";
                Fault::Unacceptable { code, message: message.into() }
            }
            other => other,
        }
    }

    /// The arguments as the agent wrote them, unless they are the same.
    pub(super) fn as_written(&self) -> Option<&Arguments> {
        self.restored.as_ref().map(|_| &self.new.arguments)
    }
}

/// A file that was redacted inside its base64 may be sent back so. No value is restored there.
fn has_placeholder_in_base64(value: &Value, detectors: &Detectors) -> bool {
    let has_one = |inner| has_placeholder_in_base64(inner, detectors);
    match value {
        Value::String(text) => {
            text_in(text).is_some_and(|decoded| detectors.has_placeholder(&decoded))
        }
        Value::Array(items) => items.iter().any(has_one),
        Value::Object(members) => members.values().any(has_one),
        _ => false,
    }
}

fn have_the_same_keys(restored: &Value, written: &Value) -> bool {
    match restored {
        Value::Object(members) => members.iter().all(|(key, member)| {
            written.get(key).is_some_and(|as_written| have_the_same_keys(member, as_written))
        }),
        Value::Array(items) => {
            items.iter().enumerate().all(|(index, item)| have_the_same_keys(item, &written[index]))
        }
        _ => true,
    }
}

impl Actions {
    pub(super) async fn prepare<'a>(
        &self,
        owner: &Owner,
        new: &'a NewOperation,
        origin: Origin<'a>,
    ) -> Result<PreparedCall<'a>, Fault> {
        let active = self.policy.active()?;
        let claims = self.claims_of(origin, &active, owner);
        let (json, mut placeholders) = self.restore(active.clone(), owner, &claims, new).await?;
        let detectors = active.detectors(&owner.agent);
        if active.redacts_for(&owner.agent)
            && has_placeholder_in_base64(new.arguments.value(), detectors)
        {
            placeholders = PlaceholdersLeft::Unknown;
        }
        let restored = json.map(|json| Arguments::parse(&json)).transpose().map_err(|fault| {
            let message = format!("with the values of their pseudonyms, {fault}");
            Fault::Unacceptable { code: "action_schema_invalid", message }
        })?;
        let arguments = restored.as_ref().unwrap_or(&new.arguments);
        let digest = self
            .keyring
            .digest(DigestOf::Call, &to_cbor(&(owner, &new.action, arguments.as_str())));
        Ok(PreparedCall { new, origin, claims, restored, placeholders, digest, traced: None })
    }

    fn claims_of(&self, origin: Origin<'_>, active: &Active, owner: &Owner) -> Claims {
        match (origin, active.generation.agent(&owner.agent)) {
            (Origin::Run(run), _) => Claims::of_run(run),
            (Origin::Caller(headers), Some(agent)) => {
                claims::read(headers, agent, active.detectors(&owner.agent), &self.keyring)
            }
            (Origin::Caller(_), None) => Claims::default(),
        }
    }

    /// Gives the arguments as JSON text if any pseudonym in them has a value.
    async fn restore(
        &self,
        active: Arc<Active>,
        owner: &Owner,
        claims: &Claims,
        new: &NewOperation,
    ) -> Result<(Option<String>, PlaceholdersLeft), Fault> {
        // A plan is only read, and without redaction a text in brackets is the agent's own.
        if new.action.as_str() == PLAN_ACTION || !active.redacts_for(&owner.agent) {
            return Ok((None, PlaceholdersLeft::None));
        }
        if !active.uses_pseudonyms(&owner.agent) {
            let has_placeholder =
                active.detectors(&owner.agent).has_placeholder(new.arguments.as_str());
            return Ok((None, PlaceholdersLeft::unknown_if(has_placeholder)));
        }
        let store = self.pseudonyms.clone();
        let scope =
            ValueScope { owner: owner.clone(), session: claims.asserted_session().cloned() };
        let written = new.arguments.as_str().to_owned();
        let restoring = move || {
            let shown = store.of_session(&scope)?;
            Ok(restore_from(&shown, active.detectors(&scope.owner.agent), &written))
        };
        self.admission.share_of_agent(&owner.agent).in_turn(Work::Storage, restoring).await?
    }

    /// The pseudonyms that a run's results have shown its model, if its agent has pseudonyms.
    pub(crate) async fn pseudonyms_of_run(&self, task: &Task) -> Result<Option<Pseudonyms>, Fault> {
        if !self.policy.active()?.uses_pseudonyms(&task.owner.agent) {
            return Ok(None);
        }
        let store = self.pseudonyms.clone();
        let session = Claims::of_run(task.id).asserted_session().cloned();
        let scope = ValueScope { owner: task.owner.clone(), session };
        let share = self.admission.share_of_agent(&task.owner.agent);
        let shown = share.in_turn(Work::Storage, move || store.of_session(&scope)).await??;
        Ok(Some(shown.pseudonyms))
    }

    /// The values that were put into an operation's arguments, so that its reply can be kept from showing them.
    pub(super) async fn echoes_of(
        &self,
        share: &Share,
        operation: &Operation,
    ) -> Result<Option<Echoes>, Fault> {
        if operation.facts.as_written.is_none() {
            return Ok(None);
        }
        let contents = self.contents.clone();
        let store = self.pseudonyms.clone();
        let intent = operation.intent.clone();
        let finding = move || {
            let Some((written, _)) = contents.arguments_for(Audience::Owner, &intent)? else {
                return Ok(None);
            };
            let shown = store.of_session(&ValueScope::of(&intent))?;
            Ok(shown.pseudonyms.echoes_of(written.as_str()))
        };
        share.in_turn(Work::Storage, finding).await?
    }
}

fn restore_from(
    shown: &ShownValues,
    detectors: &Detectors,
    written: &str,
) -> (Option<String>, PlaceholdersLeft) {
    let restored = shown.pseudonyms.restore_in_arguments(detectors, written);
    if !restored.has_placeholder || shown.literals.is_empty() {
        return (restored.json, PlaceholdersLeft::unknown_if(restored.has_placeholder));
    }
    let mut without_literals = written.to_owned();
    let written_literals = detectors.plain_placeholders_in(written);
    for literal in written_literals.intersection(&shown.literals).take(LITERALS_MAX) {
        without_literals = without_literals.replace(literal, " ");
    }
    let has_another =
        shown.pseudonyms.restore_in_arguments(detectors, &without_literals).has_placeholder;
    (restored.json, if has_another { PlaceholdersLeft::Unknown } else { PlaceholdersLeft::Literal })
}
