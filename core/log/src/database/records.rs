//! Reads the shared log's head and its rows of records, without taking a turn.

use talon_domain::ids::{Mac, Seq};
use talon_domain::time::Timestamp;
use tokio_postgres::{Error, Row};

use super::Database;
use super::connection::Connection;
use crate::record::NO_MAC;
use crate::{DamageKind, LogError, Part, Record, SigningKey};

/// How many records one query reads.
pub(super) const PAGE_RECORDS: u64 = 1024;

pub(super) const HEAD: &str =
    "SELECT seq, mac, moved, (extract(epoch FROM clock_timestamp()) * 1e6)::int8 FROM talon_head";
pub(super) const RECORDS: &str =
    "SELECT seq, stored FROM talon_records WHERE seq > $1 AND seq <= $2 ORDER BY seq";

/// The end of the shared log, as the database gives it. No MAC vouches for it yet.
#[derive(Debug, Clone)]
pub struct SharedHead {
    /// The number of the last record, or 0 if there is none.
    pub seq: Seq,
    mac: Vec<u8>,
    /// The data directory that has taken the log out of the database, or is bringing it in.
    pub moved: Option<String>,
    /// When the head was read, by the database's clock. All nodes decide by that clock.
    pub time: Timestamp,
}

pub(super) fn damaged(
    kind: DamageKind,
    record: Option<Seq>,
    detail: impl Into<String>,
) -> LogError {
    kind.of(Part::Database, record, detail)
}

/// Says that what is wrong is in the database, and not in this node's copy.
pub(super) fn in_the_database(error: LogError) -> LogError {
    match error {
        LogError::Damaged(damage) => damaged(damage.kind, damage.record, damage.detail),
        other => other,
    }
}

/// Gives the stored value in a row, if that is the row of record `seq`.
pub(super) fn stored_in(row: Option<&Row>, seq: Seq) -> Result<&[u8], LogError> {
    if let Some(row) = row
        && row.try_get(0).is_ok_and(|found: i64| found.cast_unsigned() == seq)
        && let Ok(stored) = row.try_get(1)
    {
        return Ok(stored);
    }
    Err(damaged(DamageKind::Missing, Some(seq), "its row is not there"))
}

impl SharedHead {
    pub(super) fn from_rows(rows: &[Row]) -> Result<Self, LogError> {
        let head = rows.first().and_then(Self::from_row);
        head.ok_or_else(|| damaged(DamageKind::Missing, None, "talon_head has lost its row"))
    }

    fn from_row(row: &Row) -> Option<Self> {
        let seq: i64 = row.try_get(0).ok()?;
        Some(Self {
            seq: seq.try_into().ok()?,
            mac: row.try_get(1).ok()?,
            moved: row.try_get(2).ok()?,
            time: Timestamp::from_micros(row.try_get(3).ok()?),
        })
    }

    /// Fails if the log has been moved out of the database, or is being moved in.
    pub fn in_place(&self) -> Result<(), LogError> {
        if self.moved.is_some() {
            let message = "`talon log migrate` has moved the log out of this database, or has not \
                finished moving it in";
            return Err(LogError::Database(message.into()));
        }
        Ok(())
    }

    /// Fails if the database has fewer records than this node, which holds `own`.
    pub fn reaches(&self, own: Seq) -> Result<(), LogError> {
        self.check_not_rolled_back(own, || {
            format!("this node holds {own}: it was rolled back, or is another")
        })
    }

    /// Fails if the database has fewer than `known` records. `evidence` says how that is known.
    pub(super) fn check_not_rolled_back(
        &self,
        known: Seq,
        evidence: impl FnOnce() -> String,
    ) -> Result<(), LogError> {
        if self.seq < known {
            let detail = format!("the database ends at record {}, and {}", self.seq, evidence());
            return Err(damaged(DamageKind::CutShort, Some(self.seq + 1), detail));
        }
        Ok(())
    }

    /// Whether the database says that its last record has this MAC.
    pub fn ends_with(&self, mac: Mac) -> bool {
        self.mac == mac.0
    }
}

/// Reads the rows of up to `count` records that follow the record `after`.
pub(super) async fn rows_after(
    connection: &Connection,
    after: Seq,
    count: u64,
) -> Result<Vec<Row>, Error> {
    let after = after.cast_signed();
    let last = after.saturating_add(count.cast_signed());
    connection.query(RECORDS, &[&after, &last]).await
}

impl Database {
    /// Reads the head without waiting for a node that is appending.
    pub fn head(&self) -> Result<SharedHead, LogError> {
        let rows = self.call(|connection| async move { connection.query(HEAD, &[]).await })?;
        SharedHead::from_rows(&rows)
    }

    pub(super) fn rows_after(&self, after: Seq, count: u64) -> Result<Vec<Row>, LogError> {
        self.call(|connection| async move { rows_after(&connection, after, count).await })
    }

    /// Gives the first record, with its MAC checked, or `None` for an empty log.
    pub fn first_record(&self, key: &SigningKey) -> Result<Option<Record>, LogError> {
        let rows = self.rows_after(0, 1)?;
        if rows.is_empty() {
            return Ok(None);
        }
        let stored = stored_in(rows.first(), 1)?;
        let record = Record::open(stored.into(), 1, &NO_MAC, key).map_err(in_the_database)?;
        Ok(Some(record))
    }

    /// Whether the record of this number is there, and has this MAC.
    pub fn has_record(&self, seq: Seq, mac: Mac) -> Result<bool, LogError> {
        let rows = self.rows_after(seq.saturating_sub(1), 1)?;
        // The only error is that the row is not there.
        Ok(stored_in(rows.first(), seq).is_ok_and(|stored| stored.starts_with(&mac.0)))
    }
}
