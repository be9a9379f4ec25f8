//! Agents' keys, with when each was last used, and the people who hold them or sign in.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use talon_domain::access::{AgentKey, KeyStatus, Rights, Standing, UsedKey};
use talon_domain::action::Change;
use talon_domain::call::BindingSource;
use talon_domain::event::{Entry, Event};
use talon_domain::ids::{AgentKeyId, AgentName, OpaqueId, Owner, PersonId, SecretName, TenantId};
use talon_domain::policy::Generation;
use talon_domain::run::RunChange;
use talon_domain::state::{Key, Row, Rows, VaultEntry};
use talon_domain::time::Timestamp;
use talon_engine::{EngineError, Fold, Reader, RowCache, State};

use crate::names::{Names, WithNames};
use crate::views::views;

views! {
    /// One of an agent's keys, without the key itself.
    struct KeyView {
        id: AgentKeyId,
        tenant_id: TenantId,
        agent_id: AgentName,
        status: KeyStatus,
        #[optional]
        holder: Option<PersonId>,
        /// Absent once the holder has been erased.
        #[optional]
        holder_name: String,
        /// Its holder made it, so it works only while their groups may use the agent.
        #[optional]
        self_issued: bool,
        /// The vault entry, if this is the key that the agent's file names.
        #[optional]
        secret_name: Option<SecretName>,
        issued_at: Timestamp,
        #[optional]
        expires_at: Option<Timestamp>,
        #[optional]
        revoked_at: Option<Timestamp>,
        /// Its latest model call, new operation or new run, whether allowed or denied.
        #[optional]
        last_used_at: Option<Timestamp>,
    }
    /// Someone who has signed in, or has been issued a key.
    struct PersonView {
        id: PersonId,
        /// Absent once they have been erased.
        #[optional]
        name: String,
        /// What the identity provider's groups gave them when it was last asked.
        rights: Rights,
        #[optional]
        last_signed_in_at: Option<Timestamp>,
        /// Unless the provider confirms their rights again, their sign-ins end then.
        #[optional]
        confirmed_until: Option<Timestamp>,
        /// How many of their keys are neither revoked nor expired.
        keys: u32,
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct LastUse(Timestamp);

impl Row for LastUse {
    const TABLE: u8 = b'u';
}

impl LastUse {
    fn key(id: AgentKeyId) -> Key<Self> {
        Key::all().bytes(id)
    }
}

/// The fold that notes when each key was last used.
pub struct Keys;

impl Fold for Keys {
    const NAME: &'static str = "keys";
    const VERSION: u32 = 1;

    fn apply(rows: &mut RowCache, entry: &Entry) {
        if let Some(key) = presented_key(&entry.event) {
            rows.put(LastUse::key(key.id), LastUse(entry.time));
        }
    }
}

/// The key that was presented for an event. A run's own steps name the key that started it, and do not
/// count.
fn presented_key(event: &Event) -> Option<UsedKey> {
    if let Event::CallDecided(decided) = event {
        return decided
            .caller
            .as_ref()
            .filter(|caller| caller.binding == BindingSource::AgentKey)?
            .key;
    }
    if let Event::Run(step) = event {
        return step.task.key.filter(|_| matches!(step.change, RunChange::Started { .. }));
    }
    let step = event.operation()?;
    let is_new = matches!(step.change, Change::Established { .. }) && step.intent.run.is_none();
    step.intent.key.filter(|_| is_new)
}

impl Keys {
    /// The keys that were ever issued for an agent, the oldest first.
    pub fn issued_for(reader: &Reader, agent: &AgentName) -> Result<Vec<AgentKey>, EngineError> {
        let mut keys: Vec<_> =
            reader.fold::<State>().under(AgentKey::keys_of(agent)).collect::<Result<_, _>>()?;
        keys.sort_by_key(|key| key.issued_at);
        Ok(keys)
    }

    /// Shows an issued key, whose status the caller has worked out.
    pub fn view(reader: &Reader, key: AgentKey, status: KeyStatus) -> Result<KeyView, EngineError> {
        Ok(KeyView {
            holder: key.holder,
            self_issued: key.self_issued,
            expires_at: key.expires_at,
            revoked_at: key.revoked_at,
            ..Self::plain_view(reader, key.id(), key.owner, status, key.issued_at)?
        })
    }

    /// The vault entry that an agent's file names as its key, if the vault has it.
    pub fn in_the_vault(
        reader: &Reader,
        generation: &Generation,
        agent: &AgentName,
    ) -> Result<Option<VaultEntry>, EngineError> {
        let Some(name) = generation.agent(agent).and_then(|agent| agent.key.as_ref()) else {
            return Ok(None);
        };
        reader.fold::<State>().get(&VaultEntry::key(name))
    }

    /// Shows the key in a vault entry, whose status the caller has worked out.
    pub fn view_of_secret(
        reader: &Reader,
        entry: VaultEntry,
        owner: Owner,
        status: KeyStatus,
    ) -> Result<KeyView, EngineError> {
        let id = AgentKeyId::of(entry.secret.fingerprint);
        let view = Self::plain_view(reader, id, owner, status, entry.set_at)?;
        Ok(KeyView { secret_name: Some(entry.secret.name), ..view })
    }

    fn plain_view(
        reader: &Reader,
        id: AgentKeyId,
        owner: Owner,
        status: KeyStatus,
        issued_at: Timestamp,
    ) -> Result<KeyView, EngineError> {
        let last_use = reader.fold::<Self>().get(&LastUse::key(id))?;
        Ok(KeyView {
            id,
            tenant_id: owner.tenant,
            agent_id: owner.agent,
            status,
            holder: None,
            holder_name: String::new(),
            self_issued: false,
            secret_name: None,
            issued_at,
            expires_at: None,
            revoked_at: None,
            last_used_at: last_use.map(|LastUse(at)| at),
        })
    }

    /// Everyone who has signed in or been issued a key, in no useful order.
    pub fn people(reader: &Reader, now: Timestamp) -> Result<Vec<PersonView>, EngineError> {
        let state = reader.fold::<State>();
        let mut people = BTreeMap::new();
        for standing in state.under(Key::<Standing>::all()) {
            let standing = standing?;
            let view = PersonView {
                last_signed_in_at: Some(standing.signed_in_at),
                confirmed_until: standing
                    .is_confirmed(now)
                    .then_some(standing.confirmed.sign_ins_until),
                rights: standing.rights,
                ..PersonView::of(standing.person)
            };
            people.insert(standing.person, view);
        }
        for key in state.under(Key::<AgentKey>::all()) {
            let key = key?;
            let Some(holder) = key.holder else { continue };
            let person = people.entry(holder).or_insert_with(|| PersonView::of(holder));
            person.keys += u32::from(key.revoked_at.is_none() && !key.has_expired(now));
        }
        Ok(people.into_values().collect())
    }
}

impl PersonView {
    fn of(id: PersonId) -> Self {
        Self {
            id,
            name: String::new(),
            rights: Rights::default(),
            last_signed_in_at: None,
            confirmed_until: None,
            keys: 0,
        }
    }
}

impl WithNames for KeyView {
    fn opaque_ids(&self) -> BTreeSet<OpaqueId> {
        self.holder.into_iter().map(OpaqueId::from).collect()
    }

    fn set_names(&mut self, names: Names) {
        self.holder_name = names.into_values().next().unwrap_or_default();
    }
}

impl WithNames for PersonView {
    fn opaque_ids(&self) -> BTreeSet<OpaqueId> {
        [self.id.into()].into()
    }

    fn set_names(&mut self, names: Names) {
        self.name = names.into_values().next().unwrap_or_default();
    }
}
