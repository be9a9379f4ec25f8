//! Keeps a short row for each operation that may need a person, so that the inbox can count and search
//! them all without loading any.

use serde::{Deserialize, Serialize};
use talon_domain::access::Scope;
use talon_domain::action::{Change, Operation, OperationEvent, OperationStatus};
use talon_domain::event::Entry;
use talon_domain::ids::{
    ActionName, CredentialId, Group, OperationId, OperationRef, Owner, Seq, Token,
};
use talon_domain::state::{Key, Row, Rows};
use talon_domain::time::Timestamp;
use talon_engine::{EngineError, Reader, RowCache};

use super::fold::Operations;
use crate::listing::{Selection, owners_in};
use crate::page::Page;

/// What an operation waits for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum WaitsFor {
    Approval,
    /// Its outcome is unknown.
    Reconciliation,
    /// Its agent may make an attempt, unless the log has been restored since. Only those that a restore
    /// holds are ever listed.
    ReleaseFromHold,
}

/// An operation or a plan that waits for a person.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Waiting {
    pub waits_for: WaitsFor,
    pub reference: OperationRef,
    pub id: OperationId,
    pub owner: Owner,
    pub action: ActionName,
    pub session: Option<Token>,
    /// The groups that may decide it. Any approver may if there are none.
    pub groups: Vec<Group>,
    /// Those who have approved it, whether or not that still counts.
    pub approved_by: Vec<CredentialId>,
    /// The record and the time at which it began to wait for this.
    pub seq: Seq,
    pub since: Timestamp,
}

impl Row for Waiting {
    const TABLE: u8 = b'w';
}

/// Where an operation's [`Waiting`] row is, and what that row must carry over.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct WaitingPlace {
    waits_for: Option<WaitsFor>,
    /// The record since which the log is known to hold all that happened to the operation.
    known_since: Seq,
    is_erased: bool,
}

/// The latest record at which a successor log began.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
struct Restored {
    seq: Seq,
    at: Timestamp,
}

impl Row for Restored {
    const TABLE: u8 = b'r';
}

fn keys_of(waits_for: WaitsFor, owner: &Owner) -> Key<Waiting> {
    Key::all().bytes([waits_for as u8]).text(&owner.tenant).text(&owner.agent)
}

impl WaitingPlace {
    fn key(&self, owner: &Owner) -> Option<Key<Waiting>> {
        Some(keys_of(self.waits_for?, owner).number(self.known_since))
    }
}

fn waits_for(event: &OperationEvent, is_erased: bool) -> Option<WaitsFor> {
    // A plan has no effect, and an operation whose arguments are erased can have none any more.
    let may_be_attempted = event.intent.plan.is_none() && !is_erased;
    match event.status {
        OperationStatus::AwaitingApproval => Some(WaitsFor::Approval),
        OperationStatus::Unknown => Some(WaitsFor::Reconciliation),
        OperationStatus::Authorized | OperationStatus::Failed if may_be_attempted => {
            Some(WaitsFor::ReleaseFromHold)
        }
        _ => None,
    }
}

pub(super) fn note_restore(rows: &mut RowCache, entry: &Entry) {
    rows.put(Key::all(), Restored { seq: entry.seq, at: entry.time });
}

/// Moves an operation's row to where it belongs after an event.
pub(super) fn refile(
    rows: &mut RowCache,
    place: &mut WaitingPlace,
    event: &OperationEvent,
    entry: &Entry,
) {
    let intent = &event.intent;
    let mut before = None;
    if let Some(key) = place.key(&intent.owner) {
        before = rows.get(&key);
        rows.remove(key);
    }
    place.is_erased |= event.change == Change::Erased;
    place.waits_for = waits_for(event, place.is_erased);
    if matches!(event.change, Change::Established { .. } | Change::Reconciled { .. }) {
        place.known_since = entry.seq;
    }
    let Some((waits_for, key)) = place.waits_for.zip(place.key(&intent.owner)) else { return };

    let still_waiting = before.filter(|before| before.waits_for == waits_for);
    let mut waiting = still_waiting.unwrap_or_else(|| Waiting {
        waits_for,
        reference: intent.reference,
        id: intent.id.clone(),
        owner: intent.owner.clone(),
        action: intent.action.clone(),
        session: intent.session.clone(),
        groups: intent.groups().cloned().collect(),
        approved_by: Vec::new(),
        seq: entry.seq,
        since: entry.time,
    });
    if let Change::ApprovalDecided { by, .. } = &event.change {
        waiting.approved_by.push(by.credential);
    }
    rows.put(key, waiting);
}

