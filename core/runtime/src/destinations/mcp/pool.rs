//! Keeps one session with a server for each of its callers' sessions, within limits.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rmcp::model::CallToolRequestParams;
use talon_domain::ids::{AgentName, Owner, Token};
use tokio::time::timeout;

use super::handler::ChangeNotices;
use super::http::HttpAccess;
use super::listing::ToolList;
use super::program::SecretVariables;
use super::session::{Access, Delivery, Opener, Session};
use super::unavailable::McpUnavailable;
use super::upstream::{Endpoint, Upstream};
use crate::destinations::service::{Destinations, SentSecrets};
use crate::support::locked;

/// An approval takes an hour at most by default, and its call should find the session as it left it.
const IDLE_MAX: Duration = Duration::from_secs(3600);
/// A session is given up after this many failed listings in a row, even if each failure seemed temporary.
const FAILURES_MAX: u32 = 3;

/// How many sessions may be kept for callers that name one. The session that an agent's other calls share
/// is not counted.
struct Limits {
    for_one_upstream: usize,
    in_all: usize,
}

const HTTP_LIMITS: Limits = Limits { for_one_upstream: 64, in_all: 256 };
const PROGRAM_LIMITS: Limits = Limits { for_one_upstream: 16, in_all: 64 };

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct SlotKey {
    upstream: Upstream,
    /// This is the caller's session, if it names one.
    caller: Option<Token>,
}

/// The place of one session, which may have yet to be opened.
#[derive(Default)]
struct Slot {
    /// The lock is held while the session is being opened.
    session: tokio::sync::Mutex<Option<Arc<Session>>>,
    failures: AtomicU32,
}

struct KeptSlot {
    slot: Arc<Slot>,
    last_used: Instant,
}

impl KeptSlot {
    fn is_in_use(&self) -> bool {
        Arc::strong_count(&self.slot) > 1
    }

    fn has_a_live_session(&self) -> bool {
        let Ok(session) = self.slot.session.try_lock() else { return true };
        session.as_ref().is_some_and(|session| !session.is_closed())
    }
}

/// A session that has just listed its tools. It is not closed while this lives.
pub(crate) struct ListedSession {
    pub(crate) tools: ToolList,
    /// The server has been given these, and may echo them.
    pub(crate) secrets: SentSecrets,
    session: Arc<Session>,
    slot: Arc<Slot>,
}

impl ListedSession {
    /// Sends a call, and never sends it again.
    pub(crate) async fn call_once(&self, call: CallToolRequestParams) -> Delivery {
        self.session.call_once(call).await
    }

    /// Has the next listing open another session.
    pub(crate) async fn discard(self) {
        self.slot.discard(&self.session).await;
    }
}

impl Slot {
    /// Another caller may have replaced the session already, and its new one stays.
    async fn discard(&self, lost: &Arc<Session>) {
        self.session.lock().await.take_if(|kept| Arc::ptr_eq(kept, lost));
    }

    fn note_failure(&self) {
        let failures = self.failures.fetch_add(1, Ordering::Relaxed) + 1;
        if failures >= FAILURES_MAX
            && let Ok(mut session) = self.session.try_lock()
        {
            *session = None;
        }
    }
}

pub(crate) struct McpSessions {
    destinations: Arc<Destinations>,
    opener: Opener,
    slots: Mutex<BTreeMap<SlotKey, KeptSlot>>,
}

impl McpSessions {
    pub(crate) fn new(destinations: Arc<Destinations>) -> Self {
        Self { destinations, opener: Opener::default(), slots: Mutex::default() }
    }

    pub(crate) fn notices(&self) -> &ChangeNotices {
        &self.opener.notices
    }

    /// Lists a server's tools in the caller's session, which is opened if need be. No tool is called.
    pub(crate) async fn list(
        &self,
        upstream: &Upstream,
        caller: Option<&Token>,
        patience: Duration,
    ) -> Result<ListedSession, McpUnavailable> {
        let slot = self.slot(SlotKey { upstream: upstream.clone(), caller: caller.cloned() })?;
        let listing = async {
            match self.try_listing(&slot, upstream).await {
                // The second try has another session, or another token.
                Err(McpUnavailable::SessionLost | McpUnavailable::CredentialRefused) => {
                    self.try_listing(&slot, upstream).await
                }
                listed => listed,
            }
        };
        let listed = timeout(patience, listing).await.unwrap_or(Err(McpUnavailable::TimedOut));
        match &listed {
            Ok(_) => slot.failures.store(0, Ordering::Relaxed),
            Err(_) => slot.note_failure(),
        }
        listed
    }

    async fn try_listing(
        &self,
        slot: &Arc<Slot>,
        upstream: &Upstream,
    ) -> Result<ListedSession, McpUnavailable> {
        let access = self.access(upstream).await?;
        let listed = self.open_and_list(slot, upstream, access).await;
        if listed.as_ref().is_err_and(|error| !error.may_pass()) {
            // A server need not say that it is the token which it refuses.
            self.destinations.forget_token(upstream).await;
        }
        listed
    }

