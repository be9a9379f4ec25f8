//! `/v1/events`: evidence records as server-sent events. An event's id is its place in the log.

use std::time::Duration;

use axum::extract::Query;
use axum::http::HeaderMap;
use axum::response::sse::{Event, KeepAlive};
use axum::response::{IntoResponse, Response, Sse};
use schemars::JsonSchema;
use serde::Deserialize;
use talon_domain::ids::{AgentName, Seq, TenantId};
use talon_projections::evidence::{Evidence, Filter, Index};
use talon_projections::{Cursor, Order};
use talon_runtime::{Fault, ReadPermit, Resource};

use crate::app::App;
use crate::error::ApiError;
use crate::http::admission::UNCOUNTED_ANSWER_BYTES;
use crate::http::feed::{self, FeedSender};
use crate::http::headers::presented_key;
use crate::http::permits::Permitted;
use crate::queries::params::{OwnerParams, blank_as_none};
use crate::queries::sessions;

const RECORDS_AT_ONCE: usize = 200;
/// Under load, a feed reads many records at a time and not each by itself.
const GATHER: Duration = Duration::from_millis(25);
/// A log that grows this much between two reads is busy. Its views are then written often enough by
/// themselves, so a feed waits longer for one, instead of asking the writer for its own.
const BUSY_RECORDS: u64 = 256;
const GATHER_WHEN_BUSY: Duration = Duration::from_millis(250);
const NO_ROOM_RETRY: Duration = Duration::from_secs(5);

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct FeedParams {
    #[serde(deserialize_with = "blank_as_none")]
    tenant_id: Option<TenantId>,
    #[serde(deserialize_with = "blank_as_none")]
    agent_id: Option<AgentName>,
    session_id: Option<String>,
    invocation_type: Option<String>,
    /// Starts after this id. `Last-Event-ID` wins, and with neither the feed starts now.
    after: Option<Seq>,
}

pub(super) async fn feed(
    Permitted(permit): Permitted<ReadPermit>,
    app: App,
    Query(params): Query<FeedParams>,
    headers: HeaderMap,
) -> Result<Response, ApiError> {
    let after = last_event_id(&headers)?.or(params.after).unwrap_or(app.talon.views().last_seq());
    let owner = OwnerParams { tenant_id: params.tenant_id, agent_id: params.agent_id };
    let permit = owner.narrow(&permit).ok_or_else(ApiError::owner_not_found)?;
    let session = match params.session_id {
        Some(id) => Some(sessions::stored_id(&app, &permit, id).await?),
        None => None,
    };
    let filter = Filter {
        scope: permit.scope().clone(),
        session,
        invocation_type: params.invocation_type,
        ..Filter::default()
    };
    let key = presented_key(&headers).map(String::from);
    let follower = Follower { app: app.clone(), permit, key, filter };
    let events = feed::spawn(&app, |sender| follower.send_records(after, sender))?;
    Ok(Sse::new(events).keep_alive(KeepAlive::default()).into_response())
}

/// The last event that a client got before it connected again.
fn last_event_id(headers: &HeaderMap) -> Result<Option<Seq>, ApiError> {
    let Some(written) = headers.get("last-event-id").filter(|id| !id.is_empty()) else {
        return Ok(None);
    };
    match written.to_str().unwrap_or_default().trim().parse() {
        Ok(seq) => Ok(Some(seq)),
        Err(_) => Err(ApiError::invalid("Last-Event-ID is the id of an event of this feed")),
    }
}

/// One caller's feed.
struct Follower {
    app: App,
    permit: ReadPermit,
    /// The key is checked again before each batch, so that revoking it ends the feed.
    key: Option<String>,
    filter: Filter,
}

/// The events of one read.
struct Batch {
    events: Vec<Event>,
    /// The size of the events' data.
    bytes: usize,
    /// This is present if more records were in the view already.
    next: Option<Cursor>,
    /// The last record of the view.
    last_seq: Seq,
}

impl Follower {
    /// This ends on a fault, or when the caller's key no longer holds. The client then connects again,
    /// and learns which it was.
    async fn send_records(self, after: Seq, sender: FeedSender) {
        let mut cursor = Cursor::after(after);
        let mut last_seq_seen = after;
        sender.send(Event::default().comment("open")).await;
        loop {
            let Ok(batch) = self.read_batch(cursor).await else { return };
            // A feed that is not read holds its batch. Without room, the batch is read again later.
            let counted_bytes = batch.bytes.saturating_sub(UNCOUNTED_ANSWER_BYTES);
            let Ok(memory) = self.app.share.take(Resource::Replies, counted_bytes) else {
                drop(batch);
                tokio::time::sleep(NO_ROOM_RETRY).await;
                continue;
            };
            if !self.key_still_holds().await {
                return;
            }
            sender.send_all(batch.events).await;
            drop(memory);

            if let Some(next) = batch.next {
                cursor = next.with_no_end();
            } else {
                cursor = Cursor::after(batch.last_seq.max(after));
                self.app.talon.views().grown_past(batch.last_seq).await;
                let is_busy = batch.last_seq.saturating_sub(last_seq_seen) >= BUSY_RECORDS;
                last_seq_seen = batch.last_seq;
                tokio::time::sleep(if is_busy { GATHER_WHEN_BUSY } else { GATHER }).await;
            }
        }
    }

    async fn read_batch(&self, cursor: Cursor) -> Result<Batch, Fault> {
        let filter = self.filter.clone();
        let batch =
            self.app.talon.views().read_on(&self.permit, cursor.first(), move |reader, _| {
                let page = Index::page(reader, filter, Order::Oldest, cursor, RECORDS_AT_ONCE)?;
                let last_seq = reader.last_seq()?;
                let mut batch = Batch { events: Vec::new(), bytes: 0, next: page.next, last_seq };
                for record in &page.items {
                    batch.add(record);
                }
                Ok(batch)
            });
        batch.await
    }

    /// A key that cannot be checked does not hold.
    async fn key_still_holds(&self) -> bool {
        let Some(key) = &self.key else { return false };
        let access = self.app.talon.access();
        access.still_identifies(key, self.permit.caller()).await.unwrap_or(false)
    }
}

impl Batch {
    fn add(&mut self, record: &Evidence) {
        let data = serde_json::to_string(record).expect("evidence is plain data");
        self.bytes += data.len();
        let id = record.log.sequence.to_string();
        self.events.push(Event::default().id(id).event(record.kind()).data(data));
    }
}
