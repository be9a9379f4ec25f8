//! Reading the shared records, and appending to them in turn.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use talon_domain::{Mac, Seq, Timestamp};
use tokio_postgres::{Error, Row};

use super::Database;
use super::link::Session;
use crate::SigningKey;
use crate::record::NO_MAC;
use crate::{Appender, DamageKind, Head, LogError, Part, Record, VerifierKeyIn};

const PAGE_RECORDS: i64 = 1024;

const HEAD: &str =
    "SELECT seq, mac, moved, (extract(epoch FROM clock_timestamp()) * 1e6)::int8 FROM talon_head";
/// The clock is read once the lock is held.
const LOCKED_HEAD: &str = "WITH head AS MATERIALIZED (SELECT * FROM talon_head FOR UPDATE)
    SELECT seq, mac, moved, (extract(epoch FROM clock_timestamp()) * 1e6)::int8 FROM head";
const RECORDS: &str =
    "SELECT seq, stored FROM talon_records WHERE seq > $1 AND seq <= $2 ORDER BY seq";
const APPEND: &str = "WITH added AS (INSERT INTO talon_records SELECT $1::int8 + place, stored FROM unnest($2::bytea[]) WITH ORDINALITY AS new (stored, place)),
    head AS (UPDATE talon_head SET seq = $1 + cardinality($2), mac = $3) SELECT pg_notify('talon', $4)";

/// The end of the shared log, as the database gives it.
#[derive(Debug, Clone)]
pub struct SharedHead {
    pub seq: Seq,
    pub(super) mac: Vec<u8>,
    /// The data directory that has taken the log out of the database, or is bringing it in.
    pub moved: Option<String>,
    /// By the database's clock, which all nodes decide by.
    pub time: Timestamp,
}

/// The head, and the first of the records that a reader lacks.
pub struct Turn {
    pub head: SharedHead,
    lacking: Vec<Row>,
    database: Database,
    session: Arc<Session>,
    is_locked: bool,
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
        LogError::Damaged(it) if it.part != Part::KeptCheckpoint => {
            damaged(it.kind, it.record, it.detail)
        }
        other => other,
    }
}

/// The stored value, if this is the row that is due.
pub(super) fn stored_in(row: Option<&Row>, seq: Seq) -> Result<&[u8], LogError> {
    let row = row.filter(|it| it.try_get(0).is_ok_and(|it: i64| it.cast_unsigned() == seq));
    row.and_then(|it| it.try_get(1).ok())
        .ok_or_else(|| damaged(DamageKind::Missing, Some(seq), "its row is not there"))
}

impl SharedHead {
    fn of(rows: &[Row]) -> Result<Self, LogError> {
        let read = |row: &Row| {
            let (seq, time) = (
                row.try_get::<_, i64>(0).ok()?.try_into().ok()?,
                Timestamp::from_micros(row.try_get(3).ok()?),
            );
            Some(Self { seq, mac: row.try_get(1).ok()?, moved: row.try_get(2).ok()?, time })
        };
        rows.first()
            .and_then(read)
            .ok_or_else(|| damaged(DamageKind::Missing, None, "talon_head has lost its row"))
    }

    /// Fails unless the log is there to be served.
    pub fn in_place(&self) -> Result<(), LogError> {
        let message = "`talon log migrate` has moved the log out of this database, or has not finished moving it in";
        self.moved.as_ref().map_or(Ok(()), |_| Err(LogError::Database(message.into())))
    }

    /// Fails unless it has as many records as a node does.
    pub fn reaches(&self, own: Seq) -> Result<(), LogError> {
        let detail = || {
            format!(
                "the database ends at record {}, and this node holds {own}: it was rolled back, or is another",
                self.seq
            )
        };
        if self.seq < own {
            Err(damaged(DamageKind::CutShort, Some(self.seq + 1), detail()))
        } else {
            Ok(())
        }
    }

    pub fn ends_with(&self, mac: Mac) -> bool {
        self.mac == mac.0
    }
}

impl Session {
    pub(super) async fn records(&self, after: Seq) -> Result<Vec<Row>, Error> {
        let after = after.cast_signed();
        self.query(RECORDS, &[&after, &after.saturating_add(PAGE_RECORDS)]).await
    }

    /// One round trip.
    fn look(self: &Arc<Self>, after: Seq, locks: bool) -> Result<(SharedHead, Vec<Row>), LogError> {
        let (head, lacking) = self.call(|it| async move {
            let (head, _) = (
                it.prepared(if locks { LOCKED_HEAD } else { HEAD }).await?,
                it.prepared(RECORDS).await?,
            );
            let begin =
                async { if locks { it.client.batch_execute("BEGIN").await } else { Ok(()) } };
            let ((), head, lacking) =
                tokio::try_join!(biased; begin, it.client.query(&head, &[]), it.records(after))?;
            Ok((head, lacking))
        })?;
        self.is_silent.store(locks, Ordering::Relaxed);
        Ok((SharedHead::of(&head)?, lacking))
    }
}

impl Database {
    pub fn head(&self) -> Result<SharedHead, LogError> {
        SharedHead::of(
            &self.0.other.session()?.call(|it| async move { it.query(HEAD, &[]).await })?,
        )
    }

