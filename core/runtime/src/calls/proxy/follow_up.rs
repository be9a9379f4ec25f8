//! Further requests that one decided call takes: the next page of a list, or a download that has moved.
//!
//! Each is a read of what the call was allowed to read, at the same provider.

use std::time::{Duration, Instant};

use bytes::Bytes;
use hyper::Uri;
use talon_domain::call::{Ending, Method, ReplyFault};
use talon_inspect::{Listing, providers};

use super::gather::{NotGathered, gather};
use super::upstream::{NoReply, Upstream, values_of};
use crate::admission::lease::Lease;
use crate::calls::listing::ListFilter;
use crate::requests::http::HttpRequest;
use crate::support::provider_client::ProviderResponse;

/// After this many pages with none of its entries, the agent gets an error.
const PAGES_MAX: usize = 200;

pub(super) struct FollowUp<'a> {
    pub(super) upstream: &'a Upstream<'a>,
    /// The request that was decided.
    pub(super) request: &'a HttpRequest,
    pub(super) deadline: Instant,
}

impl FollowUp<'_> {
    fn time_left(&self) -> Duration {
        self.deadline.saturating_duration_since(Instant::now())
    }

    async fn get(&self, path: &str, query: &str) -> Result<ProviderResponse, NoReply> {
        let request =
            HttpRequest { path: path.into(), query: query.into(), ..self.request.clone() };
        let prepared = self.upstream.prepare(&request, Bytes::new()).await?;
        self.upstream.send(prepared.request).await
    }

    /// Gemini sends a download on to another path. That is followed, at the provider's own host, if it is
    /// for the same file.
    pub(super) async fn redirected_download(
        &self,
        redirect: ProviderResponse,
    ) -> Result<ProviderResponse, NoReply> {
        let location =
            values_of(&redirect, "location").next().and_then(|url| url.parse::<Uri>().ok());
        let Some(location) = location else { return Ok(redirect) };
        let provider = Some(self.upstream.provider);
        let moved_to = providers::locate(provider, Method::Get, location.path(), "");
        if moved_to != providers::locate(provider, Method::Get, &self.request.path, "") {
            return Ok(redirect);
        }
        self.get(location.path(), location.query().unwrap_or_default()).await
    }

    /// Takes in a reply that is no stream. A list comes with a filter, and keeps only its agent's entries.
    pub(super) async fn whole_body(
        &self,
        response: &mut ProviderResponse,
        filter: Option<ListFilter<'_>>,
        memory: &mut Lease,
    ) -> Result<Bytes, NotGathered> {
        let body = gather(response, memory, self.time_left()).await?;
        match filter {
            Some(filter) => Box::pin(self.first_own_page(body, &filter, memory)).await,
            None => Ok(body),
        }
    }

    /// The first page, from this one on, that has any of the agent's entries. SDKs stop at an empty page,
    /// and cannot go on from an entry that they were not shown.
    async fn first_own_page(
        &self,
        mut body: Bytes,
        filter: &ListFilter<'_>,
        memory: &mut Lease,
    ) -> Result<Bytes, NotGathered> {
        let share = memory.share().clone();
        let mut pages = 1;
        loop {
            let page = share.inspect_in_place(body.len(), || Listing::parse(&body)).await?;
            let page = page.ok_or(NotGathered::Refused(ReplyFault::Malformed))?;
            let own = filter.apply(&page).await.map_err(NotGathered::Refused)?;
            let next_query = page.next_query(self.upstream.provider.family, &self.request.query);
            let Some(query) = next_query.filter(|_| own.is_empty) else {
                return Ok(own.body.into());
            };
            if pages == PAGES_MAX || self.time_left().is_zero() {
                return Err(NotGathered::Refused(ReplyFault::NoOwnEntries));
            }
            let next = self.get(&self.request.path, &query).await;
            let mut next = next.map_err(|no_reply| NotGathered::Cut(no_reply.ending))?;
            if !next.status().is_success() {
                return Err(NotGathered::Cut(Ending::ProviderError));
            }
            body = gather(&mut next, memory, self.time_left()).await?;
            pages += 1;
        }
    }
}
