//! The HTTP side of `talon witness serve`, as C2SP's tlog-witness defines it. It needs no key of its callers,
//! since each checkpoint bears its log's signature.

use std::sync::Arc;

use axum::extract::{DefaultBodyLimit, Path, State};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Router, middleware};
use talon_log::{CosignRefusal, LogError, Witness};
use talon_runtime::{blocking, now};
use tokio::sync::Semaphore;

use crate::http::body::with_deadline;

/// This holds the longest proof and a hundred signatures several times over.
const BODY_BYTES_MAX: usize = 128 * 1024;
/// Requests take turns at the directory's lock. When so many wait, the next is told to come back.
const WAITING_MAX: usize = 64;

#[derive(Clone)]
struct Served {
    witness: Arc<Witness>,
    places: Arc<Semaphore>,
}

impl Served {
    /// Runs work that waits for the disk, on a thread of its own.
    async fn answer(
        self,
        work: impl FnOnce(&Witness) -> Result<Response, LogError> + Send + 'static,
    ) -> Response {
        let Ok(place) = self.places.try_acquire_owned() else {
            return StatusCode::TOO_MANY_REQUESTS.into_response();
        };
        let answered = blocking(move || {
            let _place = place;
            work(&self.witness)
        });
        answered.await.unwrap_or_else(|error| {
            tracing::error!("{error}");
            StatusCode::SERVICE_UNAVAILABLE.into_response()
        })
    }
}

/// Serves `/add-checkpoint`, and each log's last cosigned checkpoint.
pub fn router(witness: Witness) -> Router {
    let served =
        Served { witness: Arc::new(witness), places: Arc::new(Semaphore::new(WAITING_MAX)) };
    Router::new()
        .route("/add-checkpoint", post(add_checkpoint))
        .route("/{origin_hash}/checkpoint", get(latest_checkpoint))
        .layer(DefaultBodyLimit::max(BODY_BYTES_MAX))
        .layer(middleware::map_request(with_deadline))
        .with_state(served)
}

async fn add_checkpoint(State(served): State<Served>, body: String) -> Response {
    let cosign = move |witness: &Witness| {
        Ok(match witness.cosign(&body, now())? {
            Ok(cosignature) => cosignature.line.into_response(),
            Err(refusal) => refusal_response(refusal),
        })
    };
    served.answer(cosign).await
}

fn refusal_response(refusal: CosignRefusal) -> Response {
    let status = match refusal {
        CosignRefusal::Malformed => StatusCode::BAD_REQUEST,
        CosignRefusal::UnknownLog => StatusCode::NOT_FOUND,
        CosignRefusal::Unsigned => StatusCode::FORBIDDEN,
        CosignRefusal::OtherSize(size) => {
            let headers = [(CONTENT_TYPE, "text/x.tlog.size")];
            return (StatusCode::CONFLICT, headers, format!("{size}\n")).into_response();
        }
        CosignRefusal::Inconsistent => {
            tracing::warn!("a log has contradicted its own history; see `talon witness status`");
            StatusCode::UNPROCESSABLE_ENTITY
        }
    };
    (status, format!("{refusal}\n")).into_response()
}

async fn latest_checkpoint(
    State(served): State<Served>,
    Path(origin_hash): Path<String>,
) -> Response {
    let read = move |witness: &Witness| {
        Ok(witness.latest_of(&origin_hash)?.ok_or(StatusCode::NOT_FOUND).into_response())
    };
    served.answer(read).await
}