    /// Lists the tools in the slot's session, after opening one if the slot has none that can be used.
    async fn open_and_list(
        &self,
        slot: &Arc<Slot>,
        upstream: &Upstream,
        access: Access<'_>,
    ) -> Result<ListedSession, McpUnavailable> {
        let secrets = access.secrets();
        let mut kept = slot.session.lock().await;
        if let Some(session) = &*kept {
            session.renew_credential(&access);
        }
        kept.take_if(|session| session.is_closed() || session.needs_a_restart_for(&access));
        let is_new = kept.is_none();
        let session = match &*kept {
            Some(session) => session.clone(),
            None => kept.insert(Arc::new(self.opener.open(upstream, access).await?)).clone(),
        };
        drop(kept);

        match session.list_tools().await {
            Ok(tools) => Ok(ListedSession { tools, secrets, session, slot: slot.clone() }),
            Err(error)
                if error.may_pass() || matches!(error, McpUnavailable::CredentialRefused) =>
            {
                Err(error)
            }
            Err(error) => {
                // The standard answer to a forgotten session is 404, and servers give others too.
                slot.discard(&session).await;
                Err(if is_new { error } else { McpUnavailable::SessionLost })
            }
        }
    }

    /// Reads the secrets anew each time, so that one which is replaced or deleted is not used again.
    async fn access<'a>(&self, upstream: &'a Upstream) -> Result<Access<'a>, McpUnavailable> {
        let owner = upstream.owner();
        match &upstream.endpoint {
            Endpoint::Http { url, auth, oauth } => {
                let credential = match oauth {
                    Some(client) => Some(self.destinations.token(client, &owner).await?),
                    None => self.destinations.credential(auth.as_ref(), &owner).await?,
                };
                let client = self.destinations.client(url).map_err(McpUnavailable::NotConnected)?;
                Ok(Access::Http { url, access: Box::new(HttpAccess { client, credential }) })
            }
            Endpoint::Program { .. } if !self.destinations.may_run_programs() => {
                Err(McpUnavailable::Unusable("only `talon serve` starts its program"))
            }
            Endpoint::Program { program, .. } => {
                let mut secrets = SecretVariables::default();
                for (variable, name) in &program.secrets {
                    let value = self.destinations.secret(name, &owner).await?;
                    secrets.0.push((variable.clone(), value));
                }
                Ok(Access::Program { program, secrets })
            }
        }
    }

    fn slot(&self, key: SlotKey) -> Result<Arc<Slot>, McpUnavailable> {
        let mut slots = locked(&self.slots);
        if key.caller.is_some() && !slots.contains_key(&key) {
            make_room(&mut slots, &key.upstream)?;
        }
        let now = Instant::now();
        let kept =
            slots.entry(key).or_insert_with(|| KeptSlot { slot: Arc::default(), last_used: now });
        kept.last_used = now;
        Ok(kept.slot.clone())
    }

    /// Ends the sessions that are dead or idle, and those with a server that no file names any more.
    pub(crate) fn close_unneeded(&self, named: &BTreeSet<Upstream>) {
        locked(&self.slots).retain(|key, kept| {
            let is_wanted = named.contains(&key.upstream) && kept.last_used.elapsed() < IDLE_MAX;
            kept.is_in_use() || (is_wanted && kept.has_a_live_session())
        });
    }

    /// The callers' sessions for which any session is kept.
    pub(crate) fn callers(&self) -> Vec<(Owner, Token)> {
        let slots = locked(&self.slots);
        slots.keys().filter_map(|key| Some((key.upstream.owner(), key.caller.clone()?))).collect()
    }

    /// Ends the sessions of one caller's session, except those that have a call in flight.
    pub(crate) fn close_caller(&self, owner: &Owner, caller: &Token) {
        locked(&self.slots).retain(|key, kept| {
            kept.is_in_use()
                || key.caller.as_ref() != Some(caller)
                || key.upstream.agent != owner.agent
        });
    }

    /// Ends every session, and returns once the programs have ended.
    pub(crate) async fn close(&self) {
        self.opener.closing.cancel();
        self.opener.tasks.close();
        self.opener.tasks.wait().await;
    }
}

/// Closes the session that has been unused for longest, if one more would pass a limit. At the limit for all
/// upstreams, the agent that holds the most gives one up.
fn make_room(
    slots: &mut BTreeMap<SlotKey, KeptSlot>,
    upstream: &Upstream,
) -> Result<(), McpUnavailable> {
    let limits = if upstream.is_a_program() { PROGRAM_LIMITS } else { HTTP_LIMITS };
    let is_counted = |key: &SlotKey| {
        key.caller.is_some() && key.upstream.is_a_program() == upstream.is_a_program()
    };
    let mut candidates: Vec<_> = slots.iter().filter(|(key, _)| is_counted(key)).collect();
    let own = candidates.iter().filter(|(key, _)| key.upstream == *upstream).count();
    if own >= limits.for_one_upstream {
        candidates.retain(|(key, _)| key.upstream == *upstream);
    } else if candidates.len() >= limits.in_all {
        let mut held = BTreeMap::<&AgentName, usize>::new();
        for (key, _) in &candidates {
            *held.entry(&key.upstream.agent).or_default() += 1;
        }
        let most = held.values().copied().max();
        candidates.retain(|(key, _)| held.get(&key.upstream.agent).copied() == most);
    } else {
        return Ok(());
    }
    let unused = candidates.into_iter().filter(|(_, kept)| !kept.is_in_use());
    let oldest = unused.min_by_key(|(_, kept)| kept.last_used).map(|(key, _)| key.clone());
    slots.remove(&oldest.ok_or(McpUnavailable::TooManySessions)?);
    Ok(())
}
