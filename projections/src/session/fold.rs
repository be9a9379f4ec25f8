//! The fold that keeps each session's row, files it in lists and takes snapshots of it.

use serde::{Deserialize, Serialize};
use talon_domain::call::InSession;
use talon_domain::event::Entry;
use talon_domain::ids::{Seq, SessionId};
use talon_domain::run::RunStatus;
use talon_domain::state::{Key, Row, Rows};
use talon_domain::time::Timestamp;
use talon_engine::{Fold, RowCache};

use super::row::{SessionMember, SessionRow};
use super::view::Status;
use crate::id_index;
use crate::listing::{ListedObject, StatusList};

/// This bounds the records that are folded again for one moment, however long the session is.
const EVENTS_BETWEEN_SNAPSHOTS: u64 = 128;

pub(super) const NEEDING_ATTENTION: StatusList = StatusList { kind: 1, status: 0 };

pub(super) fn sessions_in(status: Status) -> StatusList {
    StatusList { kind: 0, status: status as u8 }
}

pub(super) fn runs_in(status: RunStatus) -> StatusList {
    StatusList { kind: 2, status: status as u8 }
}

/// The fold that keeps sessions and their native runs, and the queries that read them.
pub struct Sessions;

impl Fold for Sessions {
    const NAME: &'static str = "sessions";
    const VERSION: u32 = 4;

    fn apply(rows: &mut RowCache, entry: &Entry) {
        let Some(member) = SessionMember::of(&entry.event) else { return };
        let InSession { id, ordinal } = member.place;
        let mut lists_before = [None; 3];
        let mut lists_after = [None; 3];
        let mut first_seq = entry.seq;
        let mut snapshot = None;
        let opened = || SessionRow::opened(&member, entry);
        rows.upsert(SessionRow::key(id), opened, |row| {
            if ordinal > 1 {
                lists_before = lists_of(row);
            }
            row.apply(entry);
            lists_after = lists_of(row);
            first_seq = row.session.first_sequence;
            snapshot = Snapshot::if_due(row, entry);
        });

        if let Some(snapshot) = snapshot {
            rows.insert(Snapshot::key(id, ordinal), snapshot);
        }
        let listed = ListedObject {
            id: &id.0,
            seq: first_seq,
            tenant: member.tenant,
            agent: member.agent,
            session: None,
        };
        for (from, to) in lists_before.into_iter().zip(lists_after) {
            listed.refile(rows, from, to);
        }
        if ordinal == 1 {
            rows.put(Key::all().text(member.asserted).bytes(id), Asserted(id));
            listed.note_owner(rows);
            id_index::add(rows, &listed, member.asserted.as_str());
        }
    }
}

/// The list of each of the three kinds that a session is in.
fn lists_of(row: &SessionRow) -> [Option<StatusList>; 3] {
    [
        Some(sessions_in(row.session.status)),
        row.session.attention_required.then_some(NEEDING_ATTENTION),
        row.run.as_ref().map(|run| runs_in(run.status)),
    ]
}

/// A session under its asserted id, which several agents may share.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(super) struct Asserted(pub(super) SessionId);

impl Row for Asserted {
    const TABLE: u8 = b'a';
}

/// A session's row as it stood after the record with this number and time.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Snapshot(pub(crate) Seq, pub(crate) Timestamp, pub(crate) SessionRow);

impl Row for Snapshot {
    const TABLE: u8 = b'p';
}

impl Snapshot {
    /// The key of the latest snapshot that was taken at or before this event of a session.
    pub(crate) fn key(id: SessionId, ordinal: u64) -> Key<Self> {
        Key::all().bytes(id).number(ordinal / EVENTS_BETWEEN_SNAPSHOTS)
    }

    fn if_due(row: &SessionRow, entry: &Entry) -> Option<Self> {
        let is_due = row.session.events.is_multiple_of(EVENTS_BETWEEN_SNAPSHOTS);
        is_due.then(|| Self(entry.seq, entry.time, row.clone()))
    }
}
