//! Takes in a reply that is no stream, within its agent's share of memory.

use std::time::{Duration, Instant};

use bytes::Bytes;
use hyper::body::Body;
use talon_domain::call::{Ending, ReplyFault};
use talon_inspect::REPLY_BYTES_MAX;
use tokio::time::timeout;

use crate::admission::lease::Lease;
use crate::admission::share::Overloaded;
use crate::calls::replies::{make_room, make_room_within};
use crate::support::provider_client::{ProviderResponse, next_chunk};

/// Why a reply that is no stream was not gathered.
pub(super) enum NotGathered {
    Cut(Ending),
    Refused(ReplyFault),
}

impl From<Overloaded> for NotGathered {
    fn from(_: Overloaded) -> Self {
        Self::Refused(ReplyFault::NoRoom)
    }
}

/// While there is no room for the reply, it is not read, and so stays with the provider.
pub(super) async fn gather(
    response: &mut ProviderResponse,
    memory: &mut Lease,
    time_left: Duration,
) -> Result<Bytes, NotGathered> {
    let began = Instant::now();
    let announced = match usize::try_from(response.body().size_hint().exact().unwrap_or(0)) {
        Ok(bytes) if bytes <= REPLY_BYTES_MAX => bytes,
        _ => return Err(NotGathered::Refused(ReplyFault::TooLarge)),
    };
    make_room_within(memory, announced, time_left).await?;
    let time_left = time_left.saturating_sub(began.elapsed());
    let read = timeout(time_left, read_chunks(response, memory, announced)).await;
    read.unwrap_or(Err(NotGathered::Cut(Ending::TimedOut)))
}

/// The lease grows with each chunk, which is why no library's limited reader can do this.
async fn read_chunks(
    response: &mut ProviderResponse,
    memory: &mut Lease,
    announced: usize,
) -> Result<Bytes, NotGathered> {
    let mut body = Vec::new();
    while let Some(chunk) = next_chunk(response).await.map_err(NotGathered::Cut)? {
        if body.is_empty() && chunk.len() == announced {
            return Ok(chunk);
        }
        let length = body.len() + chunk.len();
        if length > REPLY_BYTES_MAX {
            return Err(NotGathered::Refused(ReplyFault::TooLarge));
        }
        make_room(memory, length).await?;
        body.reserve(length.max(announced) - body.len());
        body.extend_from_slice(&chunk);
    }
    Ok(body.into())
}