impl Waiting {
    /// Whether its id, action, agent, session or one of its groups holds a text, which must be in lower case.
    pub fn mentions(&self, lower_case: &str) -> bool {
        let reference = self.reference.to_string();
        let names = [self.id.as_str(), self.action.as_str(), self.owner.agent.as_str(), &reference];
        let others =
            self.session.iter().map(Token::as_str).chain(self.groups.iter().map(Group::as_str));
        names.into_iter().chain(others).any(|name| name.to_lowercase().contains(lower_case))
    }
}

impl Operations {
    /// The most operations that wait for one thing and are read at once.
    pub const WAITING_MAX: usize = 50_000;

    /// The operations in scope that wait for one thing, those that have waited longest first.
    pub fn waiting(
        reader: &Reader,
        scope: &Scope,
        waits_for: WaitsFor,
    ) -> Result<Vec<Waiting>, EngineError> {
        let mut waiting = match waits_for {
            WaitsFor::ReleaseFromHold => Self::held(reader, scope)?,
            WaitsFor::Approval | WaitsFor::Reconciliation => Self::open(reader, scope, waits_for)?,
        };
        waiting.sort_by_key(|operation| operation.seq);
        Ok(waiting)
    }

    /// A page of the operations that a restore holds although nothing else keeps them from an attempt.
    pub fn on_hold(reader: &Reader, selection: &Selection) -> Result<Page<Operation>, EngineError> {
        let Selection { scope, session, order, cursor, limit } = selection;
        let mut held = Self::waiting(reader, scope, WaitsFor::ReleaseFromHold)?;
        held.retain(|row| (cursor.first..=cursor.last).contains(&row.seq));
        let mut page = Page::default();
        for row in order.apply(held.into_iter()) {
            let Some(operation) = Self::get(reader, row.reference, scope)? else { continue };
            if session.is_some() && operation.intent.session_id() != *session {
                continue;
            }
            if page.items.len() == *limit {
                page.next = Some(cursor.continued_at(row.seq, *order));
                break;
            }
            page.items.push(operation);
        }
        Ok(page)
    }

    fn open(
        reader: &Reader,
        scope: &Scope,
        waits_for: WaitsFor,
    ) -> Result<Vec<Waiting>, EngineError> {
        let mut keys = Key::<Waiting>::all().bytes([waits_for as u8]);
        if let Some(tenant) = &scope.tenant {
            keys = keys.text(tenant);
            if let Some(agent) = &scope.agent {
                keys = keys.text(agent);
            }
        }
        let is_out_of_scope = |row: &Waiting| !scope.holds(&row.owner.tenant, &row.owner.agent);
        let rows = reader.fold::<Self>().under(keys);
        rows.filter(|row| !row.as_ref().is_ok_and(is_out_of_scope))
            .take(Self::WAITING_MAX)
            .collect()
    }

    fn held(reader: &Reader, scope: &Scope) -> Result<Vec<Waiting>, EngineError> {
        let fold = reader.fold::<Self>();
        let mut held = Vec::new();
        let Some(restored) = fold.get(&Key::<Restored>::all())? else { return Ok(held) };
        for owner in owners_in(fold, scope)? {
            let keys = keys_of(WaitsFor::ReleaseFromHold, &owner);
            let known_before_restore = fold.range(keys.clone()..keys.number(restored.seq));
            for row in known_before_restore.take(Self::WAITING_MAX - held.len()) {
                let row = row?;
                held.push(Waiting { since: row.since.max(restored.at), ..row });
            }
        }
        Ok(held)
    }
}