    /// `None` for an empty log.
    pub fn first_record(&self, key: &SigningKey) -> Result<Option<Record>, LogError> {
        let rows = self
            .0
            .other
            .session()?
            .call(|it| async move { it.query(RECORDS, &[&0i64, &1i64]).await })?;
        rows.first()
            .map(|it| {
                Record::open(stored_in(Some(it), 1)?.into(), 1, &NO_MAC, key)
                    .map_err(in_the_database)
            })
            .transpose()
    }

    /// Whether the record of this number is there, and has this MAC.
    pub fn has_record(&self, seq: Seq, mac: Mac) -> Result<bool, LogError> {
        let last = seq.cast_signed();
        let session = self.0.other.session()?;
        let rows = session
            .call(|session| async move { session.query(RECORDS, &[&(last - 1), &last]).await })?;
        // The only error is that the row is not there.
        Ok(stored_in(rows.first(), seq).is_ok_and(|stored| stored.starts_with(&mac.0)))
    }

    /// A turn that reads no record.
    pub fn lock(&self) -> Result<Turn, LogError> {
        self.turn(Seq::MAX / 2, true)
    }

    /// For a copy that ends at `after`. With `locks`, no one else appends until the turn is dropped.
    pub fn turn(&self, after: Seq, locks: bool) -> Result<Turn, LogError> {
        let session = self.0.head.session()?;
        let (head, lacking) = session.look(after, locks)?;
        Ok(Turn { head, lacking, database: self.clone(), session, is_locked: locks })
    }
}

impl Turn {
    /// Otherwise the database ends a locked turn after 2 s without a word.
    pub fn may_take_long(&self) {
        self.session.is_silent.store(false, Ordering::Relaxed);
    }

    /// Whether one call of [`follow`](Self::follow) brings a copy that ends here up to the head.
    pub fn is_near(&self, copy: &Head) -> bool {
        self.head.seq <= copy.seq() + PAGE_RECORDS as u64
    }

    /// Checks the next page of records and stages it in the copy. `rekey` is called for a record
    /// whose key is unknown. It gives none once the copy has reached the head.
    pub fn follow(
        &mut self,
        copy: &mut Appender,
        verifier_key_in: VerifierKeyIn,
        mut rekey: impl FnMut(&mut Appender) -> Result<(), LogError>,
    ) -> Result<Vec<Record>, LogError> {
        let (own, shared) = (copy.head().seq(), self.head.seq);
        self.head.reaches(own)?;
        let mut rows = std::mem::take(&mut self.lacking);
        if rows.is_empty() && own < shared {
            rows = self.session.call(|it| async move { it.records(own).await })?;
        }
        let mut records = Vec::new();
        for (at, seq) in (own + 1..=shared).take(PAGE_RECORDS as usize).enumerate() {
            let stored = stored_in(rows.get(at), seq)?;
            let record = match copy.follow(stored, verifier_key_in) {
                Err(LogError::Damaged(it)) if it.kind == DamageKind::WrongKey => {
                    rekey(copy).and_then(|()| copy.follow(stored, verifier_key_in))
                }
                followed => followed,
            };
            records.push(record.map_err(in_the_database)?);
        }
        if copy.head().seq() == shared && !self.head.ends_with(copy.head().mac) {
            return Err(damaged(
                DamageKind::Changed,
                Some(shared),
                "the database's head is not this node's record of that number",
            ));
        }
        Ok(records)
    }

    /// Appends the records that follow the head, and ends the turn. After an error they may or may not be there.
    pub fn append(
        mut self,
        records: Vec<impl AsRef<[u8]> + Send + Sync + 'static>,
    ) -> Result<(), LogError> {
        assert!(self.is_locked, "an append needs the lock");
        let Some(last) = records.last().map(|it| it.as_ref().to_vec()) else { return Ok(()) };
        let (after, count, node) =
            (self.head.seq, records.len() as u64, self.database.0.node.clone());
        let mac = last[..size_of::<Mac>()].to_vec();
        self.is_locked = false;
        let appended = self.session.call(|it| async move {
            let (append, stored) = (it.prepared(APPEND).await?, records.iter().map(AsRef::as_ref).collect::<Vec<_>>());
            let parameters: super::link::Parameters<'_> = &[&after.cast_signed(), &stored, &mac, &node];
            tokio::try_join!(biased; it.client.execute(&append, parameters), it.client.batch_execute("COMMIT")).map(drop)
        });
        appended.or_else(|unclear| {
            // The lock is free only once that transaction has ended, one way or the other.
            self.session = self.database.0.head.session_after(&self.session)?;
            let (_, found) = self.session.look(after + count - 1, true)?;
            self.is_locked = true;
            stored_in(found.first(), after + count)
                .is_ok_and(|it| it == last)
                .then_some(())
                .ok_or(unclear)
        })
    }

    /// Says which directory is moving the log, or that none is, and ends the turn.
    pub fn set_moved(mut self, by: Option<String>) -> Result<(), LogError> {
        assert!(std::mem::take(&mut self.is_locked), "a move needs the lock");
        self.session.call(|it| async move {
            it.query("UPDATE talon_head SET moved = $1", &[&by]).await?;
            it.client.batch_execute("COMMIT").await
        })
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.may_take_long();
        if self.is_locked {
            self.session.call(|it| async move { it.client.batch_execute("ROLLBACK").await }).ok();
        }
    }
}
