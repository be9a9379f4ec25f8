//! A node's turn at the shared log: it reads the head and what its copy lacks, and with the head's
//! lock it may append.

use std::sync::Arc;

use talon_domain::ids::Seq;
use tokio_postgres::{Error, Row};

use super::Database;
use super::connection::{Connection, Parameters};
use super::records::{
    HEAD, PAGE_RECORDS, RECORDS, SharedHead, damaged, in_the_database, rows_after, stored_in,
};
use crate::record::MAC_BYTES;
use crate::{Appender, DamageKind, Head, LogError, Record, VerifierKeyIn};

/// The clock is read only once the lock is held.
const LOCKED_HEAD: &str = "WITH head AS MATERIALIZED (SELECT * FROM talon_head FOR UPDATE)
    SELECT seq, mac, moved, (extract(epoch FROM clock_timestamp()) * 1e6)::int8 FROM head";
const APPEND: &str = "WITH
    added AS (INSERT INTO talon_records SELECT $1::int8 + place, stored
        FROM unnest($2::bytea[]) WITH ORDINALITY AS new (stored, place)),
    head AS (UPDATE talon_head SET seq = $1 + cardinality($2), mac = $3)
    SELECT pg_notify('talon', $4)";

/// No log ever gets this long, so no record follows this one.
const PAST_ANY_RECORD: Seq = Seq::MAX / 2;

/// One look at the shared log, which may hold the lock on its head. Dropping it frees that lock.
/// A [`Database`] and its clones may have only one turn at a time.
pub struct Turn {
    /// The head when the turn began. While the turn holds the lock, no other node can move it.
    pub head: SharedHead,
    /// The first page of the records that the copy lacks.
    lacking: Vec<Row>,
    database: Database,
    connection: Arc<Connection>,
    is_locked: bool,
}

struct HeadAndPage {
    head: SharedHead,
    page: Vec<Row>,
}

/// Reads the head and the page of records after `after`, in one round trip.
fn read_head_and_page(
    connection: &Arc<Connection>,
    after: Seq,
    locks: bool,
) -> Result<HeadAndPage, LogError> {
    let (head_rows, page) = connection.call(|connection| async move {
        // Both are prepared first, so that the requests below are sent together and in this order.
        let read_head = connection.prepared(if locks { LOCKED_HEAD } else { HEAD }).await?;
        connection.prepared(RECORDS).await?;
        let begin =
            async { if locks { connection.client.batch_execute("BEGIN").await } else { Ok(()) } };
        let head = connection.client.query(&read_head, &[]);
        let page = rows_after(&connection, after, PAGE_RECORDS);
        let ((), head_rows, page) = tokio::try_join!(biased; begin, head, page)?;
        Ok((head_rows, page))
    })?;
    connection.pause_pings(locks);
    Ok(HeadAndPage { head: SharedHead::from_rows(&head_rows)?, page })
}

/// Inserts the records, moves the head, tells the other nodes and commits, in one round trip.
async fn insert_and_commit(
    connection: &Connection,
    after: Seq,
    records: &[impl AsRef<[u8]>],
    last_mac: &[u8],
    node: &str,
) -> Result<(), Error> {
    let append = connection.prepared(APPEND).await?;
    let stored: Vec<&[u8]> = records.iter().map(AsRef::as_ref).collect();
    let parameters: Parameters<'_> = &[&after.cast_signed(), &stored, &last_mac, &node];
    let insert = connection.client.execute(&append, parameters);
    let commit = connection.client.batch_execute("COMMIT");
    tokio::try_join!(biased; insert, commit)?;
    Ok(())
}

impl Database {
    /// Takes a turn that holds the lock, and reads no record.
    pub fn lock(&self) -> Result<Turn, LogError> {
        self.turn(PAST_ANY_RECORD, true)
    }

    /// Takes a turn for a copy that ends at record `after`. With `locks` it waits for any other
    /// node's locked turn, and no one else appends until this one ends.
    pub fn turn(&self, after: Seq, locks: bool) -> Result<Turn, LogError> {
        let connection = self.0.for_turns.connection()?;
        let HeadAndPage { head, page } = read_head_and_page(&connection, after, locks)?;
        Ok(Turn { head, lacking: page, database: self.clone(), connection, is_locked: locks })
    }
}

impl Turn {
    /// Keeps the lock for as long as this process runs. Without this call, the database ends a
    /// locked turn after 2 s of silence, so that a stalled writer cannot hold the other nodes up.
    pub fn may_take_long(&self) {
        self.connection.pause_pings(false);
    }

