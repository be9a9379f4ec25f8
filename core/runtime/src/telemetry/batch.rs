//! Reads an exporter's next batch from the log.
//!
//! A cursor is moved by a record of its own. Such a record never gives cause to move a cursor, or the
//! exporters of an idle server would answer each other for ever.

use std::sync::Arc;

use prost::Message;
use serde_json::Value;
use talon_config::{ExportFormat, Webhook};
use talon_domain::event::{Delivered, Entry, Event};
use talon_domain::ids::{Label, Seq};
use talon_domain::policy::Generation;
use talon_domain::time::Timestamp;
use talon_engine::{EngineError, Reader, State};

use super::logs::log_record;
use super::otlp;
use super::spans::CallSpan;

/// Receivers commonly refuse a body of more than 1 MiB. A single record is sent whatever its size.
const BATCH_BYTES_MAX: usize = 1_000_000;
/// An exporter that wants few of the records reads no more than so many at a time.
const RECORDS_READ_MAX: usize = 10_000;
/// A backlog is counted exactly for this many records after the cursor.
const RECORDS_COUNTED_MAX: usize = 1000;

/// Gives an entry's evidence as JSON, or `None` for the log's own bookkeeping.
pub type DescribeEvidence = fn(&Entry) -> Option<Value>;

pub(crate) struct Batch {
    /// There is none if the exporter wants none of the records that were read.
    pub(crate) payload: Option<Payload>,
    /// Where the cursor goes once the payload is delivered, if it is to move.
    pub(crate) new_cursor: Option<Seq>,
    /// The log's last record, if the batch reaches it.
    pub(crate) next_is_after: Option<Seq>,
}

pub(crate) struct Payload {
    pub(crate) body: Vec<u8>,
    /// How many records the body has, and the number of the last.
    pub(crate) records: usize,
    pub(crate) last: Seq,
}

pub(crate) struct BatchReader {
    pub(crate) reader: Reader,
    pub(crate) generation: Arc<Generation>,
    pub(crate) describe: DescribeEvidence,
    pub(crate) name: Label,
    pub(crate) webhook: Webhook,
    pub(crate) records_max: usize,
}

impl BatchReader {
    /// This waits for the disk.
    pub(crate) fn read(&self, format: ExportFormat) -> Result<Batch, EngineError> {
        let describe = self.describe;
        match format {
            ExportFormat::Ndjson => {
                let line = |entry: &Entry| Ok(describe(entry).map(|record| format!("{record}\n")));
                self.gather(line, String::len, |lines| lines.concat().into_bytes())
            }
            ExportFormat::OtlpLogs => {
                let record = |entry: &Entry| {
                    Ok(describe(entry).map(|evidence| log_record(entry, &evidence)))
                };
                self.gather(record, Message::encoded_len, otlp::logs_request)
            }
            ExportFormat::OtlpTraces => {
                let span = |entry: &Entry| {
                    let Some(span) = CallSpan::ended_by(entry) else { return Ok(None) };
                    span.read(&self.reader, &self.generation, describe)
                };
                self.gather(span, Message::encoded_len, otlp::traces_request)
            }
        }
    }

    fn gather<Item>(
        &self,
        item_of: impl Fn(&Entry) -> Result<Option<Item>, EngineError>,
        bytes_of: impl Fn(&Item) -> usize,
        encode: impl FnOnce(Vec<Item>) -> Vec<u8>,
    ) -> Result<Batch, EngineError> {
        let cursor = cursor_of(&self.reader, &self.name)?;
        let mut items = Vec::new();
        let mut bytes = 0;
        let mut last_item = cursor;
        let mut through = cursor;
        let mut has_news = false;
        for entry in self.reader.entries(cursor + 1).take(RECORDS_READ_MAX) {
            let entry = entry?;
            if self.webhook.covers(&entry.event)
                && let Some(item) = item_of(&entry)?
            {
                bytes += bytes_of(&item);
                let is_full = items.len() >= self.records_max || bytes > BATCH_BYTES_MAX;
                if is_full && !items.is_empty() {
                    break;
                }
                items.push(item);
                last_item = entry.seq;
            }
            has_news |= !moves_a_cursor(&entry);
            through = entry.seq;
        }
        // A long run of other cursors' moves is passed too, so that it is not read again and again.
        let is_worth_recording = has_news || through - cursor >= RECORDS_COUNTED_MAX as u64;
        let records = items.len();
        Ok(Batch {
            payload: (records > 0).then(|| Payload {
                body: encode(items),
                records,
                last: last_item,
            }),
            new_cursor: is_worth_recording.then_some(through),
            next_is_after: (through >= self.reader.last_seq()?).then_some(through),
        })
    }
}

/// What a webhook or an exporter has yet to go through.
#[derive(Default)]
pub(crate) struct Backlog {
    pub(crate) records: usize,
    /// The time of the oldest of them.
    pub(crate) since: Option<Timestamp>,
}

impl Backlog {
    pub(crate) fn of_exporter(reader: &Reader, name: &Label) -> Result<Self, EngineError> {
        let cursor = cursor_of(reader, name)?;
        let after_cursor = reader.last_seq()?.saturating_sub(cursor);
        let mut backlog = Self { records: after_cursor as usize, since: None };
        for entry in reader.entries(cursor + 1).take(RECORDS_COUNTED_MAX) {
            let entry = entry?;
            if moves_a_cursor(&entry) {
                backlog.records = backlog.records.saturating_sub(1);
            } else {
                backlog.since.get_or_insert(entry.time);
            }
        }
        Ok(backlog)
    }
}

/// An exporter that starts at the beginning of the log has no cursor until its first batch.
fn cursor_of(reader: &Reader, name: &Label) -> Result<Seq, EngineError> {
    let delivered = reader.fold::<State>().get(&Delivered::key(name))?;
    Ok(delivered.map_or(0, |Delivered(through)| through))
}

fn moves_a_cursor(entry: &Entry) -> bool {
    matches!(entry.event, Event::WebhookDelivered { .. })
}
