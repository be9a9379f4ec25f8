//! Turns the arguments that an agent wrote into those that are bound, by giving its pseudonyms their values.

use serde_json::Value;
use talon_domain::action::{Arguments, PLAN_ACTION};
use talon_domain::call::Claims;
use talon_domain::encoding::to_cbor;
use talon_domain::ids::{Digest, Owner};
use talon_inspect::RestoredArguments;

use super::establish::{NewOperation, Origin};
use super::service::Actions;
use crate::admission::turns::Work;
use crate::error::Fault;
use crate::policy::active::Active;
use crate::requests::claims;
use crate::storage::keyring::DigestOf;
use crate::storage::pseudonyms::ValueScope;

/// A new operation with all that is known of it before policy has its say.
pub(super) struct PreparedCall<'a> {
    pub(super) new: &'a NewOperation,
    pub(super) origin: Origin<'a>,
    pub(super) claims: Claims,
    /// These differ from the written arguments, if any pseudonym had a value.
    pub(super) restored: Option<Arguments>,
    pub(super) has_placeholder: bool,
    /// Identical calls of one agent have the same digest.
    pub(super) digest: Digest,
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
        let RestoredArguments { json, has_placeholder } = self.restore(owner, &claims, new).await?;
        let restored = json.map(|json| Arguments::parse(&json)).transpose().map_err(|fault| {
            let message = format!("with the values of their pseudonyms, {fault}");
            Fault::Unacceptable { code: "action_schema_invalid", message }
        })?;
        let arguments = restored.as_ref().unwrap_or(&new.arguments);
        let digest = self
            .keyring
            .digest(DigestOf::Call, &to_cbor(&(owner, &new.action, arguments.as_str())));
        Ok(PreparedCall { new, origin, claims, restored, has_placeholder, digest })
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

    async fn restore(
        &self,
        owner: &Owner,
        claims: &Claims,
        new: &NewOperation,
    ) -> Result<RestoredArguments, Fault> {
        let active = self.policy.active()?;
        // A plan is only read, and without redaction a text in brackets is the agent's own.
        if new.action.as_str() == PLAN_ACTION || !active.redacts_for(&owner.agent) {
            return Ok(RestoredArguments { json: None, has_placeholder: false });
        }
        if !active.uses_pseudonyms(&owner.agent) {
            let has_placeholder =
                active.detectors(&owner.agent).has_placeholder(new.arguments.as_str());
            return Ok(RestoredArguments { json: None, has_placeholder });
        }
        let store = self.pseudonyms.clone();
        let scope =
            ValueScope { owner: owner.clone(), session: claims.asserted_session().cloned() };
        let written = new.arguments.as_str().to_owned();
        let restoring = move || {
            let detectors = active.detectors(&scope.owner.agent);
            Ok(store.of_session(&scope)?.restore_in_arguments(detectors, &written))
        };
        self.admission.share_of_agent(&owner.agent).in_turn(Work::Storage, restoring).await?
    }
}