    /// Whether one call of [`follow`](Self::follow) brings a copy that ends here up to the head.
    pub fn is_near(&self, copy: &Head) -> bool {
        self.head.seq <= copy.seq() + PAGE_RECORDS
    }

    /// Checks the next page of records, stages it in the copy and returns it. The page is empty once
    /// the copy has reached the head. For a record whose key is unknown, `rekey` is called and the
    /// record is tried once more. After an error, part of the page may be staged.
    pub fn follow(
        &mut self,
        copy: &mut Appender,
        verifier_key_in: VerifierKeyIn,
        mut rekey: impl FnMut(&mut Appender) -> Result<(), LogError>,
    ) -> Result<Vec<Record>, LogError> {
        let copied = copy.head().seq();
        self.head.reaches(copied)?;
        let rows = self.page_after(copied)?;
        let last_of_page = self.head.seq.min(copied + PAGE_RECORDS);
        let mut records = Vec::new();
        for (index, seq) in (copied + 1..=last_of_page).enumerate() {
            let stored = stored_in(rows.get(index), seq)?;
            let record = match copy.follow(stored, verifier_key_in) {
                Err(LogError::Damaged(damage)) if damage.kind == DamageKind::WrongKey => {
                    rekey(copy).and_then(|()| copy.follow(stored, verifier_key_in))
                }
                followed => followed,
            };
            records.push(record.map_err(in_the_database)?);
        }
        if copy.head().seq() == self.head.seq && !self.head.ends_with(copy.head().mac()) {
            let detail = "the database's head is not this node's record of that number";
            return Err(damaged(DamageKind::Changed, Some(self.head.seq), detail));
        }
        Ok(records)
    }

    /// The first page came with the head. Each later one costs a round trip.
    fn page_after(&mut self, copied: Seq) -> Result<Vec<Row>, LogError> {
        let first_page = std::mem::take(&mut self.lacking);
        if !first_page.is_empty() || copied == self.head.seq {
            return Ok(first_page);
        }
        self.connection
            .call(|connection| async move { rows_after(&connection, copied, PAGE_RECORDS).await })
    }

    /// Appends the stored values of the records that follow the head, all or none, and ends the
    /// turn. After an error they may or may not be there. It panics if the turn holds no lock.
    pub fn append(
        mut self,
        records: Vec<impl AsRef<[u8]> + Send + Sync + 'static>,
    ) -> Result<(), LogError> {
        assert!(self.is_locked, "an append needs the lock");
        let Some(last_record) = records.last() else { return Ok(()) };
        let last_record = last_record.as_ref().to_vec();
        let last_mac = last_record[..MAC_BYTES].to_vec();
        let after = self.head.seq;
        let last_seq = after + records.len() as u64;
        let node = self.database.0.node.clone();

        // The transaction ends either way, since a call that fails ends its connection.
        self.is_locked = false;
        let appended = self.connection.call(|connection| async move {
            insert_and_commit(&connection, after, &records, &last_mac, &node).await
        });
        // Only the database's answer may have been lost.
        if appended.is_err() && self.has_arrived(last_seq, &last_record)? {
            return Ok(());
        }
        appended
    }

    /// Looks for a record on a new connection, after a commit whose result is unclear.
    fn has_arrived(&mut self, seq: Seq, stored: &[u8]) -> Result<bool, LogError> {
        self.connection = self.database.0.for_turns.connection_after(&self.connection)?;
        // The lock is free only once that transaction has ended, one way or the other.
        let HeadAndPage { page, .. } = read_head_and_page(&self.connection, seq - 1, true)?;
        self.is_locked = true;
        Ok(stored_in(page.first(), seq).is_ok_and(|found| found == stored))
    }

    /// Records which directory is moving the log, or that none is, and ends the turn. It panics if
    /// the turn holds no lock.
    pub fn set_moved(mut self, by: Option<String>) -> Result<(), LogError> {
        assert!(self.is_locked, "a move needs the lock");
        self.is_locked = false;
        self.connection.call(|connection| async move {
            connection.execute("UPDATE talon_head SET moved = $1", &[&by]).await?;
            connection.client.batch_execute("COMMIT").await
        })
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.connection.pause_pings(false);
        if self.is_locked {
            let rolled_back = self.connection.call(|connection| async move {
                connection.client.batch_execute("ROLLBACK").await
            });
            // A call that fails ends the connection, which frees the lock just as well.
            rolled_back.ok();
        }
    }
}
