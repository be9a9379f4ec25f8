//! `/v1/events`: evidence records as server-sent events. An event's id is its place in the log.

use std::convert::Infallible;
use std::time::Duration;

use axum::extract::Query;
use axum::http::request::Parts;
use axum::response::sse::{Event, KeepAlive};
use axum::response::{IntoResponse, Response, Sse};
use schemars::JsonSchema;
use serde::Deserialize;
use talon_domain::{AgentName, Seq, TenantId};
use talon_projections::evidence::{Evidence, Filter, Index};
use talon_projections::{Cursor, Order, Scope};
use talon_runtime::Resource;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;

use super::admission::UNCOUNTED_ANSWER_BYTES;
use super::auth::{Caller, presented};
use super::{ApiError, App};

const RECORDS_AT_ONCE: usize = 200;
/// Under load, a feed reads many records at a time and not each by itself.
const GATHER: Duration = Duration::from_millis(25);
const NO_ROOM_RETRY: Duration = Duration::from_secs(5);

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Parameters {
    #[serde(deserialize_with = "super::query::or_blank")]
    tenant_id: Option<TenantId>,
    #[serde(deserialize_with = "super::query::or_blank")]
    agent_id: Option<AgentName>,
    session_id: Option<String>,
    invocation_type: Option<String>,
    /// Starts after this id. `Last-Event-ID` wins, and with neither the feed starts now.
    after: Option<Seq>,
}

pub(super) async fn feed(
    caller: Caller,
    app: App,
    Query(asked): Query<Parameters>,
    request: Parts,
) -> Result<Response, ApiError> {
    let resumed = request
        .headers
        .get("last-event-id")
        .filter(|id| !id.is_empty())
        .map(|id| id.to_str().ok()?.trim().parse().ok());
    let resumed = resumed
        .map(|id| {
            id.ok_or_else(|| ApiError::invalid("Last-Event-ID is the id of an event of this feed"))
        })
        .transpose()?;
    let after = resumed.or(asked.after).unwrap_or(app.talon.engine().durable_seq());
    let scope = Scope { tenant: asked.tenant_id, agent: asked.agent_id }.within(caller.scope());
    let scope = scope.ok_or_else(|| ApiError::not_found("there is no such tenant or agent"))?;
    let filter = Filter {
        scope,
        session: asked.session_id,
        invocation_type: asked.invocation_type,
        ..Filter::default()
    };

    let (place, (sender, events)) = (app.place_to_wait()?, mpsc::channel(1));
    tokio::spawn(async move {
        tokio::select! {
            _ = follow(&app, (&caller, request), filter, after, &sender) => {}
            () = sender.closed() => {}
            () = app.shutdown.cancelled() => {}
        }
        drop(place);
    });
    Ok(Sse::new(ReceiverStream::new(events)).keep_alive(KeepAlive::default()).into_response())
}

/// Ends on a fault, or when the caller's credential no longer holds.
async fn follow(
    app: &App,
    (caller, request): (&Caller, Parts),
    filter: Filter,
    after: Seq,
    sender: &mpsc::Sender<Result<Event, Infallible>>,
) -> Option<()> {
    let mut cursor = Cursor::after(after);
    sender.send(Ok(Event::default().comment("open"))).await.ok()?;
    loop {
        let filter = filter.clone();
        let read = app.read(move |reader| {
            let page = Index::list(reader, filter, Order::Oldest, (cursor, RECORDS_AT_ONCE))?;
            Ok((page.filter_map(|record| Some(Encoded::of(&record))), reader.last_seq()?))
        });
        let (page, last) = read.await.ok()?;
        // A feed that is not read holds its page. Without room for it, the page is read again later.
        let bytes = page.items.iter().map(|encoded| encoded.bytes).sum::<usize>();
        let counted = bytes.saturating_sub(UNCOUNTED_ANSWER_BYTES);
        let Ok(memory) = app.share.take(Resource::Replies, counted) else {
            drop(page);
            tokio::time::sleep(NO_ROOM_RETRY).await;
            continue;
        };
        let principal = app.talon.authenticate(presented(&request.headers)?).await.ok()?;
        principal.filter(|principal| *principal == caller.0)?;
        for encoded in page.items {
            sender.send(Ok(encoded.event)).await.ok()?;
        }
        drop(memory);
        cursor = page.next.map_or(Cursor::after(last.max(after)), Cursor::with_no_end);
        if page.next.is_none() {
            app.talon.engine().grown_past(last).await;
            tokio::time::sleep(GATHER).await;
        }
    }
}

struct Encoded {
    event: Event,
    bytes: usize,
}

impl Encoded {
    fn of(record: &Evidence) -> Self {
        let data = serde_json::to_string(record).expect("evidence is plain data");
        let event = Event::default().id(record.log.sequence.to_string()).event(record.kind());
        Self { bytes: data.len(), event: event.data(data) }
    }
}
